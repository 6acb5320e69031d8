"""What the surface is made of at each place, as a few learned numbers."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from anerf.fields.grid import GridLayout
from anerf.kernels import Backend
from anerf.kernels.features import sample_features


class FeatureGrid(nn.Module):
    def __init__(self, layout: GridLayout, channels: int, backend: Backend) -> None:
        super().__init__()
        self.layout, self.backend = layout, backend
        self.values = nn.Parameter(torch.zeros(*layout.shape, channels))

    def forward(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n channels"]:
        """Differentiable in the points too."""
        return sample_features(self.values, self.layout.to_cells(points), self.backend)
