"""What a model says the depth is, in each of its training views."""

from collections.abc import Iterator

import numpy as np
import torch
from jaxtyping import Float

from anerf.geometry.camera import Camera
from anerf.geometry.rays import Rig, span_in_box
from anerf.rendering.model import DepthMode, Model


@torch.no_grad()
def depth_maps(
    model: Model, mode: DepthMode, threshold: float
) -> Iterator[tuple[Camera, Float[np.ndarray, "height width"]]]:
    """z in metres: 0 where nothing is seen, and NaN where that is not known.

    `threshold` is an optical depth across one pixel's width.
    """
    scene, device = model.scene, next(model.parameters()).device
    read = model.depth_reader(mode, threshold / scene.pixel_size)
    for view, name in enumerate(scene.view_names):
        if measured := model.measured_depth(view):
            yield measured
            continue
        camera, projector = model.calibrated(name, scene.cameras[view], scene.projectors[view])
        grid, mask = camera.intrinsics.pixel_grid(), model.mask(view)
        chosen = np.ones(grid.shape[:2], bool) if mask is None else mask
        pixels = torch.tensor(grid[chosen], dtype=torch.float32, device=device)
        rig = Rig([camera], [projector], scene.bounds).to(device)
        rays = rig.rays(pixels.new_zeros(len(pixels), dtype=torch.long), pixels)
        near, far = span_in_box(rays, scene.bounds)

        distances, in_box = torch.zeros_like(near), (near < far).nonzero()[:, 0]
        for start in range(0, len(in_box), model.rays_at_once):
            chunk = in_box[start : start + model.rays_at_once]
            distance, opacity = read(rays[chunk])
            # A mask says that the object is there. Without one, the model must say so.
            distances[chunk] = distance * (opacity >= 0.5) if mask is None else distance
        depth = np.zeros(chosen.shape, np.float32)
        depth[chosen] = (distances * rays.z_per_distance * scene.bounds.scale).cpu().numpy()
        yield camera, depth
