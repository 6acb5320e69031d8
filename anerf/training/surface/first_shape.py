"""The shape that the surface model starts from."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch.nn.functional import interpolate

from anerf.capture.types import View
from anerf.errors import require
from anerf.fields.distance import DistanceField
from anerf.fields.grid import GridLayout
from anerf.geometry.bounds import Bounds
from anerf.geometry.rays import Rig
from anerf.geometry.voxels import Volume, Voxels
from anerf.preflight.shape.hull import VisualHull
from anerf.rendering.scene import Scene

_NEAR = 2  # Cells. Farther from the surface, a grid of half the resolution will do.
_BLUR = 0.6  # Cells, about as much as the spline blurs its grid.


def first_distances(scene: Scene, layout: GridLayout, views: Sequence[View]) -> Volume:
    """In normalised units: the scene's rough solid if it has one, or else the masks' hull."""
    box = layout.world_bounds(scene.bounds)
    if scene.solid is not None:
        metres = gaussian_filter(scene.solid.signed_distance(box, layout.shape), _BLUR)
    else:
        sharp = _hull_distances(VisualHull(views), box, layout.shape)
        blurred = gaussian_filter(sharp, _BLUR)
        # Blur erases thin parts, and the spline would blur them again. So where it shrinks, go the other way.
        metres = np.minimum(blurred, 2 * sharp - blurred)
    require(
        (metres < 0).any(),
        "nothing in the box lies inside every mask: check that data.box is in metres, and the poses",
    )
    return metres / scene.bounds.scale


def typical_depth(scene: Scene, field: DistanceField) -> float:
    """The median z of the surface, over some rays from each camera."""
    rig = Rig(scene.cameras, scene.projectors, scene.bounds).to(field.grid.device)
    targets = scene.bounds.cell_centres((5, 5, 5)).reshape(-1, 3)
    pixels = field.grid.new_tensor(np.concatenate([camera.project(targets)[0] for camera in scene.cameras]))
    rays = rig.rays(torch.arange(len(pixels), device=pixels.device) // len(targets), pixels)
    traced, found = field.trace(rays.origins, rays.directions)
    return float((traced * rays.z_per_distance)[found].median()) if found.any() else scene.camera_distance


def _hull_distances(hull: VisualHull, box: Bounds, shape: Sequence[int]) -> Volume:
    coarse = torch.from_numpy(hull.signed_distance(box, [size // 2 for size in shape]))
    metres = interpolate(coarse[None, None], tuple(shape), mode="trilinear")[0, 0].numpy()
    near = np.abs(metres) < _NEAR * 2 * box.half_size[0] / shape[0]
    if near.any():
        metres[near] = hull.distance_at(Voxels(box, shape, near))[0]
    return metres
