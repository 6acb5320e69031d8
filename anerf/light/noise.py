"""How far a captured pixel usually is from its prediction."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

_FIRST = 0.1


class NoiseLevel(nn.Module):
    """A floor, as from the sensor, and a share of the projector's light, as from speckle."""

    def __init__(self) -> None:
        super().__init__()
        self.log_parts = nn.Parameter(torch.zeros(2))

    def forward(self, active: Float[Tensor, "n"] | float) -> Float[Tensor, "n"]:
        """Both relative to the mean of on − off."""
        floor, share = _FIRST * self.log_parts.exp()
        return floor + share * active
