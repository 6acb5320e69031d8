"""The masks vote on where the object is, so that one which rules out what the others need can be named."""

import numpy as np
from jaxtyping import Float, Int

from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera
from anerf.geometry.voxels import Voxels
from anerf.preflight.shape.hull import VisualHull

CELLS = 48  # Along the longest side of a hull that is good enough to judge by.
_RAYS = 300  # Through each mask.
_LEAST_BLAME, _TIMES_USUAL = 0.1, 5  # In masks' areas, summed over the views.


def agreed_bounds(hull: VisualHull) -> Bounds:
    """Around what all but a quarter of the masks allow."""
    return hull.bounds(outvoted=len(hull.cameras) // 4)


def outvoted_masks(hull: VisualHull, bounds: Bounds) -> list[int] | None:
    """Those that cover what the others rule out, or rule out what they cover. None without a majority."""
    voxels = Voxels.cubic(bounds, 2 * bounds.scale / CELLS)
    vetoes = hull.vetoes(voxels).reshape(len(hull.cameras), -1)
    vetoes = np.column_stack([vetoes, np.ones(len(vetoes), bool)])  # For all that is outside the grid.
    passed = np.array([_cells_along(voxels, *mask) for mask in zip(hull.cameras, hull.outlines, strict=True)])
    voters, losers = np.ones(len(vetoes), bool), list[int]()
    while len(losers) <= len(voters) // 4:
        counts = vetoes[voters].sum(0, dtype=np.int32)
        # Each ray through a mask should meet the object: it accuses those who veto its likeliest cell.
        best = np.take_along_axis(passed, counts[passed].argmin(-1)[..., None], -1)[..., 0]
        own = (counts[best] > 0).mean(1)
        accusations = (vetoes[:, best[voters]] / np.maximum(counts[best[voters]], 1)).mean(2).sum(1)
        blame = (own + accusations) * voters
        if blame.max() <= max(_LEAST_BLAME, _TIMES_USUAL * np.median(blame[voters])):
            return losers if np.median(own) < _LEAST_BLAME else None
        losers.append(int(blame.argmax()))
        voters[losers[-1]] = False
    return None


def _cells_along(
    voxels: Voxels, camera: Camera, outline: Float[np.ndarray, "height width"]
) -> Int[np.ndarray, "rays steps"]:
    """For some rays through a mask, the flat indices of the cells that they pass, or −1 outside the grid."""
    rows, columns = np.unravel_index(
        np.random.default_rng(0).choice(np.flatnonzero(outline <= 0), _RAYS), outline.shape
    )
    rays = camera.intrinsics.unproject(np.stack([columns, rows], 1)) @ camera.rotation.T
    bounds, reach = voxels.bounds, camera.project(voxels.bounds.corners)[1]
    depths = np.linspace(max(reach.min(), 0), reach.max(), 2 * max(voxels.shape), dtype=np.float32)
    starts = (camera.position - bounds.centre + bounds.half_size) / voxels.cell
    flat, is_inside = np.zeros((len(rays), len(depths)), np.int32), True
    for start, slopes, size in zip(
        starts.tolist(), (rays.T / voxels.cell).astype(np.float32), voxels.shape, strict=True
    ):
        cells = start + slopes[:, None] * depths
        flat, is_inside = flat * size + cells.astype(np.int32), is_inside & (cells >= 0) & (cells < size)
    return np.where(is_inside, flat, -1)
