"""From a fusion to a solid: where the object is among all that was seen, and then its surface."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float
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
from anerf.geometry.pieces import supported
from anerf.geometry.planes import heights
from anerf.geometry.solid import Solid
from anerf.geometry.voxels import Volume, Voxels, cubic_grid, resampled
from anerf.preflight.shape.fusion import NOT_FOUND, Fusion, Points
from anerf.preflight.shape.hull import HALF_DIAGONAL

Cells = Bool[np.ndarray, "x y z"]

COARSE_CELLS, _MOST_FINE_CELLS = 64, 144  # Along the longest side.
_FOOTING = 3  # Cells below the table.
_CONFIRMED = 2.0  # Views' worth of measured surface. It takes three views or more.
_PAPER = 2  # Clearances. A loose piece that is lower is a marker, or a ripple in the table.
_EVEN = 0.3  # Bands: about a cell, which is as deep as a thin part goes.
_SPECK = 8  # Cells. Less is under the size of one matched patch.
_REACH = 1.6  # Of the target's radius: a picture is about so much wider than it is high.


def located(fusion: Fusion, cameras: Sequence[Camera], target: Bounds, box: Bounds | None) -> Solid:
    """The coarse cells that hold the object: all that stands in `box`, or else about `target`."""
    if fusion.outlined:
        return fusion.outlined
    space = box or Bounds(target.centre, _REACH * target.half_size)
    grid = _empty_grid(space, 2 * space.scale / COARSE_CELLS)
    times_framed = Voxels(grid.bounds, grid.filled.shape).times_framed(cameras)
    framed = times_framed >= (2 if box else max(2, len(cameras) // 3))
    edge = framed & ~binary_erosion(framed)

    # A thin or low part holds no cell's centre, so the measured points are asked about too.
    centres = grid.centres(framed)
    points = np.vstack([centres, *(view.points(stride=2) for view in fusion.maps)])
    indices = np.rint(grid.to_cells(points)).astype(int)
    height = np.full(len(points), np.inf) if fusion.table is None else heights(fusion.table, points)
    asked = np.flatnonzero(((indices >= 0) & (indices < framed.shape)).all(1) & (height > fusion.clearance))
    is_centre, cells = asked < len(centres), tuple(indices[asked].T)
    offsets = points[asked] - space.centre
    votes = fusion.votes(space, offsets)
    is_solid = (votes.ahead < 0) & (fusion.beyond_masks(space, offsets) < HALF_DIAGONAL * grid.cell)

    def solid_and(chosen: Bool[np.ndarray, "n"]) -> Cells:
        marks = np.zeros(framed.shape, bool)
        marks[tuple(index[chosen & is_solid] for index in cells)] = True
        return marks & framed

    is_sure = (votes.measured > _CONFIRMED) | (is_centre & (2 * votes.hidden > len(fusion.maps)))
    sure = solid_and(is_sure)
    # What no view sees through is solid, if it ends. If it runs on out of sight, it is only dark.
    unknown = solid_and(is_centre) & ~sure
    standing = sure | (unknown & ~supported(label(unknown)[0], unknown & edge, 1))
    if box is not None:
        return Solid(grid.bounds, standing, fusion.table)

    pieces, central = label(standing, np.ones((3, 3, 3)))[0], np.zeros(standing.shape)
    central[standing] = np.linalg.norm(grid.centres(standing) - target.centre, axis=1) < target.scale
    # Nothing floats: a piece that was not measured must stand on the table.
    is_backed = is_sure | (is_centre & (height[asked] < 2 * grid.cell))
    backed = solid_and(is_backed & (height[asked] > _PAPER * fusion.clearance))
    beside = supported(pieces, 2 * central - standing, 1) & supported(pieces, backed & standing, 1)
    kept = supported(pieces, central, np.inf) | (beside & ~supported(pieces, edge & standing, 1))
    return Solid(grid.bounds, kept, fusion.table)


def is_closed(fusion: Fusion, coarse: Solid, target: Bounds) -> bool:
    """Whether `coarse` holds most of what no view sees through about `target`, or that runs out of sight."""
    points = coarse.centres(np.ones_like(coarse.filled))
    asked = np.linalg.norm(points - target.centre, axis=1) < 0.6 * target.scale
    if fusion.table is not None:
        asked &= heights(fusion.table, points) > fusion.clearance
    unseen = fusion.votes(target, points[asked] - target.centre).ahead < 0
    return bool(2 * coarse.filled.ravel()[asked].sum() >= unseen.sum() - 0.02 * len(unseen))


def room_around(coarse: Solid) -> Bounds:
    require(coarse.filled.any(), NOT_FOUND)
    return coarse.tight_bounds(margin=1.5)


def carved(fusion: Fusion, coarse: Solid, box: Bounds | None = None) -> Solid:
    """The surface in and beside the cells of `coarse`, and within `box`, to a fraction of a cell."""
    grid, table = _fine_grid(fusion, coarse), fusion.table
    room, cell = grid.bounds, grid.cell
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
        points += (fusion.clearance - height[near]).clip(min=0)[:, None] * up

    votes = fusion.votes(room, points)
    ahead, measured = np.ones(shape, np.float32), np.zeros(shape, np.float32)
    ahead[near], measured[near] = votes.ahead, votes.measured
    # The surface is ragged where few views measured it, or their errors are over a pixel. Clipping evens
    # the two sides, or the blur would wear thin parts away.
    raggedness = np.maximum(
        1 - measured / _CONFIRMED, np.clip(fusion.scatter / fusion.pixel - 0.6, 0, 1), dtype=np.float32
    )
    ahead += raggedness * (gaussian_filter(ahead.clip(max=_EVEN), 1, radius=2) - ahead)
    ahead[near] = np.maximum(ahead[near], (fusion.beyond_masks(room, points) / fusion.band).clip(max=1))
    filled = near & (ahead < 0)  # The blur spills beyond `near`, where no mask has cut it back.
    if not fusion.outlined:  # Masks vouch for every piece.
        pieces, clearances = label(filled)[0], height / fusion.clearance
        stands = supported(pieces, filled & (clearances < 1), 1)
        is_real = (
            filled & (clearances > _PAPER) & ((measured > _CONFIRMED) | (stands & binary_erosion(filled)))
        )
        filled = supported(pieces, is_real, _SPECK) | supported(pieces, filled, np.inf)
    require(filled.any(), NOT_FOUND)
    filled = ~supported(label(~filled)[0], ~near, 1)  # A hollow that is closed all round was never seen.
    distances = _distances(np.where(filled == (ahead < 0), ahead, -np.sign(ahead)), filled)
    weight = (fusion.trust * measured / _CONFIRMED).clip(max=1).astype(np.float16)
    return Solid(grid.bounds, filled, table, distances, weight if weight.any() else None)


def uncarved(fusion: Fusion, coarse: Solid) -> Solid:
    """The same where there are only masks. Their hull gives true distances, in a third of the time."""
    grid = _fine_grid(fusion, coarse)
    room, shape = grid.bounds, grid.filled.shape

    def distances(points: Points) -> Float[np.ndarray, "n"]:
        beyond = [fusion.beyond_masks(room, points - room.centre), coarse.distance_at(points) - coarse.cell]
        if fusion.table is not None:
            beyond.append(-heights(fusion.table, points) - _FOOTING * grid.cell)
        return np.max(beyond, 0) / grid.cell

    halved = [size // 2 for size in shape]
    rough = distances(room.cell_centres(halved).reshape(-1, 3)).reshape(halved).astype(np.float32)
    places = (
        (np.arange(n, dtype=np.float32) + 0.5) * half / n - 0.5 for n, half in zip(shape, halved, strict=True)
    )
    cells = resampled(rough, np.ix_(*places))
    is_near = np.abs(cells) < 2
    cells[is_near] = distances(grid.centres(is_near))
    require((cells < 0).any(), NOT_FOUND)
    return Solid(room, cells < 0, fusion.table, cells.astype(np.float16))


def _fine_grid(fusion: Fusion, coarse: Solid) -> Solid:
    room = room_around(coarse)
    # A hull is exact to a pixel, and cheap, so it gets as many cells as a cube would.
    side = 2 * (room.scale if fusion.maps else float(np.prod(room.half_size)) ** (1 / 3))
    cell = max(1.25 * fusion.pixel, fusion.scatter, side / _MOST_FINE_CELLS)
    return _empty_grid(Bounds(room.centre, room.half_size + (_FOOTING + 1) * cell), cell)


def _empty_grid(space: Bounds, cell: float) -> Solid:
    bounds, shape = cubic_grid(space, cell)
    return Solid(bounds, np.zeros(shape, bool))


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
