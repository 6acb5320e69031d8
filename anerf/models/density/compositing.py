"""Volume rendering along rays with equal numbers of samples, which nerfacc can do on any device."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from nerfacc import accumulate_along_rays, render_weight_from_density
from torch import Tensor

from anerf.rendering.model import DepthMode


@dataclass(frozen=True)
class Samples:
    """Lengths are in normalised units, and distances grow along each ray."""

    distances: Float[Tensor, "n samples"]
    lengths: Float[Tensor, "n samples"]  # Of the stretch that each sample stands for.
    densities: Float[Tensor, "n samples"]
    weights: Float[Tensor, "n samples"]  # The chance that the ray ends there.


def composite(
    distances: Float[Tensor, "n samples"],
    lengths: Float[Tensor, "n samples"],
    densities: Float[Tensor, "n samples"],
) -> Samples:
    # Only the intervals' lengths matter, and float32 would lose them in a difference of two distances.
    weights, _, _ = render_weight_from_density(torch.zeros_like(lengths), lengths, densities)
    return Samples(distances, lengths, densities, weights)


def accumulate(weights: Float[Tensor, "n samples"], values: Float[Tensor, "n samples"]) -> Float[Tensor, "n"]:
    return accumulate_along_rays(weights, values[..., None]).squeeze(1)


def expected_distance(samples: Samples) -> Float[Tensor, "n"]:
    """Where a ray ends on average, given that it ends."""
    return accumulate(samples.weights, samples.distances) / samples.weights.sum(1).clamp(min=1e-10)


def surface_distance(
    samples: Samples, mode: DepthMode, threshold: float
) -> tuple[Float[Tensor, "n"], Bool[Tensor, "n"]]:
    """One distance for each ray, and whether the mode found any. `threshold` is a density."""
    if mode == "expected":
        return expected_distance(samples), samples.weights.sum(1) > 1e-10
    if mode == "heaviest":
        found, index = (samples.lengths > 0).any(1), samples.weights.where(samples.lengths > 0, -1).argmax(1)
    else:
        found, index = ((samples.densities > threshold) & (samples.lengths > 0)).max(1)
    return samples.distances.gather(1, index[:, None])[:, 0], found
