"""The fast density model's batches and schedule."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy.ndimage import maximum_filter, uniform_filter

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

HULL_MARGIN = 1.5  # Occupancy cells outside the visual hull that may still hold density.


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
        self.rig = Rig(scene.cameras, scene.projectors, scene.bounds).to(device)
        self.pixels = PixelTable.of_views(views, [self._training_pixels(view) for view in views], device)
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
        return [ParameterGroup(part.parameters(), rate) for part, rate in parts if part is not None]

    def batch(self, step: int, progress: float, generator: torch.Generator) -> Batch:
        pixels = self.pixels.batch(self.recipe.rays, step, self.seed)
        rays = self.rig.rays(pixels.view, pixels.position)
        shading = self.model.shade(rays, self.recipe.stages.at(progress), generator)
        hardness = ramp(progress, self.recipe.hardening.start, self.recipe.hardening.end) ** 2
        return Batch(self.model, pixels, rays, shading, shading.samples.weights.sum(1), hardness, generator)

    def _refresh_occupancy(self, step: int, progress: float) -> None:
        if step % self.recipe.steps_per_refresh == 0:
            self.model.refresh_occupancy()

    def _training_pixels(self, view: View) -> Bool[np.ndarray, "height width"]:
        if view.mask is not None:
            # Farther out than this, a ray meets no cell that may hold anything.
            return (
                view.outline_distance
                < 2 * HULL_MARGIN * self.model.occupancy.layout.cell / self.model.scene.pixel_size
            )
        image = view.off if self.model.pattern is None else view.on - view.off
        return _facing_box(view, self.model.scene.bounds) & _worth_a_ray(image)


def _facing_box(view: View, bounds: Bounds) -> Bool[np.ndarray, "height width"]:
    pixels = torch.tensor(view.camera.intrinsics.pixel_grid(), dtype=torch.float32).flatten(0, 1)
    rays = Rig([view.camera], [view.projector], bounds).rays(
        torch.zeros(len(pixels), dtype=torch.long), pixels
    )
    near, far = span_in_box(rays, bounds)
    return (near < far).numpy().reshape(view.off.shape)


def _worth_a_ray(image: Float[np.ndarray, "height width"]) -> Bool[np.ndarray, "height width"]:
    """All pixels in and near the brighter parts, where the object mostly is, and a quarter of the rest."""
    reach = len(image) // 50 + 1
    chosen = maximum_filter(uniform_filter(image, reach) > image.mean(), reach)
    chosen[::2, ::2] = True
    return chosen
