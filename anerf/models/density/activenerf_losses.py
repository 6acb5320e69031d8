"""The fast density model's losses. `ActiveNerfConfig.losses` gives each its weight."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from anerf.geometry.rays import Rays
from anerf.geometry.vectors import unit
from anerf.models.density.activenerf import ActiveNerfModel
from anerf.models.density.compositing import expected_distance
from anerf.models.density.volume import Shading
from anerf.training import losses
from anerf.training.objective import Scalar
from anerf.training.pixels import Pixels

_FIRST_MASK_STRENGTH = 0.05
_RAYS_PER_NORMAL = 8
_SMOOTHED_PIXELS = 3.0


@dataclass(frozen=True)
class Batch:
    model: ActiveNerfModel
    pixels: Pixels
    rays: Rays
    shading: Shading
    opacity: Float[Tensor, "n"]
    # Rises from 0 to 1. A fog that hardens too soon stays on the nearest dot, and leaves a lid on a dent.
    hardness: float
    generator: torch.Generator

    @property
    def explained(self) -> Bool[Tensor, "n"]:
        """With a mask the model holds the object alone, and so cannot explain a pixel that shows more."""
        return self.pixels.coverage.isnan() | (self.pixels.coverage == 1)


def ambient(batch: Batch, small_error: float) -> Scalar:
    error = (batch.shading.off - batch.pixels.off) / batch.model.scene.ambient_level
    return (losses.charbonnier(error, small_error) * batch.explained).mean()


def active(batch: Batch, small_error: float) -> Scalar:
    model, pixels, shading = batch.model, batch.pixels, batch.shading
    assert model.stray_light is not None
    stray = model.stray_light(pixels.view, pixels.position) * batch.opacity.detach()
    error = losses.active_error(
        shading.off, shading.active + model.scene.active_level * stray, pixels, model.scene
    )
    return (losses.charbonnier(error, small_error) * batch.explained).mean()


def mask(batch: Batch) -> Scalar:
    """Opacity is the mask's coverage, or the rough solid's."""
    coverage = batch.pixels.coverage
    strength = _FIRST_MASK_STRENGTH + (1 - _FIRST_MASK_STRENGTH) * batch.hardness
    return strength * ((batch.opacity - coverage.nan_to_num()).square() * ~coverage.isnan()).mean()


def haze(batch: Batch) -> Scalar:
    """Where neither says, a ray is clear or opaque."""
    return batch.hardness * (batch.opacity * (1 - batch.opacity) * batch.pixels.coverage.isnan()).mean()


def distortion(batch: Batch) -> Scalar:
    """Divided by opacity², or fading away would lower it. The logarithm spares rays that graze an edge."""
    samples = batch.shading.samples
    spread = losses.distortion(samples.weights, samples.distances, samples.lengths)
    pixels = spread / (batch.opacity.square() + 1e-3) / batch.model.scene.pixel_size
    return batch.hardness * (pixels.log1p() * batch.opacity.detach()).mean()


def smoothness(batch: Batch) -> Scalar:
    """The normal where a ray ends agrees with that at a jittered sample."""
    few, pixel_size = slice(None, None, _RAYS_PER_NORMAL), batch.model.scene.pixel_size
    points = batch.rays.points_at(expected_distance(batch.shading.samples).detach())[few]
    jitter = torch.randn(points.shape, generator=batch.generator, device=points.device)
    pairs = torch.cat([points, points + _SMOOTHED_PIXELS * pixel_size * jitter])
    normals = unit(batch.model.slopes(pairs, pixel_size)).chunk(2)
    return batch.hardness * (losses.bend(*normals) * batch.opacity.detach()[few]).mean()
