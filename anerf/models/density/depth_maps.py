"""What a model says the depth is, in each of its training views."""

from collections.abc import Iterator

import numpy as np
import torch
from jaxtyping import Float

from anerf.geometry.camera import Camera
from anerf.geometry.rays import Rig
from anerf.models.density.compositing import DepthMode, span_in_box
from anerf.models.density.volume import VolumeModel
from anerf.rendering.images import render_images
from anerf.rendering.model import Model


def depth_maps(
    model: Model, mode: DepthMode, threshold: float
) -> Iterator[tuple[Camera, Float[np.ndarray, "height width"]]]:
    """z in metres, and 0 where nothing is seen. `threshold` is an optical depth across one pixel's width.

    The modes are ways to read a volume. A model with a sharp surface has one depth, whatever the mode.
    """
    scene = model.scene
    for view, name in enumerate(scene.view_names):
        camera, projector = model.calibrated(name, scene.cameras[view], scene.projectors[view])
        if isinstance(model, VolumeModel):
            yield camera, _volume_depth(model, view, mode, threshold / scene.pixel_size)
        else:
            yield camera, render_images(model, camera, projector).depth


@torch.no_grad()
def _volume_depth(
    model: VolumeModel, view: int, mode: DepthMode, density: float
) -> Float[np.ndarray, "height width"]:
    scene, device, mask = model.scene, model.has_mask.device, model.mask(view)
    camera = scene.cameras[view]
    grid = camera.intrinsics.pixel_grid()
    chosen = np.ones(grid.shape[:2], bool) if mask is None else mask
    pixels = torch.tensor(grid[chosen], dtype=torch.float32, device=device)
    rig = Rig([camera], [scene.projectors[view]], scene.bounds).to(device)
    rays = rig.rays(pixels.new_zeros(len(pixels), dtype=torch.long), pixels)
    near, far = span_in_box(rays, scene.bounds)

    distances = torch.zeros_like(near)
    in_box = (near < far).nonzero()[:, 0]
    for start in range(0, len(in_box), model.rays_at_once):
        chunk = in_box[start : start + model.rays_at_once]
        distance, opacity = model.surface(rays[chunk], mode, density)
        # A mask says that the object is there. Without one, the model must say so.
        distances[chunk] = distance * (opacity >= 0.5) if mask is None else distance
    depth = np.zeros(chosen.shape, np.float32)
    depth[chosen] = (distances * rays.z_per_distance * scene.bounds.scale).cpu().numpy()
    return depth
