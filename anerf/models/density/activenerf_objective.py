"""The fast density model's losses and schedule."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy.ndimage import maximum_filter, uniform_filter
from torch import Tensor

from anerf.capture.types import View
from anerf.errors import require
from anerf.geometry.bounds import Bounds
from anerf.geometry.rays import Rays, Rig
from anerf.geometry.vectors import dot, unit
from anerf.models.density.activenerf import ActiveNerfModel
from anerf.models.density.compositing import Samples, distortion, expected_distance, span_in_box
from anerf.models.density.staging import Stages
from anerf.models.density.volume import Shading
from anerf.training.objective import ParameterGroup
from anerf.training.pixels import Pixels, PixelTable

HULL_MARGIN = 1.5  # Occupancy cells outside the visual hull that may still hold density.

_STEPS_PER_REFRESH = 32  # Of the occupancy grid.
_RATES_HOLD, _RATES_FALL = 0.4, 20  # Steady for this share of the steps, then falling by this factor.
_STRAY_LIGHT_JOINS = 0.2
_FIRST_MASK_STRENGTH = 0.05
_SMALL_ERROR = 0.1  # Of the image's mean level.
_RAYS_PER_NORMAL = 8
_SMOOTHED_PIXELS = 3.0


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
    weights: LossWeights

    def __post_init__(self) -> None:
        require(64 <= self.rays <= 1 << 22, f"model.rays must be from 64 to {1 << 22}")
        for group, values in (("rates", self.rates), ("weights", self.weights)):
            for name, value in asdict(values).items():
                require(value >= 0, f"model.{group}.{name} must be 0 or more")


class ActiveNerfObjective:
    def __init__(self, model: ActiveNerfModel, views: Sequence[View], recipe: Recipe, seed: int) -> None:
        self.model, self.recipe, self.seed = model, recipe, seed
        scene, device = model.scene, model.has_mask.device
        self.rig = Rig(scene.cameras, scene.projectors, scene.bounds).to(device)
        self.pixel_size = scene.pixel_size
        self.pixels = PixelTable.of_views(views, [self._training_pixels(view) for view in views], device)

    def parameter_groups(self) -> list[ParameterGroup]:
        model, rates = self.model, self.recipe.rates

        def schedule(rate: float, start: float = 0.0) -> Callable[[float], float]:
            return lambda p: rate * (p >= start) / _RATES_FALL ** _share(p, _RATES_HOLD, 1)

        parts = [
            (model.field.encoding, schedule(rates.encoding)),
            (model.field.mlp, schedule(rates.networks)),
            (model.radiance, schedule(rates.networks)),
            (model.brdf, schedule(rates.networks)),
            (model.pattern, schedule(rates.pattern)),
            (model.stray_light, schedule(rates.stray_light, _STRAY_LIGHT_JOINS)),
            (model.backdrop, schedule(rates.backdrop)),
        ]
        groups = [ParameterGroup(list(part.parameters()), rate) for part, rate in parts if part is not None]
        return [group for group in groups if group.parameters]

    def losses(self, step: int, progress: float, generator: torch.Generator) -> dict[str, Float[Tensor, ""]]:
        stage = self.recipe.stages.at(progress)
        self.model.brdf_joined.fill_(stage.brdf)
        if step % _STEPS_PER_REFRESH == 0:
            self.model.refresh_occupancy()
        pixels = self.pixels.batch(self.recipe.rays, step, self.seed)
        rays = self.rig.rays(pixels.view, pixels.position)
        shading = self.model.shade(rays, stage, generator)
        return self._image_losses(pixels, shading) | self._shape_losses(
            pixels, rays, shading.samples, progress, generator
        )

    def _image_losses(self, pixels: Pixels, shading: Shading) -> dict[str, Float[Tensor, ""]]:
        scene, stray_light = self.model.scene, self.model.stray_light
        # With a mask the model holds the object alone, and so cannot explain a pixel that shows more.
        explained = pixels.coverage.isnan() | (pixels.coverage == 1)
        ambient = (_robust((shading.off - pixels.off) / scene.ambient_level) * explained).mean()
        if stray_light is None:
            return {"ambient": ambient}
        stray = stray_light(pixels.view, pixels.position) * shading.samples.weights.detach().sum(1)
        error = (shading.active - (pixels.on - pixels.off)) / scene.active_level + stray
        error = torch.where(pixels.saturated, error.clamp(max=0), error)
        return {
            "ambient": self.recipe.weights.ambient * ambient,
            "active": (_robust(error) * explained).mean(),
        }

    def _shape_losses(
        self, pixels: Pixels, rays: Rays, samples: Samples, progress: float, generator: torch.Generator
    ) -> dict[str, Float[Tensor, ""]]:
        """These turn the fog into a surface, but only after the dots have found their depth in it.

        A surface that hardens sooner stays on whichever dot is nearest, and leaves a lid on a deep dent.
        """
        weights, hardening = self.recipe.weights, self.recipe.hardening
        strength = _share(progress, hardening.start, hardening.end) ** 2
        opacity, masked = samples.weights.sum(1), ~pixels.coverage.isnan()
        mask = ((opacity - pixels.coverage.nan_to_num()).square() * masked).mean()
        # Divided by opacity², or fading away would lower it. The logarithm spares rays that graze an edge.
        spread = (distortion(samples) / (opacity.square() + 1e-3) / self.pixel_size).log1p()
        few = slice(None, None, _RAYS_PER_NORMAL)
        bends = self._bends(rays.points_at(expected_distance(samples).detach())[few], generator)
        return {
            "mask": weights.mask * (_FIRST_MASK_STRENGTH + (1 - _FIRST_MASK_STRENGTH) * strength) * mask,
            "haze": weights.haze * strength * (opacity * (1 - opacity) * ~masked).mean(),
            "distortion": weights.distortion * strength * (spread * opacity.detach()).mean(),
            "smooth": weights.smoothness * strength * (bends * opacity.detach()[few]).mean(),
        }

    def _bends(self, points: Float[Tensor, "n 3"], generator: torch.Generator) -> Float[Tensor, "n"]:
        """How far the normal turns between each point and a random one nearby."""
        jitter = torch.randn(points.shape, generator=generator, device=points.device)
        pairs = torch.cat([points, points + _SMOOTHED_PIXELS * self.pixel_size * jitter])
        here, there = unit(self.model.slopes(pairs, self.pixel_size)).chunk(2)
        return (dot(here - there, here - there) + 1e-3).sqrt()

    def _training_pixels(self, view: View) -> Bool[np.ndarray, "height width"]:
        if view.mask is not None:
            # Farther out than this, a ray meets no cell that may hold anything.
            return (
                view.outline_distance < 2 * HULL_MARGIN * self.model.occupancy.layout.cell / self.pixel_size
            )
        image = view.off if self.model.pattern is None else view.on - view.off
        return _facing_box(view, self.model.scene.bounds) & _worth_a_ray(image)


def _share(progress: float, start: float, end: float) -> float:
    return min(max((progress - start) / (end - start), 0), 1)


def _robust(error: Float[Tensor, "n"]) -> Float[Tensor, "n"]:
    """Charbonnier's loss: highlights, shadows and moving things pull no harder than small errors do."""
    return (error.square() + _SMALL_ERROR**2).sqrt()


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
