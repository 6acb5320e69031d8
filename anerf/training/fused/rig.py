"""`Calibration` and `Rig.poses`: from the learned corrections to each view's tables, and back.

The work is small, so one thread does it all. As torch operations it would be a hundred of them.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from anerf.kernels.launch import device_function, single_kernel
from anerf.kernels.source import single
from anerf.kernels.spline import HALF, ZERO
from anerf.kernels.triples import ONE, Triple, along, cross, inner, put, scaled, transformed, triple
from anerf.rendering import calibration
from anerf.training.fused.columns import (
    D_EXPOSURE,
    D_INFLATION,
    D_OFFSET,
    D_ORIGIN_IN_PROJECTOR,
    D_SCALE,
    D_WORLD_FROM_CAMERA,
)

_TYPICAL_INCIDENCE = single(calibration.TYPICAL_INCIDENCE)


class Corrections(NamedTuple):
    """What has one value for all views is a table of one row."""

    turns: np.ndarray
    shifts: np.ndarray
    log_exposures: np.ndarray
    across_baseline: np.ndarray
    along_baseline: np.ndarray
    inflation: np.ndarray
    d_turns: np.ndarray
    d_shifts: np.ndarray
    d_log_exposures: np.ndarray
    d_across_baseline: np.ndarray
    d_along_baseline: np.ndarray
    d_inflation: np.ndarray
    given_poses: np.ndarray
    light_in_camera: np.ndarray
    projector_from_camera: np.ndarray
    outwards: np.ndarray
    baseline_direction: np.ndarray
    baseline_in_projector: np.ndarray
    distance: np.ndarray
    world_from_camera: np.ndarray  # From here on they are results.
    origin_in_projector: np.ndarray
    light_positions: np.ndarray
    exposures: np.ndarray
    alignment: np.ndarray
    by_view: np.ndarray  # The sums of `terms`.


@device_function
def _mean(table: np.ndarray) -> Triple:
    total = ZERO, ZERO, ZERO
    for view in range(len(table)):
        total = along(total, ONE / np.float32(len(table)), triple(table, view, 0))
    return total


@device_function
def _outward_part(c: Corrections, shifts: np.ndarray) -> Any:
    total = ZERO
    for view in range(len(shifts)):
        total += inner(triple(shifts, view, 0), triple(c.outwards, view, 0))
    return total


@device_function
def _column(matrices: np.ndarray, view: int, column: int) -> Triple:
    return matrices[view, 0, column], matrices[view, 1, column], matrices[view, 2, column]


@single_kernel
def correct_rig(_: int, c: Corrections) -> None:
    mean_turn, mean_shift, outward = _mean(c.turns), _mean(c.shifts), _outward_part(c, c.shifts)
    mean_log = ZERO
    for view in range(len(c.turns)):
        mean_log += c.log_exposures[view] / np.float32(len(c.turns))
    across, direction = triple(c.across_baseline, 0, 0), triple(c.baseline_direction, 0, 0)
    projector_shift = along(across, c.along_baseline[0] - inner(across, direction), direction)

    for view in range(len(c.turns)):
        turn = along(triple(c.turns, view, 0), -ONE, mean_turn)
        shift = along(
            along(triple(c.shifts, view, 0), -ONE, mean_shift), -outward, triple(c.outwards, view, 0)
        )
        for column in range(4):
            given = _column(c.given_poses, view, column)
            swing = cross(turn, given)
            moved = along(along(given, ONE, swing), HALF, cross(turn, swing))
            for axis in range(3):
                c.world_from_camera[view, axis, column] = moved[axis] + (shift[axis] if column == 3 else ZERO)
        light = along(triple(c.light_in_camera, view, 0), ONE, projector_shift)
        put(c.origin_in_projector, view, 0, scaled(-ONE, transformed(c.projector_from_camera, view, light)))
        position = _column(c.world_from_camera, view, 3)
        put(c.light_positions, view, 0, along(position, ONE, transformed(c.world_from_camera, view, light)))
        c.exposures[view] = math.exp(c.log_exposures[view] - mean_log)

    slide = scaled(ONE / c.distance[0], transformed(c.projector_from_camera, 0, projector_shift))
    c.alignment[0] = ONE - slide[2]
    for axis in range(2):
        c.alignment[1 + axis] = slide[axis] + c.inflation[0] * _offset_per_inflation(c, axis)


@device_function
def _offset_per_inflation(c: Corrections, axis: int) -> Any:
    return c.baseline_in_projector[axis] / (_TYPICAL_INCIDENCE * c.distance[0] * c.distance[0])


@single_kernel
def pull_rig(_: int, c: Corrections) -> None:
    mean_turn, d_projector_shift, d_mean_log = _mean(c.turns), (ZERO, ZERO, ZERO), ZERO
    c.d_inflation[0] = ZERO
    for view in range(len(c.turns)):
        turn, d_turn = along(triple(c.turns, view, 0), -ONE, mean_turn), (ZERO, ZERO, ZERO)
        for column in range(4):
            given, first = _column(c.given_poses, view, column), D_WORLD_FROM_CAMERA + column
            d_moved = c.by_view[view, first], c.by_view[view, first + 4], c.by_view[view, first + 8]
            d_swing = along(d_moved, HALF, cross(d_moved, turn))
            d_turn = along(
                along(d_turn, ONE, cross(given, d_swing)), HALF, cross(cross(turn, given), d_moved)
            )
            if column == 3:
                put(c.d_shifts, view, 0, d_moved)
        put(c.d_turns, view, 0, d_turn)
        c.d_log_exposures[view] = c.by_view[view, D_EXPOSURE] * c.exposures[view]
        d_mean_log += c.d_log_exposures[view] / np.float32(len(c.turns))

        d_x, d_y = c.by_view[view, D_OFFSET], c.by_view[view, D_OFFSET + 1]
        d_slide = scaled(ONE / c.distance[0], (d_x, d_y, -c.by_view[view, D_SCALE]))
        d_origin = triple(c.by_view, view, D_ORIGIN_IN_PROJECTOR)
        d_projector_shift = along(d_projector_shift, ONE, _transposed(c.projector_from_camera, 0, d_slide))
        d_projector_shift = along(
            d_projector_shift, -ONE, _transposed(c.projector_from_camera, view, d_origin)
        )
        by_pattern = d_x * _offset_per_inflation(c, 0) + d_y * _offset_per_inflation(c, 1)
        c.d_inflation[0] += c.by_view[view, D_INFLATION] + by_pattern

    # Taking out the common motion is a projection, and so its own transpose.
    d_turn, d_shift, d_outward = _mean(c.d_turns), _mean(c.d_shifts), _outward_part(c, c.d_shifts)
    for view in range(len(c.turns)):
        put(c.d_turns, view, 0, along(triple(c.d_turns, view, 0), -ONE, d_turn))
        own = along(triple(c.d_shifts, view, 0), -ONE, d_shift)
        put(c.d_shifts, view, 0, along(own, -d_outward, triple(c.outwards, view, 0)))
        c.d_log_exposures[view] -= d_mean_log
    direction = triple(c.baseline_direction, 0, 0)
    c.d_along_baseline[0] = inner(d_projector_shift, direction)
    put(c.d_across_baseline, 0, 0, along(d_projector_shift, -c.d_along_baseline[0], direction))


@device_function
def _transposed(matrices: np.ndarray, view: int, a: Triple) -> Triple:
    x, y, z = _column(matrices, view, 0), _column(matrices, view, 1), _column(matrices, view, 2)
    return inner(x, a), inner(y, a), inner(z, a)
