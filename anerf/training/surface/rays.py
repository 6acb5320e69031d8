"""Which rays a training step casts."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Bool, Float

from anerf.capture.types import View
from anerf.errors import require
from anerf.fields.distance import DistanceField
from anerf.geometry.images import blurred, each
from anerf.geometry.rays import Rig
from anerf.geometry.vectors import unit
from anerf.training.pixels import Pixels, PixelTable, Step, around, by_flanks
from anerf.training.surface.first_shape import first_distances
from anerf.training.surface.model import SurfaceModel
from anerf.training.surface.settings import SurfaceRecipe
from anerf.training.surface.silhouettes import Silhouettes
from anerf.training.survey import relief

# Pixels either side of an outline that mix object and background. A mask's are left out. Those around a
# measured first shape are taken, since only they can carve it where it is too large.
_RIM = 1.5
_TABLE_MARGIN = 10.0  # Pixels of table around the object.
_SILHOUETTE_SHARES = 1 / 12, 1 / 32, 1 / 16  # For each ray at the object: outline, background and edges.
_USUAL_OUTLINE = 0.025  # Points on the outline of a compact object, for each of its pixels.
_USUAL_STEPS_TO_COVER = 140  # To draw as many rays as the object has pixels.
_MOST_FOR_PIXELS = 3  # Times the rays of a run. By then noise is no longer most of the error.
_MOST_UPDATES_FOR_PIXELS = 2
_EVENING = 0.5  # At 1, all parts of a measured surface would get equal rays, however few pixels show them.
_PATCH, _RAREST = 4, 30  # Pixels across a part whose pixels are counted; times rarer than the usual part.


class RaySource:
    def __init__(self, imagers: Sequence[View], model: SurfaceModel, rig: Rig, recipe: SurfaceRecipe) -> None:
        scene, device = model.scene, model.log_mask_misfit.device
        self.silhouettes = Silhouettes(imagers, scene, device)
        # One imager leaves the pattern's offset nearly free, and a band of table, of known depth, fixes it.
        margin = -_RIM if scene.table is None else _RIM if scene.right_cameras else _TABLE_MARGIN
        beyond = max(margin, _RIM * (2 * scene.measured - 1))
        chosen = [
            (distance < (beyond if view.mask is None else -_RIM)) & (view.valid is None or view.valid)
            for view, distance in zip(imagers, self.silhouettes.distances, strict=True)
        ]
        self.pixels = PixelTable.of_views(imagers, chosen, device)
        require(len(self.pixels), "the object is too small in the images: lower data.downscale")
        rays = recipe.rays * scene.by_intricacy(recipe.intricate.rays)
        unread = min(len(self.pixels) / rays / _USUAL_STEPS_TO_COVER, _MOST_FOR_PIXELS)
        # A larger batch is cheaper than another update, but digs a hollow no further.
        self.least_effort = min(max(unread, 1), _MOST_UPDATES_FOR_PIXELS)
        self.count = round(rays * max(unread / self.least_effort, 1))
        parts = list(zip(imagers, chosen, strict=True))
        contrast = np.concatenate(each(lambda part: _relief(*part, scene.ambient_level), parts))
        self.plainness = torch.from_numpy(1 / (1 + (contrast / recipe.scales.relief) ** 2)).to(device)
        self.dot_strength = 0.0  # By how much of its mean on − off changes, for a pixel's width in depth.
        if model.pattern is not None:
            importance, slope = by_flanks(imagers, chosen, recipe.rays_at_flanks)
            if scene.measured:
                importance *= _rarity(self.pixels, model, rig) ** (_EVENING * scene.measured)
            self.pixels.favour(importance)
            baseline = (
                np.linalg.norm(scene.projectors[0].position - scene.cameras[0].position) / scene.bounds.scale
            )
            self.dot_strength = float(slope / scene.active_level * baseline / scene.camera_distance)
        self._grazing = self.silhouettes.outlines, self.silhouettes.background, self.silhouettes.edges
        self.shares = [len(table) / (_USUAL_OUTLINE * len(self.pixels)) for table in self._grazing]

    def draw(self, step: Step, seed: int) -> list[Pixels]:
        """Pixels of the object, and then places on its outline, beside it, and on the images' edges."""
        sizes = [self.count, *(round(share * self.count) for share in _SILHOUETTE_SHARES)]
        tables = self.pixels, *self._grazing
        return [table.batch(size, step, seed) for table, size in zip(tables, sizes, strict=True)]


def _relief(view: View, chosen: Bool[np.ndarray, "height width"], level: float) -> Float[np.ndarray, "n"]:
    """A real bump shows in the room's light."""
    crop = around(chosen)
    return blurred(np.abs(relief(view.room_light[crop], level)), 1.5)[chosen[crop]]


@torch.no_grad()
def _rarity(table: PixelTable, model: SurfaceModel, rig: Rig) -> Float[np.ndarray, "n"]:
    """How few pixels show the part of the first shape that each shows, against the usual number.

    A top that every view faces would otherwise take the rays that a hollow or an overhang needs to be dug.
    """
    scene, layout, width = model.scene, model.shape.layout, _PATCH * model.scene.pixel_size
    grid = torch.from_numpy(first_distances(scene, layout) / layout.cell).to(table.rows)
    field, parts = DistanceField(grid, layout, model.shape.backend), []
    for rows in table.rows[::_PATCH].split(model.rays_at_once):
        rays = rig.rays(rows[:, 0].long(), rows[:, 1:3])
        traced, found = model.trace(field, rays)
        points = rays.points_at(traced)
        # A step outwards tells the two faces of a wall apart.
        x, y, z = (points / width + unit(field(points)[1])).floor().long().T % 2**10
        parts.append((x << 20 | y << 10 | z).where(found, -1))
    names, part, counts = torch.cat(parts).unique(return_inverse=True, return_counts=True)
    counts, is_surface = counts[part].float(), names[part] >= 0
    rarity = 1 / (counts / counts[is_surface].mean() + 1 / _RAREST)
    return rarity.where(is_surface, 1).cpu().numpy().repeat(_PATCH)[: len(table)]
