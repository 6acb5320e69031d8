"""When each part of the signed-distance model learns, and how fast."""

from collections.abc import Sequence

import torch

from anerf.capture.types import View
from anerf.models.surface.batch import Batch, Batches
from anerf.models.surface.model import SurfaceModel
from anerf.models.surface.plane_sweep import recut_by_search
from anerf.models.surface.settings import SurfaceRecipe
from anerf.training.objective import Loss, ParameterGroup, SumOfLosses
from anerf.training.schedules import is_first_step_at

_RATE_BY_CELL = 0.7  # Finer levels are noisier, so a level's rate goes as this power of its cell.


class SurfaceObjective(SumOfLosses[Batch]):
    def __init__(
        self,
        model: SurfaceModel,
        views: Sequence[View],
        recipe: SurfaceRecipe,
        terms: list[Loss[Batch]],
        seed: int,
    ) -> None:
        self.model, self.views, self.recipe, self.terms = model, views, recipe, terms
        self.batches = Batches(model, views, recipe, seed)
        is_matched = model.scene.table is not None or model.scene.right_cameras
        self.hooks = [] if model.pattern is None or is_matched else [self._sweep_planes]

    def batch(self, step: int, progress: float, generator: torch.Generator) -> Batch:
        return self.batches.draw(step, progress)

    def parameter_groups(self) -> list[ParameterGroup]:
        model, rates, starts, refine = self.model, self.recipe.rates, self.recipe.starts, self.recipe.refine
        pixel, cell, rig = model.scene.pixel_size, model.shape.layout.cell, model.calibration
        parts = [
            (model.features.parameters(), rates.features, 0.0),
            ([*model.ambient.parameters(), *model.reflectance.parameters()], rates.networks, 0.0),
            (model.stray_light.parameters(), rates.stray_light, starts.stray_light),
            ([rig.turns, rig.shifts], rates.poses * pixel * refine.poses, starts.rig),
            ([rig.along_baseline], rates.projector * pixel * refine.projector, starts.rig),
            ([rig.across_baseline], rates.projector * pixel * refine.projector, starts.shape),
            ([rig.log_exposures], rates.exposure * refine.exposure, 0.0),
            ([model.shape.inflation], rates.inflation * pixel, starts.shape),
        ]
        for coarseness, level in enumerate(reversed(model.shape.levels)):
            start = starts.fine_levels[coarseness] if coarseness < len(starts.fine_levels) else starts.shape
            parts.append(
                (
                    [level],
                    rates.shape * (cell * 2**coarseness) ** _RATE_BY_CELL / cell,
                    start,
                )
            )
        if model.pattern is not None:
            parts.append((model.pattern.parameters(), rates.pattern, 0.0))
        if model.log_texture is not None:
            parts.append((model.log_texture.parameters(), rates.texture, 0.0))
        parts.append(([*model.noise.parameters(), model.log_mask_misfit], rates.noise, 0.0))
        return [
            ParameterGroup(part, self.recipe.decay.rate(rate, start), (0.9, 0.99))
            for part, rate, start in parts
        ]

    def _sweep_planes(self, step: int, progress: float) -> None:
        if any(is_first_step_at(time, step, progress) for time in self.recipe.starts.plane_sweeps):
            regions = [distance < 0 for distance in self.batches.silhouettes.distances]
            recut_by_search(self.model, self.views, regions)
