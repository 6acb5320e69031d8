"""Which rays a training step casts."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Bool, Float

from anerf.capture.types import View
from anerf.errors import require
from anerf.geometry.images import blurred, each
from anerf.rendering.scene import Scene
from anerf.training.pixels import Pixels, PixelTable, Step, around, favour_flanks
from anerf.training.surface.settings import SurfaceRecipe
from anerf.training.surface.silhouettes import Silhouettes
from anerf.training.survey import relief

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
        self.count = round(recipe.rays * scene.by_intricacy(recipe.intricate.rays))
        self.silhouettes = Silhouettes(imagers, scene, device)
        # One imager leaves the pattern's offset nearly free. The table is at a known depth, and so fixes it.
        margin = -_RIM if scene.table is None else _RIM if scene.right_cameras else _TABLE_MARGIN
        beyond = max(margin, _RIM * (2 * scene.measured - 1))
        chosen = [
            (distance < (beyond if view.mask is None else -_RIM)) & (view.valid is None or view.valid)
            for view, distance in zip(imagers, self.silhouettes.distances, strict=True)
        ]
        self._pixels = PixelTable.of_views(imagers, chosen, device)
        require(len(self._pixels), "the object is too small in the images: lower data.downscale")
        self.steps_to_cover = len(self._pixels) / self.count
        parts = list(zip(imagers, chosen, strict=True))
        contrast = np.concatenate(each(lambda part: _relief(*part, scene.ambient_level), parts))
        self.plainness = torch.from_numpy(1 / (1 + (contrast / recipe.scales.relief) ** 2)).to(device)
        self.dot_strength = 0.0  # By how much of its mean on − off changes, for a pixel's width in depth.
        if active:
            slope = favour_flanks(self._pixels, imagers, chosen, recipe.rays_at_flanks)
            baseline = (
                np.linalg.norm(scene.projectors[0].position - scene.cameras[0].position) / scene.bounds.scale
            )
            self.dot_strength = float(slope / scene.active_level * baseline / scene.camera_distance)
        self._grazing = self.silhouettes.outlines, self.silhouettes.background, self.silhouettes.edges
        self.shares = [len(table) / (_USUAL_OUTLINE * len(self._pixels)) for table in self._grazing]

    def draw(self, step: Step, seed: int) -> list[Pixels]:
        """Pixels of the object, and then places on its outline, beside it, and on the images' edges."""
        sizes = [self.count, *(round(share * self.count) for share in _SILHOUETTE_SHARES)]
        tables = self._pixels, *self._grazing
        return [table.batch(size, step, seed) for table, size in zip(tables, sizes, strict=True)]


def _relief(view: View, chosen: Bool[np.ndarray, "height width"], level: float) -> Float[np.ndarray, "n"]:
    """A real bump shows in the room's light."""
    crop = around(chosen)
    return blurred(np.abs(relief(view.room_light[crop], level)), 1.5)[chosen[crop]]
