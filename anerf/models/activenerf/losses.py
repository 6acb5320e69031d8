"""The fast density model's losses. `ActiveNerfConfig.losses` gives each its weight."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from anerf.geometry.rays import Rays
from anerf.geometry.vectors import unit
from anerf.models.activenerf.model import ActiveNerfModel
from anerf.models.paper.compositing import expected_distance
from anerf.models.paper.volume import Shading
from anerf.training import losses
from anerf.training.objective import Scalar
from anerf.training.pixels import Pixels

_FIRST_MASK_STRENGTH = 0.05
_LEAST_INCIDENCE = 0.2  # A cosine. Edge-on, a hair's breadth of surface moves a ray's end far.
_OUTLINE_STEEPNESS = 2.0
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
    nearby: Float[
        Tensor, "n"
    ]  # The captured on − off, blurred until it has no dots, over its mean and its gain.

    @property
    def softness(self) -> float:
        """The share of the losses that harden a fog. On a surface their gradients would drown the dots'."""
        return (1 - self.model.settled) ** 3

    @property
    def explained(self) -> Bool[Tensor, "n"]:
        """With a mask the model holds the object alone, and so cannot explain a pixel that shows more."""
        return self.pixels.coverage.isnan() | (self.pixels.coverage == 1)


def _misfit(batch: Batch, error: losses.PerRay, small_error: float, large_error: float) -> losses.PerRay:
    """As the fog hardens, what the model cannot explain, such as a shadow or a highlight, loses its pull."""
    weight = batch.explained / (1 + batch.hardness * error.detach().abs() / large_error)
    return losses.charbonnier(error, small_error) * weight


def ambient(batch: Batch, small_error: float, large_error: float) -> Scalar:
    error = (batch.shading.off - batch.pixels.off) / batch.model.scene.ambient_level
    return _misfit(batch, error, small_error, large_error).mean()


def active(batch: Batch, small_error: float, large_error: float) -> Scalar:
    """A fog has no normals to explain highlights by, and would dig pits. So it borrows the image's level."""
    model, pixels, shading = batch.model, batch.pixels, batch.shading
    assert model.stray_light is not None
    stray = model.stray_light(pixels.view, pixels.position) * batch.opacity.detach()
    predicted = shading.active * batch.nearby ** (1 - model.settled) + model.scene.active_level * stray
    error = losses.active_error(shading.off, predicted, pixels, model.scene)
    error = error / batch.nearby.detach() ** (1 - model.settled / 2)
    faces_camera = shading.incidence is None or shading.incidence > _LEAST_INCIDENCE
    return (_misfit(batch, error, small_error, large_error) * faces_camera).mean()


def mask(batch: Batch) -> Scalar:
    """Opacity is the mask's coverage, or the rough solid's."""
    coverage = batch.pixels.coverage
    strength = batch.softness * (_FIRST_MASK_STRENGTH + (1 - _FIRST_MASK_STRENGTH) * batch.hardness)
    return strength * ((batch.opacity - coverage.nan_to_num()).square() * ~coverage.isnan()).mean()


def outline(batch: Batch) -> Scalar:
    """A ray through a mask's outline just touches the density at which other rays end.

    Opacity would sink the surface: a grazing ray goes far through the soft edge, and is opaque outside it.
    """
    coverage, samples = batch.pixels.coverage, batch.shading.samples
    assert samples.peak is not None
    counts = ~coverage.isnan() & (samples.lengths[:, 0] > 0)
    logits = _OUTLINE_STEEPNESS * samples.peak
    return batch.model.settled * binary_cross_entropy_with_logits(
        logits, coverage.nan_to_num(), counts.float()
    )


def haze(batch: Batch) -> Scalar:
    """Where neither says, a ray is clear or opaque."""
    return batch.hardness * (batch.opacity * (1 - batch.opacity) * batch.pixels.coverage.isnan()).mean()


def distortion(batch: Batch) -> Scalar:
    """Divided by opacity², or fading away would lower it. The logarithm spares rays that graze an edge."""
    samples = batch.shading.samples
    # An exponential section may be sharp within itself, so its length is no spread.
    spread = losses.distortion(samples.weights, samples.distances, 0)
    pixels = spread / (batch.opacity.square() + 1e-3) / batch.model.scene.pixel_size
    return batch.hardness * batch.softness * (pixels.log1p() * batch.opacity.detach()).mean()


def smoothness(batch: Batch) -> Scalar:
    """The normal where a ray ends agrees with that at a jittered sample."""
    few, pixel_size = slice(None, None, _RAYS_PER_NORMAL), batch.model.scene.pixel_size
    points = batch.rays.points_at(expected_distance(batch.shading.samples).detach())[few]
    jitter = torch.randn(points.shape, generator=batch.generator, device=points.device)
    pairs = torch.cat([points, points + _SMOOTHED_PIXELS * pixel_size * jitter])
    normals = unit(batch.model.slopes(pairs, pixel_size)).chunk(2)
    return batch.hardness * (losses.bend(*normals) * batch.opacity.detach()[few]).mean()
