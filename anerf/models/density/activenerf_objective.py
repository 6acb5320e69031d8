"""The fast density model's batches and schedule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Bool

from anerf.capture.types import View
from anerf.errors import require
from anerf.geometry.bounds import Bounds
from anerf.geometry.rays import Rig, span_in_box
from anerf.models.density.activenerf import ActiveNerfModel
from anerf.models.density.activenerf_losses import Batch
from anerf.models.density.staging import Stages
from anerf.runs.settings import require_all
from anerf.training.objective import Loss, ParameterGroup, SumOfLosses
from anerf.training.pixels import PixelTable
from anerf.training.schedules import Decay, ramp

HULL_MARGIN = 1.5  # Occupancy cells outside the visual hull, or the rough solid, that may hold density.
_RIM = 1.5  # Pixels either side of the rough solid's outline, which may show the object or not.


@dataclass(frozen=True)
class Rates:
    encoding: float
    networks: float
    pattern: float
    stray_light: float
    backdrop: float


@dataclass(frozen=True)
class LossWeights:
    ambient: float
    mask: float
    haze: float
    distortion: float
    smoothness: float


@dataclass(frozen=True)
class Hardening:
    start: float
    end: float

    def __post_init__(self) -> None:
        require(
            0 <= self.start < self.end <= 1, "model.hardening.start must be under its end, both from 0 to 1"
        )


@dataclass(frozen=True)
class Recipe:
    rays: int
    stages: Stages
    hardening: Hardening
    rates: Rates
    decay: Decay
    weights: LossWeights
    stray_light_starts: float
    small_error: float
    steps_per_refresh: int

    def __post_init__(self) -> None:
        require(64 <= self.rays <= 1 << 22, f"model.rays must be from 64 to {1 << 22}")
        require(self.steps_per_refresh >= 1, "model.steps_per_refresh must be 1 or more")
        require_all(self.rates, lambda rate: rate >= 0, "model.rates.{} must be 0 or more")
        require_all(self.weights, lambda weight: weight >= 0, "model.weights.{} must be 0 or more")


class ActiveNerfObjective(SumOfLosses[Batch]):
    def __init__(
        self,
        model: ActiveNerfModel,
        views: Sequence[View],
        recipe: Recipe,
        terms: list[Loss[Batch]],
        seed: int,
    ) -> None:
        self.model, self.recipe, self.terms, self.seed = model, recipe, terms, seed
        scene, device = model.scene, model.has_mask.device
        imagers = [*views, *(view.right for view in views if view.right)]
        self.rig = Rig(scene.imagers, [view.projector for view in imagers], scene.bounds).to(device)
        outlined, chosen = zip(*map(self._training_pixels, imagers), strict=True)
        self.pixels = PixelTable.of_views(outlined, chosen, device)
        self.hooks = [recipe.stages.hook(model), self._refresh_occupancy]

    def parameter_groups(self) -> list[ParameterGroup]:
        model, rates, decayed = self.model, self.recipe.rates, self.recipe.decay.rate
        parts = [
            (model.field.encoding, decayed(rates.encoding)),
            (model.field.mlp, decayed(rates.networks)),
            (model.radiance, decayed(rates.networks)),
            (model.brdf, decayed(rates.networks)),
            (model.pattern, decayed(rates.pattern)),
            (model.stray_light, decayed(rates.stray_light, self.recipe.stray_light_starts)),
            (model.backdrop, decayed(rates.backdrop)),
        ]
        groups = [ParameterGroup(part.parameters(), rate) for part, rate in parts if part is not None]
        if model.log_right_gain is not None:
            groups.append(ParameterGroup([model.log_right_gain], decayed(rates.networks)))
        return groups

    def batch(self, step: int, progress: float, generator: torch.Generator) -> Batch:
        pixels = self.pixels.batch(self.recipe.rays, step, self.seed)
        rays = self.rig.rays(pixels.view, pixels.position)
        shading = self.model.shade(rays, self.recipe.stages.at(progress), generator)
        gains = self.model.gains(pixels.view)
        shading = replace(shading, off=gains * shading.off, active=gains * shading.active)
        hardness = ramp(progress, self.recipe.hardening.start, self.recipe.hardening.end) ** 2
        return Batch(self.model, pixels, rays, shading, shading.samples.weights.sum(1), hardness, generator)

    def _refresh_occupancy(self, step: int, progress: float) -> None:
        if step % self.recipe.steps_per_refresh == 0:
            self.model.refresh_occupancy()

    def _training_pixels(self, view: View) -> tuple[View, Bool[np.ndarray, "height width"]]:
        """The view, with the rough solid's silhouette if it has no mask, and which of its pixels count."""
        scene = self.model.scene
        # Farther out than this, a ray meets no cell that may hold anything.
        reach = 2 * HULL_MARGIN * self.model.occupancy.layout.cell / scene.pixel_size
        if view.mask is not None:
            return view, view.outline_distance < reach
        if scene.solid is None:
            return view, _facing_box(view, scene.bounds)
        outlined = replace(view, mask=scene.silhouette(view))
        distance = outlined.outline_distance
        return outlined, (distance < reach + _RIM) & (np.abs(distance) > _RIM)


def _facing_box(view: View, bounds: Bounds) -> Bool[np.ndarray, "height width"]:
    pixels = torch.tensor(view.camera.intrinsics.pixel_grid(), dtype=torch.float32).flatten(0, 1)
    rays = Rig([view.camera], [view.projector], bounds).rays(
        torch.zeros(len(pixels), dtype=torch.long), pixels
    )
    near, far = span_in_box(rays, bounds)
    return (near < far).numpy().reshape(view.off.shape)
