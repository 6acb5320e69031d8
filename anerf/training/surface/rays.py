"""Which rays a training step casts."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Bool, Float

from anerf.capture.types import View
from anerf.errors import require
from anerf.geometry.images import Image, blurred, each
from anerf.rendering.scene import Scene
from anerf.training.pixels import Pixels, PixelTable, around, favour_flanks
from anerf.training.surface.settings import SurfaceRecipe
from anerf.training.surface.silhouettes import Silhouettes

# Pixels either side of an outline that mix object and background. A mask's are left out. Those around a
# measured first shape are taken, since only they can carve it where it is too large.
_RIM = 1.5
_TABLE_MARGIN = 10.0  # Pixels of table around the object.
_SILHOUETTE_SHARES = 1 / 12, 1 / 32, 1 / 16  # For each ray at the object: outline, background and edges.
_USUAL_OUTLINE = 0.025  # Points on the outline of a compact object, for each of its pixels.


class RaySource:
    def __init__(
        self, imagers: Sequence[View], scene: Scene, recipe: SurfaceRecipe, active: bool, device: torch.device
    ) -> None:
        self.count, self.silhouettes = recipe.rays, Silhouettes(imagers, scene, device)
        # One imager leaves the pattern's offset nearly free. The table is at a known depth, and so fixes it.
        self.uses_table = scene.table is not None and not scene.right_cameras
        beyond = _TABLE_MARGIN if self.uses_table else _RIM * (2 * scene.measured - 1)

        def trained_on(view: View, distance: Image) -> Bool[np.ndarray, "height width"]:
            if view.mask is None:
                return distance < beyond
            return (distance < _TABLE_MARGIN * self.uses_table) & (np.abs(distance) > _RIM)

        chosen = [
            trained_on(view, distance) & (view.valid is None or view.valid)
            for view, distance in zip(imagers, self.silhouettes.distances, strict=True)
        ]
        self._pixels = PixelTable.of_views(imagers, chosen, device)
        require(len(self._pixels), "the object is too small in the images: lower data.downscale")
        self.steps_to_cover = len(self._pixels) / self.count
        parts = list(zip(imagers, chosen, strict=True))
        relief = np.concatenate(each(lambda part: _relief(*part, scene.ambient_level), parts))
        self.plainness = torch.from_numpy(1 / (1 + (relief / recipe.scales.relief) ** 2)).to(device)
        self.dot_strength = 0.0  # By how much of its mean on − off changes, for a pixel's width in depth.
        if active:
            slope = favour_flanks(self._pixels, imagers, chosen, recipe.rays_at_flanks)
            baseline = (
                np.linalg.norm(scene.projectors[0].position - scene.cameras[0].position) / scene.bounds.scale
            )
            self.dot_strength = float(slope / scene.active_level * baseline / scene.camera_distance)
        self._grazing = self.silhouettes.outlines, self.silhouettes.background, self.silhouettes.edges
        self.shares = [len(table) / (_USUAL_OUTLINE * len(self._pixels)) for table in self._grazing]

    def draw(self, step: int, seed: int) -> list[Pixels]:
        """Pixels of the object, and then places on its outline, beside it, and on the images' edges."""
        sizes = [self.count, *(round(share * self.count) for share in _SILHOUETTE_SHARES)]
        tables = self._pixels, *self._grazing
        return [table.batch(size, step, seed) for table, size in zip(tables, sizes, strict=True)]


def _relief(view: View, chosen: Bool[np.ndarray, "height width"], level: float) -> Float[np.ndarray, "n"]:
    """The contrast of the room's light at the scale of a few pixels. A real bump shows in it."""
    crop = around(chosen)
    shading = np.log(view.room_light[crop].clip(0) + 0.1 * level)
    return blurred(np.abs(blurred(shading, 1) - blurred(shading, 2)), 1.5)[chosen[crop]]
