"""Whatever lies beyond the scene's box, as a coarse picture at infinity."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from anerf.kernels import Backend
from anerf.kernels.features import sample_features

_CELLS = 24  # About 5° each.


class Backdrop(nn.Module):
    """The same for every view, so that it cannot stand in for the object."""

    def __init__(self, backend: Backend) -> None:
        super().__init__()
        self.backend = backend
        # A cube of which only the inscribed sphere is read: it has no seams and no poles.
        self.log_values = nn.Parameter(torch.zeros(_CELLS, _CELLS, _CELLS, 2))

    def forward(self, directions: Float[Tensor, "n 3"]) -> Float[Tensor, "n 2"]:
        """Off, and on − off, each relative to the capture's mean."""
        cells = (directions + 1) * ((len(self.log_values) - 1) / 2)
        return sample_features(self.log_values, cells, self.backend).exp()
