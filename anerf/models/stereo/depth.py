"""One view's depth map, kept small: only the rectangle around the scene's box, in half precision."""

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera
from anerf.matching.images import Image, window


class DepthFrame(nn.Module):
    # From the depth of the box's centre, in normalised units: there half precision is ample.
    offsets: Float[Tensor, "height width"]

    def __init__(self, camera: Camera, bounds: Bounds) -> None:
        super().__init__()
        corners, depths = camera.project(bounds.corners)
        low, high = np.zeros(2, int), np.array([camera.intrinsics.width, camera.intrinsics.height])
        if depths.min() > 0:
            low = corners.min(0).clip(0, high - 1).astype(int)
            high = (corners.max(0) + 2).clip(low + 1, high).astype(int)
        (left, top), (right, bottom) = low.tolist(), high.tolist()
        self.camera = window(camera, left, top, right - left, bottom - top)
        self._rectangle, self._bounds = np.s_[top:bottom, left:right], bounds
        self._middle = float(camera.project(bounds.centre)[1])
        self.register_buffer("offsets", torch.zeros(bottom - top, right - left, dtype=torch.half))

    def keep(
        self, depth: Image, silhouette: Bool[np.ndarray, "height width"], is_mask: bool
    ) -> tuple[Float[np.ndarray, "n 3"], Bool[np.ndarray, "height width"]]:
        """Keeps the depths that lie in the box, and in a mask. Returns their points, and their pixels."""
        camera, bounds, pixels = self.camera, self._bounds, np.zeros_like(silhouette)
        depth, silhouette = depth[self._rectangle], silhouette[self._rectangle]
        rays = camera.intrinsics.unproject(camera.intrinsics.pixel_grid()) @ camera.rotation.T
        points = camera.position + rays * depth[..., None]
        kept = (depth > 0) & (np.abs(points - bounds.centre) < bounds.half_size).all(-1)
        kept &= silhouette | (not is_mask)
        offsets = np.select([kept, silhouette], [(depth - self._middle) / bounds.scale, np.nan], np.inf)
        self.offsets.copy_(torch.from_numpy(offsets))
        pixels[self._rectangle] = kept
        return points[kept], pixels

    def depth(self) -> Image:
        """z in metres; 0 beside the object, and NaN where it did not match."""
        depth = self._middle + self._bounds.scale * self.offsets.float().cpu().numpy()
        return np.where(np.isinf(depth), 0, depth)
