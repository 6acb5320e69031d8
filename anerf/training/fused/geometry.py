"""From pixels to where their rays meet the surface, and from there back to the field and the rig."""

import math
from typing import Any, NamedTuple

import numpy as np

from anerf.kernels.launch import add_to, device_function, gather_kernel, record_kernel, scatter_kernel
from anerf.kernels.source import single
from anerf.kernels.spline import HALF, ZERO, spline_at
from anerf.kernels.triples import ONE, Triple, along, inner, normalised, put, scaled, transformed, triple
from anerf.models.surface import model as surface
from anerf.models.surface import objective as surface_objective
from anerf.training.fused.columns import (
    D_ORIGIN_IN_PROJECTOR,
    D_WORLD_FROM_CAMERA,
    DIFFERENTIABLE_COLUMNS,
    DIRECTION,
    DISTANCE,
    EIKONAL_LOSS,
    GAP,
    GAP_BY_POSE,
    LIGHT_DISTANCE,
    NORMAL,
    POINT,
    SHARE,
    SMOOTHNESS_LOSS,
    TANGENTS,
    TERM_COLUMNS,
    TO_LIGHT,
    VIEW,
    U,
    V,
)

_NEAREST = single(1e-6)
_LEAST_SLOPE = single(surface.LEAST_SLOPE)
_LEAST_INCIDENCE = single(surface_objective.LEAST_INCIDENCE)
_CREASE, _RIDGE = single(surface_objective.CREASE), single(surface_objective.RIDGE)
_SMALL_BEND = single(surface_objective.SMALL_BEND)


class Geometry(NamedTuple):
    pixels: np.ndarray
    in_camera: np.ndarray  # (n, 3): each ray's direction in its camera's frame.
    rays: np.ndarray  # (n, 6): its origin in cells, and its direction.
    traced: np.ndarray  # In cells.
    found: np.ndarray
    companions: np.ndarray
    smoothness_weights: np.ndarray
    grid: np.ndarray
    world_from_camera: np.ndarray
    projector_from_camera: np.ndarray
    origin_in_projector: np.ndarray
    light_positions: np.ndarray
    points: np.ndarray  # (2n, 3): in cells, each ray's traced point and then its companion.
    slopes: np.ndarray  # The field's gradient at each.
    d_values: np.ndarray
    d_slopes: np.ndarray
    hits: np.ndarray
    d_hits: np.ndarray
    terms: np.ndarray
    cell: Any
    share: Any  # Of one aimed ray, in a mean over them.
    eikonal_weight: Any  # Of one point.


@gather_kernel
def cast(
    n: int,
    table: np.ndarray,
    offsets: np.ndarray,
    shift: int,
    run: int,
    camera_from_pixel: np.ndarray,
    world_from_camera: np.ndarray,
    centre: np.ndarray,
    cell: Any,
    pixels: np.ndarray,
    in_camera: np.ndarray,
    rays: np.ndarray,
) -> None:
    """Takes the pixel that `PixelTable.batch` would, and casts its ray."""
    row = (n * len(table) // len(offsets) + (offsets[n] + shift) % run) % len(table)
    for column in range(table.shape[1]):
        pixels[n, column] = table[row, column]
    view = int(pixels[n, VIEW])
    direction, _ = normalised(transformed(camera_from_pixel, view, (pixels[n, U], pixels[n, V], ONE)))
    put(in_camera, n, 0, direction)
    put(rays, n, 3, transformed(world_from_camera, view, direction))
    for axis in range(3):
        rays[n, axis] = world_from_camera[view, axis, 3] / cell + centre[axis]


@device_function
def _read(g: Geometry, index: int, at: Triple) -> tuple[Any, Triple]:
    value, x, y, z = spline_at(g.grid, at[0], at[1], at[2])
    put(g.points, index, 0, at)
    put(g.slopes, index, 0, (x, y, z))
    return value, (x, y, z)


@device_function
def _in_projector(g: Geometry, n: int, view: int) -> tuple[Triple, Triple]:
    """The hit, and the ray's direction."""
    direction = transformed(g.projector_from_camera, view, triple(g.in_camera, n, 0))
    return along(triple(g.origin_in_projector, view, 0), g.hits[n, DISTANCE], direction), direction


@record_kernel
def meet(n: int, g: Geometry) -> None:
    """Takes the Newton step from the traced point, and clears the ray's gradients."""
    view, direction, poses = int(g.pixels[n, VIEW]), triple(g.rays, n, 3), g.world_from_camera
    traced_point = along(triple(g.rays, n, 0), g.traced[n], direction)
    value, gradient = _read(g, 2 * n, traced_point)
    _read(g, 2 * n + 1, along(traced_point, ONE / g.cell, triple(g.companions, n, 0)))

    distance = g.cell * (g.traced[n] + value / max(-inner(gradient, direction), _LEAST_SLOPE))
    point = along((poses[view, 0, 3], poses[view, 1, 3], poses[view, 2, 3]), distance, direction)
    normal, _ = normalised(gradient)
    to_light, light_distance = normalised(along(triple(g.light_positions, view, 0), -ONE, point))
    put(g.hits, n, POINT, point)
    put(g.hits, n, NORMAL, normal)
    put(g.hits, n, DIRECTION, direction)
    put(g.hits, n, TO_LIGHT, to_light)
    g.hits[n, GAP], g.hits[n, DISTANCE], g.hits[n, LIGHT_DISTANCE] = g.cell * value, distance, light_distance
    g.hits[n, SHARE] = g.share if g.found[n] and -inner(normal, direction) > _LEAST_INCIDENCE else ZERO
    seen, _ = _in_projector(g, n, view)
    depth = max(seen[2], _NEAREST)
    g.hits[n, TANGENTS], g.hits[n, TANGENTS + 1] = seen[0] / depth, seen[1] / depth

    for column in range(DIFFERENTIABLE_COLUMNS):
        g.d_hits[n, column] = ZERO
    for column in range(TERM_COLUMNS):
        g.terms[n, column] = ZERO


@record_kernel
def pull(n: int, g: Geometry) -> None:
    """Carries `d_hits` back to the spline's two points and to the rig, and adds the regularisers."""
    view, direction, gradient = int(g.pixels[n, VIEW]), triple(g.rays, n, 3), triple(g.slopes, 2 * n, 0)
    seen, in_projector = _in_projector(g, n, view)
    depth = max(seen[2], _NEAREST)
    d_x, d_y = g.d_hits[n, TANGENTS] / depth, g.d_hits[n, TANGENTS + 1] / depth
    d_seen = d_x, d_y, -(d_x * seen[0] + d_y * seen[1]) / depth if seen[2] > _NEAREST else ZERO
    d_point = triple(g.d_hits, n, POINT)
    d_distance = inner(d_seen, in_projector) + inner(d_point, direction)
    d_gap = d_distance / max(-inner(gradient, direction), _LEAST_SLOPE)
    g.d_values[2 * n] = g.cell * (d_gap + g.d_hits[n, GAP])

    d_traced_point = scaled(d_gap + g.d_hits[n, GAP_BY_POSE], gradient)
    d_direction = along(scaled(g.hits[n, DISTANCE], d_point), g.cell * g.traced[n], d_traced_point)
    for axis in range(3):
        put(g.terms, n, D_WORLD_FROM_CAMERA + 4 * axis, scaled(d_direction[axis], triple(g.in_camera, n, 0)))
        g.terms[n, D_WORLD_FROM_CAMERA + 4 * axis + 3] = d_point[axis] + d_traced_point[axis]
    put(g.terms, n, D_ORIGIN_IN_PROJECTOR, d_seen)

    normal, length = normalised(gradient)
    nearby, nearby_length = normalised(triple(g.slopes, 2 * n + 1, 0))
    turn = along(normal, -ONE, nearby)
    bend = np.float32(math.sqrt(inner(turn, turn) + _SMALL_BEND))
    g.terms[n, SMOOTHNESS_LOSS] = g.smoothness_weights[n] * _CREASE * np.float32(math.atan(bend / _CREASE))
    d_turn = scaled(g.smoothness_weights[n] / bend / (ONE + bend * bend / (_CREASE * _CREASE)), turn)
    _pull_slope(g, n, 2 * n, normal, length, along(triple(g.d_hits, n, NORMAL), ONE, d_turn))
    _pull_slope(g, n, 2 * n + 1, nearby, nearby_length, scaled(-ONE, d_turn))


@device_function
def _pull_slope(g: Geometry, n: int, index: int, normal: Triple, length: Any, d_normal: Triple) -> None:
    """From the gradient of a slope's direction, and from the eikonal loss on its length."""
    excess = length - ONE
    surplus, shortfall = max(excess, ZERO), min(excess, ZERO) / _RIDGE
    levelling = ONE + shortfall * shortfall
    cost = surplus * surplus + _RIDGE * _RIDGE * np.float32(math.log(levelling))
    g.terms[n, EIKONAL_LOSS] += g.eikonal_weight * cost
    outwards = g.eikonal_weight * excess / (HALF * levelling) - inner(normal, d_normal) / length
    put(g.d_slopes, index, 0, along(scaled(outwards, normal), ONE / length, d_normal))


@scatter_kernel
def sum_by_view(
    n: int, first_view: int, end_view: int, sums: np.ndarray, pixels: np.ndarray, terms: np.ndarray
) -> None:
    view = int(pixels[n, VIEW])
    if first_view <= view < end_view:
        for column in range(TERM_COLUMNS):
            add_to(sums, (view, column), terms[n, column])
