"""Density and a few features of appearance, from an encoding and one hidden layer."""

import math

import torch
from jaxtyping import Float
from torch import Tensor, nn

from anerf.models.density.encodings import FrequencyEncoding, HashEncoding


class DensityField(nn.Module):
    """Density is per normalised unit: `densest` × the exponential of a logit, as in Instant NGP.

    `forward` levels it off at `densest`, for those who take it as constant over a length.
    """

    def __init__(
        self, encoding: HashEncoding | FrequencyEncoding, width: int, features: int, densest: float
    ) -> None:
        super().__init__()
        self.encoding, self.densest, self.features = encoding, densest, features
        self.mlp = nn.Sequential(
            nn.Linear(encoding.width, width), nn.ReLU(True), nn.Linear(width, 1 + features)
        )

    @torch.no_grad()
    def start_as_fog(self, density: float) -> None:
        hidden_bias, last_bias = self.mlp.get_parameter("0.bias"), self.mlp.get_parameter("2.bias")
        hidden_bias.zero_()
        last_bias.zero_()
        last_bias[0] = math.log(density / self.densest)

    def forward(self, points: Float[Tensor, "n 3"]) -> tuple[Float[Tensor, "n"], Float[Tensor, "n features"]]:
        logits, features = self.outputs(points)
        return self.densest * logits.sigmoid(), features

    def outputs(self, points: Float[Tensor, "n 3"]) -> tuple[Float[Tensor, "n"], Float[Tensor, "n features"]]:
        """The logit of density / densest, and the features."""
        logits, features = self.mlp(self.encoding(points)).split([1, self.features], 1)
        return logits.squeeze(1), features
