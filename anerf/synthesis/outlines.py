"""Masks and depth, from rays cast at the true surface alone: no Monte Carlo noise, and no room."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float
from scipy.ndimage import maximum_filter, minimum_filter

from anerf.geometry.camera import Camera
from anerf.geometry.open3d_import import require_open3d
from anerf.geometry.surface import Surface
from anerf.synthesis.window import object_window

# A Fibonacci lattice resolves edges of every slope. Its count is odd, so coverage is never exactly a half.
SUBPIXELS = (np.outer(np.arange(-44, 45), [1, 55]) / 89 + 0.5) % 1 - 0.5


@dataclass(frozen=True, eq=False)
class Outline:
    mask: Bool[np.ndarray, "height width"]  # The object covers over half of the pixel.
    depth: Float[np.ndarray, "height width"]  # Metric z at the pixel's centre; 0 outside the mask.


class OutlineCaster:
    def __init__(self, truth: Surface) -> None:
        assert truth.faces is not None
        self._points = truth.points
        self._origin = truth.points.mean(0)  # Keeps float32 exact far from the world's origin.
        self._scene = require_open3d().t.geometry.RaycastingScene()
        self._scene.add_triangles(
            (truth.points - self._origin).astype(np.float32),
            truth.faces.astype(np.uint32),
        )

    def outline(self, camera: Camera) -> Outline:
        window = object_window(camera, self._points)
        pixels = np.moveaxis(np.mgrid[window][::-1], 0, -1)
        depth = self._depth(camera, pixels)
        covered = depth > 0
        edge = maximum_filter(covered, 3) & ~minimum_filter(covered, 3)
        if edge.any():
            fine = self._depth(camera, pixels[edge][:, None] + SUBPIXELS)
            hits = np.count_nonzero(fine, axis=1)
            # A mostly covered pixel's centre can still miss, between two parts.
            depth[edge] = np.where(covered[edge], depth[edge], fine.sum(1) / np.maximum(hits, 1))
            covered[edge] = hits > len(SUBPIXELS) / 2
        whole = np.zeros((camera.intrinsics.height, camera.intrinsics.width))
        whole[window] = depth * covered
        return Outline(whole > 0, whole)

    def _depth(self, camera: Camera, pixels: Float[np.ndarray, "*batch 2"]) -> Float[np.ndarray, "*batch"]:
        rays = np.empty((*pixels.shape[:-1], 6), np.float32)
        rays[..., :3] = camera.position - self._origin
        rays[..., 3:] = camera.intrinsics.unproject(pixels) @ camera.rotation.T  # z = 1: t is z-depth.
        return np.nan_to_num(self._scene.cast_rays(rays)["t_hit"].numpy(), posinf=0)
