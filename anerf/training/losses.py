"""The formulas that several models' losses share. Each gives one value a ray."""

import torch
from jaxtyping import Float
from torch import Tensor

from anerf.geometry.vectors import dot
from anerf.rendering.scene import Scene
from anerf.training.pixels import Pixels

PerRay = Float[Tensor, "n"]


def charbonnier(error: PerRay, scale: float | PerRay) -> PerRay:
    """Squared under `scale` and linear beyond: highlights and shadows pull no harder than small errors do."""
    return (error * error + scale * scale).sqrt()


def active_error(off: PerRay, active: PerRay, pixels: Pixels, scene: Scene) -> PerRay:
    """Predicted minus captured on − off, over its mean. Without off images, the predicted `off` stands in.

    A saturated pixel says only "at least this bright".
    """
    error = (active + (pixels.off if scene.has_off else off) - pixels.on) / scene.active_level
    return error * ~(pixels.saturated & (error > 0))


def bend(normals: Float[Tensor, "n 3"], others: Float[Tensor, "n 3"]) -> PerRay:
    """About the angle between unit normals, in radians; squared under two degrees."""
    turn = normals - others
    return (dot(turn, turn) + 1e-3).sqrt()


def distortion(
    weights: Float[Tensor, "n samples"],
    distances: Float[Tensor, "n samples"],
    lengths: Float[Tensor, "n samples"] | float,
) -> PerRay:
    """Σᵢⱼ wᵢ wⱼ |tᵢ − tⱼ|, from mip-NeRF 360: least when a ray ends at one place. Linear in the samples."""
    distances = distances - distances[:, :1]
    between = 2 * (distances * weights.cumsum(1) - (weights * distances).cumsum(1))
    return torch.sum(weights * (between + weights * lengths / 3), 1)
