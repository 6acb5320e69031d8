"""Which rays a training step casts."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float

from anerf.capture.types import View
from anerf.errors import require
from anerf.models.surface.settings import SurfaceRecipe
from anerf.models.surface.silhouettes import Silhouettes, image_gradient
from anerf.rendering.scene import Scene
from anerf.training.pixels import Pixels, PixelTable

# Pixels either side of an outline that mix object and background. A mask's are left out. Those around a
# matched first shape are taken, since only they can carve it where it is too large.
_RIM = 1.5
_TABLE_MARGIN = 10.0  # Pixels of table around the object.
_SILHOUETTE_SHARES = 1 / 12, 1 / 32, 1 / 16  # For each ray at the object: outline, background and edges.
_USUAL_OUTLINE = 0.025  # Points on the outline of a compact object, for each of its pixels.
_STEEPEST = 4  # Of the mean slope: a steeper pixel gets no more rays.


class RaySource:
    def __init__(
        self, imagers: Sequence[View], scene: Scene, recipe: SurfaceRecipe, active: bool, device: torch.device
    ) -> None:
        self.count, self.silhouettes = recipe.rays, Silhouettes(imagers, scene, device)
        # One imager leaves the pattern's offset nearly free. The table is at a known depth, and so fixes it.
        self.uses_table = scene.table is not None and not scene.right_cameras
        beyond = _TABLE_MARGIN if self.uses_table else _RIM if scene.is_anchored else -_RIM
        chosen = [
            (distance < (beyond if view.mask is None else -_RIM)) & (view.valid is None or view.valid)
            for view, distance in zip(imagers, self.silhouettes.distances, strict=True)
        ]
        self._pixels = PixelTable.of_views(imagers, chosen, device)
        require(len(self._pixels), "the object is too small in the images: lower data.downscale")
        self.dot_strength = 0.0  # By how much of its mean on − off changes, for a pixel's width in depth.
        if active:
            flanks = np.concatenate([_flanks(view, part) for view, part in zip(imagers, chosen, strict=True)])
            baseline = (
                np.linalg.norm(scene.projectors[0].position - scene.cameras[0].position) / scene.bounds.scale
            )
            self.dot_strength = float(flanks.mean() / scene.active_level * baseline / scene.camera_distance)
            steepness = (flanks / (flanks.mean() + 1e-12)).clip(max=_STEEPEST)
            self._pixels.favour(1 - recipe.rays_at_flanks + recipe.rays_at_flanks * steepness)
        self._grazing = self.silhouettes.outlines, self.silhouettes.background, self.silhouettes.edges
        self.shares = [len(table) / (_USUAL_OUTLINE * len(self._pixels)) for table in self._grazing]

    def draw(self, step: int, seed: int) -> list[Pixels]:
        """Pixels of the object, and then places on its outline, beside it, and on the images' edges."""
        sizes = [self.count, *(round(share * self.count) for share in _SILHOUETTE_SHARES)]
        tables = self._pixels, *self._grazing
        return [table.batch(size, step, seed) for table, size in zip(tables, sizes, strict=True)]


def _flanks(view: View, chosen: Bool[np.ndarray, "height width"]) -> Float[np.ndarray, "n"]:
    """The slope of the projector's light along the baseline. Only a steep pixel tells depth."""
    x, y, _ = (view.projector.position - view.camera.position) @ view.camera.rotation
    dx, dy = image_gradient(cv2.GaussianBlur(view.on - view.room_light, (0, 0), 0.7))
    angle = math.atan2(y, x)
    return np.abs(math.cos(angle) * dx[chosen] + math.sin(angle) * dy[chosen])
