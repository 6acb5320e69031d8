"""The light that leaves a surface while the projector is off."""

from jaxtyping import Float
from torch import Tensor, nn

from anerf.fields.mlp import Network, SmallMlp, fusable
from anerf.geometry.vectors import side_by_side
from anerf.kernels.fusing import fused

# A weak view direction allows highlights, but makes it hard to explain a wrong shape away.
VIEW_STRENGTH = 0.2


class AmbientRadiance(nn.Module):
    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.mlp = SmallMlp(features + 6, width, 1)

    def forward(
        self,
        features: Float[Tensor, "n features"],
        normals: Float[Tensor, "n 3"],
        directions: Float[Tensor, "n 3"],
    ) -> Float[Tensor, "n"]:
        """Radiance relative to the capture's mean."""
        return _radiance(features, normals, directions, network=fusable(self.mlp))


@fused
def _radiance(features: Tensor, normals: Tensor, directions: Tensor, *, network: Network) -> Tensor:
    return network(side_by_side([features, normals, VIEW_STRENGTH * directions]))[:, 0].exp()
