"""From evidence to a solid: where the object is among all that was seen, and then its surface."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool
from scipy.ndimage import (
    binary_dilation,
    binary_erosion,
    distance_transform_edt,
    gaussian_filter,
    label,
    maximum_filter,
)

from anerf.errors import require
from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera
from anerf.geometry.images import summed
from anerf.geometry.solid import Solid, heights
from anerf.geometry.voxels import Volume, Voxels
from anerf.preflight.shape.fusion import NOT_FOUND, Evidence
from anerf.preflight.shape.hull import VisualHull

Cells = Bool[np.ndarray, "x y z"]

_COARSE_CELLS, _MOST_FINE_CELLS = 64, 144  # Along the longest side.
_FOOTING = 3  # Cells below the table.
_CONFIRMED = 2.0  # Views' worth of measured surface. It takes three views or more.
_PAPER = 2  # Clearances. A loose piece that is lower is a marker, or a ripple in the table.
_EVEN = 0.3  # Bands: about a cell, which is as deep as a thin part goes.
_SPECK = 8  # Cells. Less is under the size of one matched patch.
_REACH = 1.6  # Of the target's radius: a picture is about so much wider than it is high.
_HALF_DIAGONAL = 0.87  # Cells. Whatever is in a cell comes so near to its centre.


def located(evidence: Evidence, cameras: Sequence[Camera], target: Bounds, box: Bounds | None) -> Solid:
    """The coarse cells that hold the object: all that stands in `box`, or else about `target`."""
    if evidence.outlined:
        return evidence.outlined
    space = box or Bounds(target.centre, _REACH * target.half_size)
    grid = _empty_grid(space, 2 * space.scale / _COARSE_CELLS)
    voxels = Voxels(grid.bounds, grid.filled.shape)
    times_framed = np.zeros(voxels.shape, np.int32)
    for camera in cameras:
        u, v, _ = voxels.project(camera)
        times_framed += (u > 0) & (v > 0) & (u < camera.intrinsics.width) & (v < camera.intrinsics.height)
    framed = times_framed >= (2 if box else max(2, len(cameras) // 3))
    edge = framed & ~binary_erosion(framed)

    # A thin or low part holds no cell's centre, so the measured points are asked about too.
    centres = grid.centres(framed)
    points = np.vstack([centres, *(view.points(stride=2) for view in evidence.maps)])
    indices = np.rint(grid.to_cells(points)).astype(int)
    height = np.full(len(points), np.inf) if evidence.table is None else heights(evidence.table, points)
    asked = np.flatnonzero(((indices >= 0) & (indices < framed.shape)).all(1) & (height > evidence.clearance))
    is_centre, cells = asked < len(centres), tuple(indices[asked].T)
    offsets = points[asked] - space.centre
    votes = evidence.votes(space, offsets)
    is_solid = (votes.ahead < 0) & (evidence.beyond_masks(space, offsets) < _HALF_DIAGONAL * grid.cell)

    def solid_and(chosen: Bool[np.ndarray, "n"]) -> Cells:
        marks = np.zeros(framed.shape, bool)
        marks[tuple(index[chosen & is_solid] for index in cells)] = True
        return marks & framed

    is_sure = (votes.measured > _CONFIRMED) | (is_centre & (2 * votes.hidden > len(evidence.maps)))
    sure = solid_and(is_sure)
    # What no view sees through is solid, if it ends. If it runs on out of sight, it is only dark.
    unknown = solid_and(is_centre) & ~sure
    standing = sure | (unknown & ~_joined(unknown, edge))
    if box is not None:
        return Solid(grid.bounds, standing, evidence.table)

    pieces, count = label(standing, np.ones((3, 3, 3)))
    owners = pieces[standing]
    is_central = np.linalg.norm(grid.centres(standing) - target.centre, axis=1) < target.scale
    central = np.bincount(owners[is_central], minlength=count + 1)
    kept = 2 * central > np.bincount(owners, minlength=count + 1)
    # Nothing floats: a piece that was not measured must stand on the table.
    is_backed = is_sure | (is_centre & (height[asked] < 2 * grid.cell))
    kept &= np.isin(
        np.arange(count + 1), pieces[solid_and(is_backed & (height[asked] > _PAPER * evidence.clearance))]
    )
    kept[pieces[edge]] = False
    kept[central.argmax()] = central.any()
    return Solid(grid.bounds, kept[pieces], evidence.table)


def is_closed(evidence: Evidence, coarse: Solid, target: Bounds) -> bool:
    """Whether `coarse` holds most of what no view sees through about `target`, or that runs out of sight."""
    points = coarse.centres(np.ones_like(coarse.filled))
    asked = np.linalg.norm(points - target.centre, axis=1) < 0.6 * target.scale
    if evidence.table is not None:
        asked &= heights(evidence.table, points) > evidence.clearance
    unseen = evidence.votes(target, points[asked] - target.centre).ahead < 0
    return bool(2 * coarse.filled.ravel()[asked].sum() >= unseen.sum() - 0.02 * len(unseen))


def coarse_hull(hull: VisualHull, space: Bounds) -> Solid:
    grid = _empty_grid(space, 2 * space.scale / _COARSE_CELLS)
    return Solid(
        grid.bounds, hull.signed_distance(grid.bounds, grid.filled.shape) < _HALF_DIAGONAL * grid.cell
    )


def room_around(coarse: Solid) -> Bounds:
    require(coarse.filled.any(), NOT_FOUND)
    centres = coarse.centres(coarse.filled)
    return Bounds.between(centres.min(0) - 1.5 * coarse.cell, centres.max(0) + 1.5 * coarse.cell)


def carved(evidence: Evidence, coarse: Solid, box: Bounds | None = None) -> Solid:
    """The surface in and beside the cells of `coarse`, and within `box`, to a fraction of a cell."""
    room, table = room_around(coarse), evidence.table
    cell = max(1.25 * evidence.pixel, evidence.scatter, 2 * room.scale / _MOST_FINE_CELLS)
    grid = _empty_grid(Bounds(room.centre, room.half_size + (_FOOTING + 1) * cell), cell)
    shape = grid.filled.shape
    axes = [(np.arange(size, dtype=np.float32) - (size - 1) / 2) * cell for size in shape]
    first, near = coarse.to_cells(room.centre) + 1, np.pad(maximum_filter(coarse.filled, 3), 1)
    for axis, (offsets, start) in enumerate(zip(axes, first, strict=True)):
        near = near.take(np.rint(start + offsets / coarse.cell).astype(int), axis, mode="clip")
    x, y, z = np.ix_(*axes)
    if box is not None:
        for offsets, middle, half in zip((x, y, z), box.centre - room.centre, box.half_size, strict=True):
            near &= np.abs(offsets - middle) < half
    height = np.full(shape, np.inf, np.float32)
    if table is not None:
        up = table[:3].astype(np.float32)
        height = x * up[0] + y * up[1] + (z * up[2] + np.float32(heights(table, room.centre)))
        near &= height > -_FOOTING * cell
    points = np.stack([offsets[index] for offsets, index in zip(axes, near.nonzero(), strict=True)], 1)
    if table is not None:
        # Whatever stands just clear of the table goes straight on down through it.
        points += (evidence.clearance - height[near]).clip(min=0)[:, None] * up

    votes = evidence.votes(room, points)
    ahead, measured = np.ones(shape, np.float32), np.zeros(shape, np.float32)
    ahead[near], measured[near] = votes.ahead, votes.measured
    # The surface is ragged where few views measured it, or their errors are over a pixel. Clipping evens
    # the two sides, or the blur would wear thin parts away.
    raggedness = np.maximum(
        1 - measured / _CONFIRMED, np.clip(evidence.scatter / evidence.pixel - 0.6, 0, 1), dtype=np.float32
    )
    ahead += raggedness * (gaussian_filter(ahead.clip(max=_EVEN), 1, radius=2) - ahead)
    ahead[near] = np.maximum(ahead[near], (evidence.beyond_masks(room, points) / evidence.band).clip(max=1))
    filled = near & (ahead < 0)  # The blur spills beyond `near`, where no mask has cut it back.
    if not evidence.outlined:
        filled = _without_specks(filled, measured, height / evidence.clearance)
    require(filled.any(), NOT_FOUND)
    filled = ~_joined(~filled, ~near)  # A hollow that is closed all round was never seen.
    return Solid(
        grid.bounds,
        filled,
        table,
        _distances(np.where(filled == (ahead < 0), ahead, -np.sign(ahead)), filled),
    )


def _without_specks(solid: Cells, measured: Volume, clearances: Volume) -> Cells:
    """The largest piece, and others with some cells that are well measured, or that stand on the table."""
    pieces, _ = label(solid)
    sizes = np.bincount(pieces[solid], minlength=1)
    stands = np.bincount(pieces[solid & (clearances < 1)], minlength=len(sizes)) > 0
    is_real = (measured > _CONFIRMED) | (stands[pieces] & binary_erosion(solid))
    kept = np.bincount(pieces[solid & is_real & (clearances > _PAPER)], minlength=len(sizes)) >= _SPECK
    kept[sizes.argmax()] = sizes.any()
    return kept[pieces]


def _empty_grid(space: Bounds, cell: float) -> Solid:
    shape = np.maximum(np.rint(2 * space.half_size / cell).astype(int), 4)
    return Solid(Bounds(space.centre, shape * cell / 2), np.zeros(shape, bool))


def _joined(cells: Cells, seeds: Cells) -> Cells:
    """The pieces of `cells` that hold a seed."""
    pieces, count = label(cells)
    kept = np.zeros(count + 1, bool)
    kept[pieces[seeds]] = True
    kept[0] = False
    return kept[pieces]


def _distances(values: Volume, filled: Cells) -> Volume:
    """True distances, in cells, to where `values` passes through zero."""
    beside = binary_dilation(filled) & ~binary_erosion(filled)
    cells = np.argwhere(beside)
    slopes = np.zeros(cells.shape, np.float32)
    for axis, step in enumerate(np.eye(3, dtype=int)):
        before, after = (
            values[tuple((cells + way * step).clip(0, np.array(values.shape) - 1).T)] for way in (-1, 1)
        )
        # Towards the surface: in a thin part, or beside a step, the two sides do not agree.
        back, forth = values[beside] - before, after - values[beside]
        slopes[:, axis] = np.where((after < before) != filled[beside], forth, back)
    steps = -(values[beside] / np.maximum((slopes**2).sum(1), 1e-12))[:, None] * slopes
    feet = np.zeros((3, *values.shape), np.float32)
    feet[:, beside] = (cells + steps.clip(-1, 1)).T
    nearest = np.ravel_multi_index(
        distance_transform_edt(~beside, return_distances=False, return_indices=True), values.shape
    )
    indices = np.ix_(*(np.arange(size, dtype=np.float32) for size in values.shape))
    distances = np.sqrt(
        summed((foot.take(nearest) - index) ** 2 for foot, index in zip(feet, indices, strict=True))
    )
    return np.where(filled, -distances, distances).astype(np.float16)
