"""Finds the object where there are no masks to say where it is.

Rough depths from volume rendering carve out a solid, from which the table and the clutter are cut away.
"""

import logging
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from jaxtyping import Float
from scipy.ndimage import binary_erosion, binary_fill_holes, label

from anerf.capture.hull import VisualHull
from anerf.capture.selection import spread_order
from anerf.capture.types import View
from anerf.errors import require
from anerf.geometry.bounds import Bounds, bounds_from_cameras
from anerf.geometry.camera import Camera
from anerf.geometry.solid import Solid, find_table
from anerf.geometry.voxels import Voxels, look_up
from anerf.kernels import Backend
from anerf.models.surface.rough import RoughView, rough_depths

logger = logging.getLogger(__name__)

_CELLS = 96  # Along the longest side.
_MOST_VIEWS = 32
_ENOUGH_MASKS = 12  # Their hull is as good a start as any.
_DARK, _USUALLY = 0.15, 0.93  # Of the centre's brightness; of the views.
_NOT_FOUND = "found no object in the images: give its place as data.box, or add masks"


def find_object(
    views: Sequence[View], box: Bounds | None, active: bool, seed: int, backend: Backend, device: torch.device
) -> Solid:
    """With a `box`, all that is in it is the object."""
    masked = [view for view in views if view.mask is not None]
    if len(masked) >= _ENOUGH_MASKS:
        hull = VisualHull(masked)
        voxels = _voxels_in(box or hull.bounds())
        return Solid(voxels.bounds, hull.signed_distance(voxels.bounds, voxels.shape) < 0)

    views = [views[i] for i in spread_order([view.camera for view in views])[:_MOST_VIEWS]]
    cameras = [view.camera for view in views]
    around = box or bounds_from_cameras(cameras)
    cube = Bounds(around.centre, np.full(3, 1.1 * around.scale))
    rough = rough_depths(views, cube, active, seed, backend, device)
    voxels = _voxels_in(box or cube)
    solid, measured = carve(voxels, rough, framed_by=2 if box else max(2, len(views) // 4))
    if masked:
        inside = VisualHull(masked).signed_distance(voxels.bounds, voxels.shape) < voxels.cell
        solid = Solid(solid.bounds, solid.filled & inside)
    if box is None:
        solid = _without_surroundings(solid, measured, cameras)
    require(solid.filled.any(), _NOT_FOUND)
    return solid


def carve(
    voxels: Voxels, rough: Sequence[RoughView], framed_by: int
) -> tuple[Solid, Float[np.ndarray, "n 3"]]:
    """All that no view sees through, and the points of its surface that the views see well lit."""
    points = [_points(view.camera, view.depth) for view in rough]
    reach = [np.abs((cloud - voxels.bounds.centre) / voxels.bounds.half_size).max(-1) for cloud in points]
    central = np.concatenate([view.brightness[r < 0.6] for view, r in zip(rough, reach, strict=True)])
    require(len(central), _NOT_FOUND)
    are_lit = [view.brightness > _DARK * np.percentile(central, 75) for view in rough]

    times_framed, times_lit = np.zeros((2, *voxels.shape))
    for view, is_lit in zip(rough, are_lit, strict=True):
        seen = look_up(
            1 + binary_fill_holes(is_lit).astype(np.float32),
            *voxels.project(view.camera)[:2],
            cv2.INTER_NEAREST,
        )
        times_framed += seen > 0
        times_lit += seen > 1
    # Space that hardly any view frames is not the object, though none sees through it.
    framed = times_framed >= framed_by
    filled = framed & (
        voxels.signed_votes([(view.camera, view.depth) for view in rough], 3 * voxels.cell)[0] <= 0
    )

    # Depth is guesswork where little light returns. Such parts stay only if they end within the scene.
    dark, _ = label(filled & (times_lit < _USUALLY * times_framed))
    edge = ~binary_erosion(framed)
    filled &= ~np.isin(dark, np.unique(dark[edge & (dark > 0)]))
    measured = [cloud[is_lit & (r < 1)] for cloud, is_lit, r in zip(points, are_lit, reach, strict=True)]
    return Solid(voxels.bounds, filled), np.concatenate(measured)


def _without_surroundings(
    solid: Solid, measured: Float[np.ndarray, "n 3"], cameras: Sequence[Camera]
) -> Solid:
    table = find_table(measured, cameras, solid.cell)
    if table is None:
        return solid.main_pieces(measured)
    logger.info("the object stands on a table, which is left out; data.box keeps all that is in it")
    height = solid.bounds.cell_centres(solid.filled.shape) @ table[:3] + table[3]
    # Cut well above the table, whose measured height is rough, and then continued straight down to it.
    clearance = 2.5 * solid.cell
    standing = Solid(solid.bounds, solid.filled & (height > clearance))
    standing = standing.main_pieces(measured[measured @ table[:3] + table[3] > clearance])
    feet = standing.centres(standing.filled & (height < clearance + 1.5 * solid.cell))
    for drop in np.arange(0.5, 3.5, 0.5) * solid.cell:
        cells = (
            solid.to_cells(feet - drop * table[:3]).round().astype(int).clip(0, np.array(height.shape) - 1)
        )
        standing.filled[tuple(cells.T)] = True
    return Solid(solid.bounds, standing.filled & (height > 0), table)


def _voxels_in(box: Bounds) -> Voxels:
    cell = 2 * box.scale / _CELLS
    shape = np.maximum(np.round(2 * box.half_size / cell).astype(int), 4)
    return Voxels(Bounds(box.centre, shape * cell / 2), shape.tolist())


def _points(camera: Camera, depth: Float[np.ndarray, "height width"]) -> Float[np.ndarray, "height width 3"]:
    lens = camera.intrinsics
    return (lens.unproject(lens.pixel_grid()) * depth[..., None]) @ camera.rotation.T + camera.position
