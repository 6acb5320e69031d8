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
from anerf.geometry.rays import Rig
from anerf.geometry.voxels import Volume, Voxels
from anerf.preflight.shape.hull import VisualHull
from anerf.rendering.scene import Scene

_BLUR = 0.6  # Cells, about as much as the spline blurs its grid.


def first_distances(scene: Scene, layout: GridLayout) -> Volume:
    """In normalised units."""
    assert scene.solid is not None
    sharp = scene.solid.signed_distance(layout.world_bounds(scene.bounds), layout.shape)
    blurred = gaussian_filter(sharp, _BLUR)
    # Blur erases thin parts, and the spline would blur them again. So where a hull shrinks, go the other way.
    metres = blurred - 2 * (1 - scene.measured) * (blurred - sharp).clip(min=0)
    require(
        (metres < 0).any(),
        "the object is thinner than the model's cells: raise model.size.resolution, or lower data.downscale",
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


def fence(scene: Scene, layout: GridLayout, views: Sequence[View]) -> Volume:
    """The distances to the hull of whatever masks there are, roughly, in normalised units."""
    voxels = Voxels(layout.world_bounds(scene.bounds), [size // 2 for size in layout.shape])
    coarse = torch.from_numpy(VisualHull.of(views).distance_at(voxels) / scene.bounds.scale)
    return interpolate(coarse[None, None], layout.shape, mode="trilinear")[0, 0].numpy()
