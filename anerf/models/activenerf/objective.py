"""The fast density model's batches and schedule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy.ndimage import minimum_filter
from torch import nn

from anerf.capture.outlines import outline_distance
from anerf.capture.types import View, imagers_of
from anerf.errors import require
from anerf.geometry.bounds import Bounds
from anerf.geometry.images import blurred
from anerf.geometry.rays import Rays, Rig, distance_to_plane, span_in_box
from anerf.geometry.vectors import worth_computing
from anerf.models.activenerf.losses import Batch
from anerf.models.activenerf.model import ActiveNerfModel, SlidingPattern
from anerf.models.paper.volume import Stages
from anerf.runs.settings import require_all
from anerf.training.objective import Loss, ParameterGroup, SumOfLosses
from anerf.training.pixels import PixelTable, Step, by_flanks
from anerf.training.schedules import Decay, ramp

HULL_MARGIN = 1.5  # Occupancy cells outside the visual hull, or the rough solid, that may hold density.
# Pixels inside the rough solid's outline that may show what is behind it, as under an overhang.
_OPEN_BAND = 10.0
_DARKEST = 0.1  # Of the mean of on − off: the least level of a neighbourhood.
_RIM = 1.5  # Pixels either side of that outline that are likely to show either.


@dataclass(frozen=True)
class Rates:
    encoding: float
    features: float
    networks: float
    pattern: float
    shift: float
    stray_light: float
    backdrop: float


@dataclass(frozen=True)
class LossWeights:
    ambient: float
    mask: float
    outline: float
    haze: float
    distortion: float
    smoothness: float


@dataclass(frozen=True)
class Span:
    """In shares of the run."""

    start: float
    end: float

    def passed(self, progress: float) -> float:
        return ramp(progress, self.start, self.end)


@dataclass(frozen=True)
class Intricate:
    """Factors for an object that is covered in fine detail. A smooth one has 1 for each."""

    resolution: float
    features: float
    samples: float
    rays: float
    effort: float
    ambient: float
    priors: float
    settling: float

    def __post_init__(self) -> None:
        require_all(
            self, lambda factor: 0 < factor <= 16, "model.intricate.{} must be above 0, and at most 16"
        )


@dataclass(frozen=True)
class Recipe:
    rays: int
    stages: Stages
    hardening: Span
    settling: Span
    rays_at_flanks: float
    rates: Rates
    decay: Decay
    weights: LossWeights
    stray_light_starts: float
    small_error: float
    large_error: float
    level_blur: float
    steps_per_refresh: int
    intricate: Intricate

    def __post_init__(self) -> None:
        require(64 <= self.rays <= 1 << 22, f"model.rays must be from 64 to {1 << 22}")
        for name, span in (("hardening", self.hardening), ("settling", self.settling)):
            require(0 <= span.start < span.end, f"model.{name}.start must be from 0 to under its end")
        require(0 <= self.rays_at_flanks < 1, "model.rays_at_flanks must be from 0 to under 1")
        require(self.large_error > 0, "model.large_error must be above 0")
        require(self.level_blur >= 0, "model.level_blur must be 0 or more")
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
        self.rig = Rig(scene.imagers, [view.projector for view in imagers], scene.bounds, scene.sources).to(
            device
        )
        outlined, chosen = zip(*map(self._training_pixels, imagers), strict=True)
        self.pixels = PixelTable.of_views(outlined, chosen, device)
        self.hooks = [recipe.stages.hook(model), self._refresh_occupancy, self._settle]
        self.replays = not getattr(model.field.encoding, "_tinycudann", None)  # It has its own allocator.
        self.nearby = torch.ones(len(self.pixels), device=device)
        if recipe.level_blur and model.pattern is not None:
            levels = np.concatenate(list(map(self._nearby_level, imagers, chosen)))
            self.nearby.copy_(torch.from_numpy(levels))
        if recipe.rays_at_flanks and model.pattern is not None:
            self.pixels.favour(by_flanks(imagers, chosen, recipe.rays_at_flanks)[0])

    def effort(self, progress: float) -> float:
        return max(self.model.scene.by_intricacy(self.recipe.intricate.effort), 1)

    def parameter_groups(self) -> list[ParameterGroup]:
        model, rates, decayed = self.model, self.recipe.rates, self.recipe.decay.rate
        pattern, networks = model.pattern, decayed(rates.networks)
        parts: list[tuple[nn.Module | nn.Parameter | None, Callable[[float], float]]] = [
            (model.field.encoding, decayed(rates.encoding)),
            (model.field.mlp, networks),
            (model.radiance, networks),
            (model.brdf, networks),
            (None if pattern is None else pattern.texels, decayed(rates.pattern)),
            (model.stray_light, decayed(rates.stray_light, self.recipe.stray_light_starts)),
            (model.backdrop, decayed(rates.backdrop)),
            (model.log_right_gain, networks),
            (model.features, decayed(rates.features)),
            (None if pattern is None else pattern.shift, decayed(rates.shift, self.recipe.settling.start)),
        ]
        for further in model.further_patterns.children():
            assert isinstance(further, SlidingPattern)
            parts += [
                (further.texels, decayed(rates.pattern)),
                (further.shift, decayed(rates.shift, self.recipe.settling.start)),
            ]
        return [
            ParameterGroup(part.parameters() if isinstance(part, nn.Module) else [part], rate)
            for part, rate in parts
            if part is not None
        ]

    def batch(self, step: Step, progress: float, generator: torch.Generator) -> Batch:
        pixels = self.pixels.batch(self.recipe.rays, step, self.seed)
        rays = self.rig.rays(pixels.view, pixels.position)
        model, stage = self.model, self.recipe.stages.at(progress)
        shading = model.shade(rays, stage, generator)
        off, active, opacity = shading.off, shading.active, shading.samples.weights.sum(1)
        if model.scene.table is not None:
            is_open = pixels.coverage.isnan()
            open_ = worth_computing(is_open)
            table = model.shade_table(rays[open_], ((1 - opacity) * is_open).index_select(0, open_), stage)
            off, active = off.index_add(0, open_, table.off), active.index_add(0, open_, table.active)
        gains = model.gains(pixels.view)
        shading = replace(shading, off=gains * off, active=gains * active)
        hardness = self.recipe.hardening.passed(progress) ** 2
        return Batch(
            model, pixels, rays, shading, opacity, hardness, generator, self.nearby[pixels.row] / gains
        )

    def _settle(self, step: int, progress: float) -> None:
        self.model.settled = self.recipe.settling.passed(progress)

    def _nearby_level(self, view: View, chosen: Bool[np.ndarray, "height width"]) -> Float[np.ndarray, "n"]:
        scene, blur = self.model.scene, self.recipe.level_blur
        shown = chosen.astype(np.float32) if view.mask is None else view.mask
        lit = (view.on - view.room_light).clip(0) / scene.active_level
        level = blurred(lit * shown, blur) / (blurred(shown, blur) + 1e-3)
        return ((level + _DARKEST) / (1 + _DARKEST))[chosen if view.valid is None else chosen & view.valid]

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
