"""Whole images and depth maps from a model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float

from anerf.geometry.camera import Camera
from anerf.geometry.rays import Rig, span_in_box
from anerf.rendering.model import DepthMode, Model


@dataclass(frozen=True, eq=False)
class Images:
    off: Float[np.ndarray, "height width"]
    on: Float[np.ndarray, "height width"]
    depth: Float[np.ndarray, "height width"]  # z in metres; 0 where nothing is seen.
    normal: Float[np.ndarray, "height width 3"]  # In the world's axes; 0 where nothing is seen.


@torch.no_grad()
def render_images(model: Model, camera: Camera, projector: Camera, view: int | None = None) -> Images:
    """`view` is its place in `Scene.view_names`, if it was trained on."""
    bounds, lens = model.scene.bounds, camera.intrinsics
    device = next(model.parameters()).device
    rig = Rig([camera], [projector], bounds, None if view is None else [2 * view]).to(device)
    render = model.renderer()

    # Only the rectangle around the box can show anything.
    corners, depths = camera.project(bounds.corners)
    grid = lens.pixel_grid()
    near_box = ((grid >= corners.min(0) - 1) & (grid <= corners.max(0) + 1)).all(-1) | (depths.min() <= 0)
    channels = np.zeros((lens.height, lens.width, 6), np.float32)
    chunks = []
    for pixels in torch.tensor(grid[near_box], dtype=torch.float32, device=device).split(model.rays_at_once):
        rays = rig.rays(pixels.new_zeros(len(pixels), dtype=torch.long), pixels)
        seen = render(rays)
        depth = seen.distance * rays.z_per_distance * bounds.scale
        geometry = torch.cat([depth[:, None], seen.normal], 1).where(seen.opacity[:, None] >= 0.5, 0)
        chunks.append(torch.cat([torch.stack([seen.off, seen.on], 1).clamp(0, 1), geometry], 1))
    channels[near_box] = torch.cat(chunks).cpu().numpy()
    return Images(channels[..., 0], channels[..., 1], channels[..., 2], channels[..., 3:])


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
        rig = Rig([camera], [projector], scene.bounds, [2 * view]).to(device)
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
