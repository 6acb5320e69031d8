"""The image losses: the kernels before, between and after the two networks."""

import math
from typing import Any, NamedTuple

import numpy as np

from anerf.fields import ambient, distance
from anerf.kernels.features import features_at, pull_on_point
from anerf.kernels.launch import device_function, record_kernel
from anerf.kernels.mlp import BLOCK
from anerf.kernels.source import single
from anerf.kernels.spline import HALF, ZERO
from anerf.kernels.texture import texture_at
from anerf.kernels.trace import meets_surface_again
from anerf.kernels.triples import ONE, Triple, along, inner, normalised, put, scaled, triple
from anerf.light import reflectance, stray
from anerf.models.surface import model as surface
from anerf.models.surface import objective as surface_objective
from anerf.training.fused.columns import (
    ACTIVE_LOSS,
    AMBIENT_LOSS,
    D_EXPOSURE,
    D_OFFSET,
    D_SCALE,
    DIRECTION,
    LIGHT_DISTANCE,
    NORMAL,
    OFF,
    ON,
    POINT,
    SATURATED,
    SHARE,
    TANGENTS,
    TO_LIGHT,
    VIEW,
    U,
    V,
)

_VIEW_STRENGTH, _SHADOW_LIFT = single(ambient.VIEW_STRENGTH), single(distance.SHADOW_LIFT)
_BROAD, _SHARP = map(single, reflectance.HIGHLIGHT_EXPONENTS)
_FIRST_BOUNCE, _LEAST_HALFWAY = single(reflectance.FIRST_BOUNCE), single(reflectance.LEAST_HALFWAY)
_LEAST_FACING = single(reflectance.LEAST_FACING)
_PIXELS_PER_TEXEL, _PADDING = single(stray.PIXELS_PER_TEXEL), single(stray.PADDING)
_DIM, _NOISE, _DARK = single(surface.DIM), single(surface_objective.NOISE), single(surface_objective.DARK)

# The first rows of the networks' inputs. Each begins with its two features.
_AMBIENT_NORMAL, _AMBIENT_DIRECTION = 2, 5
_TEXTURE, _FACING, _STRETCH, _BROAD_HIGHLIGHT, _SHARP_HIGHLIGHT = range(2, 7)


class Ambient(NamedTuple):
    pixels: np.ndarray
    hits: np.ndarray
    d_hits: np.ndarray
    terms: np.ndarray
    exposures: np.ndarray
    feature_grid: np.ndarray
    feature_points: np.ndarray  # In that grid's cells.
    features: np.ndarray
    d_features: np.ndarray
    off: np.ndarray
    inputs: np.ndarray  # These four are the network's, in its blocks.
    outputs: np.ndarray
    d_outputs: np.ndarray
    d_inputs: np.ndarray
    feature_cell: Any
    level: Any
    weight: Any
    shading_pull: Any
    features_move_hits: bool


class Active(NamedTuple):
    pixels: np.ndarray
    hits: np.ndarray
    d_hits: np.ndarray
    terms: np.ndarray
    exposures: np.ndarray
    grid: np.ndarray
    features: np.ndarray
    d_features: np.ndarray
    off: np.ndarray
    inputs: np.ndarray
    outputs: np.ndarray
    d_outputs: np.ndarray
    d_inputs: np.ndarray
    lens: np.ndarray  # The pattern's (fx, fy) and (cx, cy).
    alignment: np.ndarray  # Its scale, and its offset's x and y.
    texels: np.ndarray
    texel_positions: np.ndarray
    d_texel_values: np.ndarray
    atlas: np.ndarray  # Of stray light.
    atlas_positions: np.ndarray
    d_atlas_values: np.ndarray
    atlas_rows: int
    cell: Any
    ambient_level: Any
    level: Any
    light_distance: Any
    shading_pull: Any


@device_function
def _in_cells(point: Triple, cell: Any, grid: np.ndarray) -> Triple:
    last = np.float32(grid.shape[0] - 1), np.float32(grid.shape[1] - 1), np.float32(grid.shape[2] - 1)
    return along(scaled(HALF, last), ONE / cell, point)


@device_function
def _exp(x: Any) -> Any:
    return np.float32(math.exp(x))


@record_kernel
def feed_ambient(n: int, a: Ambient) -> None:
    block, slot = n // BLOCK, n % BLOCK
    put(a.feature_points, n, 0, _in_cells(triple(a.hits, n, POINT), a.feature_cell, a.feature_grid))
    features_at(n, a.feature_grid, a.feature_points, a.features)
    a.inputs[block, 0, slot], a.inputs[block, 1, slot] = a.features[n, 0], a.features[n, 1]
    for axis in range(3):
        a.inputs[block, _AMBIENT_NORMAL + axis, slot] = a.hits[n, NORMAL + axis]
        a.inputs[block, _AMBIENT_DIRECTION + axis, slot] = _VIEW_STRENGTH * a.hits[n, DIRECTION + axis]


@record_kernel
def compare_off(n: int, a: Ambient) -> None:
    block, slot, exposure = n // BLOCK, n % BLOCK, a.exposures[int(a.pixels[n, VIEW])]
    a.off[n] = exposure * a.level * _exp(a.outputs[block, 0, slot])
    error, weight = a.off[n] - a.pixels[n, OFF], a.weight * a.hits[n, SHARE] / a.level
    a.terms[n, AMBIENT_LOSS] = weight * abs(error)
    d_output = a.off[n] * (weight if error > ZERO else -weight if error < ZERO else ZERO)
    a.d_outputs[block, 0, slot] = d_output
    a.terms[n, D_EXPOSURE] = d_output / exposure


@record_kernel
def pull_ambient(n: int, a: Ambient) -> None:
    block, slot = n // BLOCK, n % BLOCK
    a.d_features[n, 0], a.d_features[n, 1] = a.d_inputs[block, 0, slot], a.d_inputs[block, 1, slot]
    for axis in range(3):
        a.d_hits[n, NORMAL + axis] += a.shading_pull * a.d_inputs[block, _AMBIENT_NORMAL + axis, slot]
    if a.features_move_hits:
        d_cells = pull_on_point(n, a.feature_grid, a.feature_points, a.d_features)
        put(a.d_hits, n, POINT, scaled(ONE / a.feature_cell, d_cells))


@device_function
def _halfway(a: Active, n: int) -> Triple:
    return normalised(along(triple(a.hits, n, TO_LIGHT), -ONE, triple(a.hits, n, DIRECTION)))[0]


@record_kernel
def feed_reflectance(n: int, a: Active) -> None:
    block, slot, dark = n // BLOCK, n % BLOCK, _DARK * a.ambient_level
    a.inputs[block, 0, slot], a.inputs[block, 1, slot] = a.features[n, 2], a.features[n, 3]
    a.inputs[block, _TEXTURE, slot] = math.log((max(a.pixels[n, OFF], ZERO) + dark) / (a.off[n] + dark))
    if a.inputs.shape[1] > _FACING:  # It has the BRDF head.
        normal = triple(a.hits, n, NORMAL)
        facing = inner(normal, triple(a.hits, n, TO_LIGHT))
        stretch = facing / max(-inner(normal, triple(a.hits, n, DIRECTION)), _LEAST_FACING)
        log_halfway = np.float32(math.log(max(inner(normal, _halfway(a, n)), _LEAST_HALFWAY)))
        a.inputs[block, _FACING, slot] = facing
        a.inputs[block, _STRETCH, slot] = min(max(stretch - ONE, -ONE), ONE)
        a.inputs[block, _BROAD_HIGHLIGHT, slot] = _exp(_BROAD * log_halfway)
        a.inputs[block, _SHARP_HIGHLIGHT, slot] = _exp(_SHARP * log_halfway)


@record_kernel
def compare_on(n: int, a: Active) -> None:
    block, slot, view = n // BLOCK, n % BLOCK, int(a.pixels[n, VIEW])
    normal, to_light, exposure = triple(a.hits, n, NORMAL), triple(a.hits, n, TO_LIGHT), a.exposures[view]
    for axis in range(2):
        aligned = a.hits[n, TANGENTS + axis] * a.alignment[0] + a.alignment[1 + axis]
        a.texel_positions[n, axis] = aligned * a.lens[0, axis] + a.lens[1, axis]
    log_pattern, along_x, along_y = texture_at(a.texels, a.texel_positions[n, 0], a.texel_positions[n, 1])
    a.atlas_positions[n, 0] = a.pixels[n, U] / _PIXELS_PER_TEXEL + _PADDING
    a.atlas_positions[n, 1] = a.pixels[n, V] / _PIXELS_PER_TEXEL + _PADDING + np.float32(view * a.atlas_rows)
    stray_light = texture_at(a.atlas, a.atlas_positions[n, 0], a.atlas_positions[n, 1])[0]

    nearness = a.light_distance / a.hits[n, LIGHT_DISTANCE]
    falloff, facing = nearness * nearness, inner(normal, to_light)
    head_on = falloff * _exp(a.outputs[block, 0, slot] + log_pattern) if facing >= ZERO else ZERO
    bounce = falloff * _FIRST_BOUNCE * _exp(a.outputs[block, 1, slot])
    captured = (a.pixels[n, ON] - a.pixels[n, OFF]) / a.level
    if a.hits[n, SHARE] > ZERO and captured < exposure * (_DIM * head_on * facing + bounce):
        start = along(_in_cells(triple(a.hits, n, POINT), a.cell, a.grid), _SHADOW_LIFT, normal)
        if meets_surface_again(a.grid, start, to_light):
            head_on = ZERO
    direct = head_on * facing
    error = exposure * (direct + bounce) - captured + stray_light
    if a.pixels[n, SATURATED] > ZERO:
        error = min(error, ZERO)
    loss = np.float32(math.sqrt(error * error + _NOISE * _NOISE))
    a.terms[n, ACTIVE_LOSS] = a.hits[n, SHARE] * loss

    d_error = a.hits[n, SHARE] * error / loss
    d_log_direct = d_error * exposure * direct
    a.terms[n, D_EXPOSURE] += d_error * (direct + bounce)
    a.d_atlas_values[n], a.d_texel_values[n] = d_error, d_log_direct
    a.d_outputs[block, 0, slot], a.d_outputs[block, 1, slot] = d_log_direct, d_error * exposure * bounce
    put(a.d_hits, n, NORMAL, scaled(a.shading_pull * d_error * exposure * head_on, to_light))
    d_x, d_y = d_log_direct * along_x * a.lens[0, 0], d_log_direct * along_y * a.lens[0, 1]
    a.d_hits[n, TANGENTS], a.d_hits[n, TANGENTS + 1] = d_x * a.alignment[0], d_y * a.alignment[0]
    a.terms[n, D_OFFSET], a.terms[n, D_OFFSET + 1] = d_x, d_y
    a.terms[n, D_SCALE] = d_x * a.hits[n, TANGENTS] + d_y * a.hits[n, TANGENTS + 1]


@record_kernel
def pull_reflectance(n: int, a: Active) -> None:
    block, slot = n // BLOCK, n % BLOCK
    a.d_features[n, 2], a.d_features[n, 3] = a.d_inputs[block, 0, slot], a.d_inputs[block, 1, slot]
    if a.inputs.shape[1] > _FACING:
        halfway = _halfway(a, n)
        cosine = inner(triple(a.hits, n, NORMAL), halfway)
        d_normal = scaled(a.d_inputs[block, _FACING, slot], triple(a.hits, n, TO_LIGHT))
        if cosine >= _LEAST_HALFWAY:
            broad = (
                _BROAD * a.inputs[block, _BROAD_HIGHLIGHT, slot] * a.d_inputs[block, _BROAD_HIGHLIGHT, slot]
            )
            sharp = (
                _SHARP * a.inputs[block, _SHARP_HIGHLIGHT, slot] * a.d_inputs[block, _SHARP_HIGHLIGHT, slot]
            )
            d_normal = along(d_normal, (broad + sharp) / cosine, halfway)
        put(a.d_hits, n, NORMAL, along(triple(a.d_hits, n, NORMAL), a.shading_pull, d_normal))
