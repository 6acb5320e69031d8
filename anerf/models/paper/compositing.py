"""Volume rendering along rays with equal numbers of samples, which nerfacc can do on any device."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from nerfacc import accumulate_along_rays, render_weight_from_density
from torch import Tensor
from torch.nn.functional import pad, softplus

from anerf.rendering.model import DepthMode

_LOG_DEPTHS = -20.0, 4.0  # Of a section. Beyond them it is as good as clear, or opaque.


@dataclass(frozen=True)
class Samples:
    """Lengths are in normalised units, and distances grow along each ray."""

    distances: Float[Tensor, "n samples"]
    lengths: Float[Tensor, "n samples"]  # Of the stretch that each sample stands for.
    densities: Float[Tensor, "n samples"]
    weights: Float[Tensor, "n samples"]  # The chance that the ray ends there.
    peak: Float[Tensor, "n"] | None = None  # The largest logit of density that was read on the ray.


def composite(
    distances: Float[Tensor, "n samples"],
    lengths: Float[Tensor, "n samples"],
    densities: Float[Tensor, "n samples"],
) -> Samples:
    # Only the intervals' lengths matter, and float32 would lose them in a difference of two distances.
    weights, _, _ = render_weight_from_density(torch.zeros_like(lengths), lengths, densities)
    return Samples(distances, lengths, densities, weights)


def composite_between(
    distances: Float[Tensor, "n ends"], length: Float[Tensor, "n 1"], log_densities: Float[Tensor, "n ends"]
) -> tuple[Samples, Float[Tensor, "n ends"]]:
    """Exact where the density's logarithm is linear from one end to the next, however steeply.

    Each section's sample lies at the median of where rays end in it. So a surface lies between the ends, and
    moves smoothly with the field. Also gives the weights by which to sum what was read at the ends.
    """
    first, rise = log_densities[:, :-1] + length.clamp(min=1e-12).log(), log_densities.diff()
    change = rise.abs() + 1e-3
    log_change = change.log()
    depths = (first + rise.relu() + (-(-change).expm1()).log() - log_change).clamp(*_LOG_DEPTHS).exp()
    depths = depths * (length > 0)
    to_median = -(0.5 * (-depths).expm1()).log1p() + 1e-12
    reached = to_median.log() + log_change - first
    falling = -(-reached.clamp(_LOG_DEPTHS[0], -0.5).exp()).log1p()
    share = (softplus(reached).where(rise > 0, falling) / change).clamp(max=1)
    # Empty space may have been skipped between two ends, so a sample keeps to the denser.
    medians = share * length + distances[:, :-1].where(rise < 0, distances[:, 1:] - length)
    samples = composite(medians, length.expand_as(medians), depths / length.clamp(min=1e-12))
    later = samples.weights * share
    return samples, pad(samples.weights - later, (0, 1)) + pad(later, (1, 0))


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
