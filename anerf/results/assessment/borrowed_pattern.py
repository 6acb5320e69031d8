"""Dots for a model that learned none, such as a passive one: the views' own, sent back through its depths.

Where the surface is right they meet in the projector's image, and can judge it as a learned pattern would.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch
from torch.nn.functional import grid_sample

from anerf.capture.types import View
from anerf.geometry.rays import Rays
from anerf.rendering.model import Rendering
from anerf.results.assessment.viewing import Viewer

_TEXELS_PER_PIXEL = 2
_MOST_VIEWS = 12
_SHADING = 3.0  # Pixels: the blur that leaves of the dots only their mean.
_BLUR = 0.9  # Texels.
_PRIOR_VIEWS = 1.0  # A piece of pattern that few views saw is drawn towards even light.


def with_borrowed_pattern(viewer: Viewer, views: Sequence[View]) -> Callable[[Rays], Rendering]:
    scene = viewer.model.scene
    lens = scene.pattern_window.resized(_TEXELS_PER_PIXEL)
    sums = np.zeros((2, lens.height * lens.width))
    for index in range(0, len(views), len(views) // (_MOST_VIEWS + 1) + 1):
        view = views[index]
        dots = view.on - view.off
        dots = dots / cv2.GaussianBlur(dots, (0, 0), _SHADING).clip(0.1 * scene.active_level + 1e-9)
        grid, corners = view.camera.intrinsics.pixel_grid(), view.camera.project(scene.bounds.corners)[0]
        near_box = ((grid >= corners.min(0)) & (grid <= corners.max(0))).all(-1)
        pixels = grid[near_box if view.mask is None else view.mask > 0.5].astype(int)
        distances = viewer.hits(np.full(len(pixels), index), pixels)[0]
        pixels, distances = pixels[np.isfinite(distances)], distances[np.isfinite(distances)]
        directions = view.camera.intrinsics.unproject(pixels) @ view.camera.rotation.T
        points = view.camera.position + directions * (distances / np.linalg.norm(directions, axis=1))[:, None]
        texels = replace(view.projector, intrinsics=lens).project(points)[0].round().astype(int)
        within = lens.contains(texels)
        at = texels[within] @ [1, lens.width]
        sums += [np.bincount(at, values, sums.shape[1]) for values in (dots[*pixels[within].T[::-1]], None)]
    total, count = (cv2.GaussianBlur(part.reshape(lens.height, -1), (0, 0), _BLUR) for part in sums)
    prior = _PRIOR_VIEWS / _TEXELS_PER_PIXEL**2
    pattern = next(viewer.model.parameters()).new_tensor((total + prior) / (count + prior))
    scale, offset = pattern.new_tensor([[lens.fx, lens.fy], [lens.cx + 0.5, lens.cy + 0.5]])
    size = pattern.new_tensor([lens.width, lens.height])

    def render(rays: Rays) -> Rendering:
        with torch.no_grad():
            seen = viewer.render(rays)
        grid = 2 * (rays.seen_from_projector(seen.distance) * scale + offset) / size - 1
        dots = grid_sample(pattern[None, None], grid[None, None], "bicubic", "border", align_corners=False)
        return replace(seen, on=seen.off + scene.active_level * dots.flatten())

    return render
