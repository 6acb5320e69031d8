"""The formulas that several models' losses share. Each gives one value a ray."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from anerf.geometry.vectors import dot
from anerf.kernels.fusing import fused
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
    return _error(
        pixels.off if scene.has_off else off, active, pixels.on, pixels.saturated, scene.active_level
    )


@fused
def _error(off: PerRay, active: PerRay, on: PerRay, saturated: Bool[Tensor, "n"], level: float) -> PerRay:
    error = (active + off - on) / level
    return error * ~(saturated & (error > 0))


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
