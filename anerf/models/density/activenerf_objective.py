"""The fast density model's batches and schedule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Bool
from scipy.ndimage import minimum_filter

from anerf.capture.outlines import outline_distance
from anerf.capture.types import View, imagers_of
from anerf.errors import require
from anerf.geometry.bounds import Bounds
from anerf.geometry.rays import Rays, Rig, distance_to_plane, span_in_box
from anerf.models.density.activenerf import ActiveNerfModel
from anerf.models.density.activenerf_losses import Batch
from anerf.models.density.staging import Stages
from anerf.runs.settings import require_all
from anerf.training.objective import Loss, ParameterGroup, SumOfLosses
from anerf.training.pixels import PixelTable
from anerf.training.schedules import Decay, ramp

HULL_MARGIN = 1.5  # Occupancy cells outside the visual hull, or the rough solid, that may hold density.
# Pixels inside the rough solid's outline that may show what is behind it, as under an overhang.
_OPEN_BAND = 10.0
_RIM = 1.5  # Pixels either side of that outline that are likely to show either.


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
        imagers = imagers_of(views)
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
        model, stage = self.model, self.recipe.stages.at(progress)
        shading = model.shade(rays, stage, generator)
        off, active, opacity = shading.off, shading.active, shading.samples.weights.sum(1)
        if model.scene.table is not None:
            open_ = pixels.coverage.isnan().nonzero()[:, 0]
            table = model.shade_table(rays[open_], 1 - opacity[open_], stage)
            off, active = off.index_add(0, open_, table.off), active.index_add(0, open_, table.active)
        gains = model.gains(pixels.view)
        shading = replace(shading, off=gains * off, active=gains * active)
        hardness = ramp(progress, self.recipe.hardening.start, self.recipe.hardening.end) ** 2
        return Batch(model, pixels, rays, shading, opacity, hardness, generator)

    def _refresh_occupancy(self, step: int, progress: float) -> None:
        if step % self.recipe.steps_per_refresh == 0:
            self.model.refresh_occupancy()

    def _training_pixels(self, view: View) -> tuple[View, Bool[np.ndarray, "height width"]]:
        """The view, with the opacity that is asked of each pixel as its mask, and which pixels count."""
        scene = self.model.scene
        # Farther out than this, a ray meets no cell that may hold anything.
        reach = 2 * HULL_MARGIN * self.model.occupancy.layout.cell / scene.pixel_size
        if view.mask is not None:
            return view, view.outline_distance < reach
        if scene.solid is None:  # As in a run of anerf 0.1.0.
            everywhere = np.ones(view.off.shape, bool)
            near, far = span_in_box(_rays(view, everywhere, scene.bounds), scene.bounds)
            return view, (near < far).numpy().reshape(view.off.shape)
        coverage = scene.silhouette(view)
        distance = outline_distance(coverage)
        chosen = distance < reach + _RIM
        is_open = chosen & (distance > -_OPEN_BAND)  # There the images decide if the object is in the way.
        if scene.table is not None:
            # Beyond the box the table is unknown, so there the solid decides, though not about its own rim.
            rays = _rays(view, is_open, scene.bounds)
            _, far = span_in_box(rays, scene.bounds)
            is_open[is_open.nonzero()] = (distance_to_plane(rays, scene.table) < far).numpy()
            is_middle = distance == minimum_filter(distance, 3).clip(max=0)  # A thin part is all rim.
            chosen &= is_open | is_middle | (np.abs(distance) > _RIM)
        return replace(view, mask=np.where(is_open, np.nan, coverage)), chosen


def _rays(view: View, chosen: Bool[np.ndarray, "height width"], bounds: Bounds) -> Rays:
    pixels = torch.tensor(np.argwhere(chosen)[:, ::-1].copy(), dtype=torch.float32)
    return Rig([view.camera], [view.projector], bounds).rays(
        torch.zeros(len(pixels), dtype=torch.long), pixels
    )
