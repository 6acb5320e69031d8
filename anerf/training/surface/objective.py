"""When each part of the signed-distance model learns, and how fast."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from anerf.capture.projector import rides_on_camera
from anerf.capture.types import View
from anerf.training.objective import Loss, ParameterGroup, SumOfLosses
from anerf.training.pixels import Step
from anerf.training.schedules import is_first_step_at
from anerf.training.surface.batch import Batch, Batches
from anerf.training.surface.convergence import PROBES, Convergence
from anerf.training.surface.first_shape import fence
from anerf.training.surface.model import SurfaceModel
from anerf.training.surface.rematching import MOST_VIEWS, rematch
from anerf.training.surface.settings import SurfaceRecipe

_STEPS_PER_RIG = 2  # The rig has few unknowns, and their gradient is a sixth of a step's work.
_STEPS_TO_A_PATTERN = 10  # Before them, the images would be matched against noise.
_STEPS_PER_FENCE = 20
_SHAPE_BETAS = 0.75, 0.99  # A cell meets a ray only now and then, and more momentum would carry it too far.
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
        hull = (
            fence(model.scene, model.shape.layout, views) - recipe.scales.mask_slack * model.scene.pixel_size
        )
        self._fence = torch.from_numpy(hull / model.shape.layout.cell).to(model.shape.inflation)
        probes = self.batches.source.pixels.batch(PROBES, 0, seed)
        rays = self.batches.rig.rays(probes.view, probes.position)
        self.convergence = Convergence(model, rays, recipe.decay)
        self.memory = self.convergence.memory
        self.hooks = [self._rematch, self._keep_within_fence, self.convergence.look]

    def batch(self, step: Step, progress: float, generator: torch.Generator) -> Batch:
        return self.batches.render(step, progress)

    def effort(self, progress: float) -> float:
        """The images have more to tell while the surface moves, and while many of their pixels are unread."""
        model, recipe = self.model, self.recipe
        stride = recipe.rates.shape * model.shape.layout.cell**_RATE_BY_CELL / model.scene.pixel_size
        moving = (self.convergence.movement / (recipe.scales.at_rest * stride + 1e-9)) ** 2
        return min(max(moving, self.batches.source.least_effort), recipe.most_effort)

    def parameter_groups(self) -> list[ParameterGroup]:
        model, rates, starts, refine = self.model, self.recipe.rates, self.recipe.starts, self.recipe.refine
        pixel, rig, decayed = model.scene.pixel_size, model.calibration, self.recipe.decay.rate
        cell = model.shape.layout.cell
        if not rides_on_camera(model.scene.cameras, model.scene.projectors):  # Both would move it.
            refine = replace(refine, poses=False, projector=False)
        parts = [
            (model.features.parameters(), rates.features, 0.0, 1),
            ([*model.ambient.parameters(), *model.reflectance.parameters()], rates.networks, 0.0, 1),
            (model.stray_light.parameters(), rates.stray_light, starts.stray_light, 1),
            ([rig.turns, rig.shifts], rates.poses * pixel * refine.poses, starts.rig, _STEPS_PER_RIG),
            ([rig.along_baseline], rates.projector * pixel * refine.projector, starts.rig, _STEPS_PER_RIG),
            ([rig.across_baseline], rates.projector * pixel * refine.projector, starts.shape, _STEPS_PER_RIG),
            ([rig.log_exposures], rates.exposure * refine.exposure, 0.0, _STEPS_PER_RIG),
            ([model.shape.inflation], rates.inflation * pixel, starts.shape, 1),
        ]
        groups = [
            ParameterGroup(part, decayed(rate, start), every=every) for part, rate, start, every in parts
        ]
        for coarseness, level in enumerate(reversed(model.shape.levels)):
            share = rates.levels[min(coarseness, len(rates.levels) - 1)]
            rate = share * rates.shape * (cell * 2**coarseness) ** _RATE_BY_CELL / cell
            # On an unmeasured shape, a fine level that joined early would dig pits to the nearest dot.
            wait = [*starts.fine_levels[coarseness:], starts.shape][0]
            start = wait + max(model.scene.measured, model.scene.intricacy / 2) * (starts.shape - wait)
            groups.append(ParameterGroup([level], decayed(rate, start), betas=_SHAPE_BETAS))
        if model.pattern is not None:
            groups.append(ParameterGroup(model.pattern.parameters(), decayed(rates.pattern)))
        if model.log_texture is not None:
            groups.append(
                ParameterGroup(
                    model.log_texture.parameters(), decayed(rates.texture, starts.paint * model.scene.has_off)
                )
            )
        return [
            *groups,
            ParameterGroup([*model.noise.parameters(), model.log_mask_misfit], decayed(rates.noise)),
            ParameterGroup(model.log_sheen.parameters(), decayed(rates.sheen, starts.shape)),
            ParameterGroup(model.further_patterns.parameters(), decayed(rates.pattern)),
            ParameterGroup(
                [] if rig.further_shifts is None else [rig.further_shifts],
                decayed(rates.projector * pixel * refine.projector, starts.rig),
                every=_STEPS_PER_RIG,
            ),
        ]

    @torch.no_grad()
    def _keep_within_fence(self, step: int, progress: float) -> None:
        """No ray goes far outside the masks' hull, so there the field drifts, and would leave specks."""
        if step % _STEPS_PER_FENCE == 0:
            shape = self.model.shape
            shape.levels[-1].add_((self._fence - shape().grid).relu() * (self._fence > -1))

    def _rematch(self, step: int, progress: float) -> None:
        times, model = self.recipe.starts.plane_sweeps, self.model
        if times and len(self.views) < MOST_VIEWS:  # Few views are slow to agree on a pattern.
            times = [*times, 1.35 * times[-1]]
        is_due = step >= _STEPS_TO_A_PATTERN and any(is_first_step_at(time, step, progress) for time in times)
        if is_due and model.pattern is not None and model.scene.measured < 1:
            rematch(model, self.views, self.batches.source.silhouettes.distances)
