"""A pattern that can move as a whole."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from anerf.geometry.camera import Intrinsics
from anerf.kernels import Backend
from anerf.light.pattern import SplinePattern


class SlidingPattern(SplinePattern):
    """A surface that is too fat all over fits a shifted pattern, and the two would hold each other there."""

    def __init__(self, window: Intrinsics, texels_per_pixel: float, backend: Backend) -> None:
        super().__init__(window, texels_per_pixel, False, backend)
        self.shift = nn.Parameter(torch.zeros(2))  # In texels.

    def read(self, positions: Float[Tensor, "n 2"]) -> Float[Tensor, "n"]:
        return super().read(positions + self.shift)
