"""The light that leaves a surface while the projector is off."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from anerf.fields.mlp import small_mlp

# A weak view direction allows highlights, but makes it hard to explain a wrong shape away.
_VIEW_STRENGTH = 0.2


class AmbientRadiance(nn.Module):
    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.mlp = small_mlp(features + 6, width, 1)

    def forward(
        self,
        features: Float[Tensor, "n features"],
        normals: Float[Tensor, "n 3"],
        directions: Float[Tensor, "n 3"],
    ) -> Float[Tensor, "n"]:
        """Radiance relative to the capture's mean."""
        return self.mlp(torch.cat([features, normals, _VIEW_STRENGTH * directions], 1))[:, 0].exp()
