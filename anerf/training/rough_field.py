"""A small radiance field over the whole room: enough to tell where the object is."""

import math

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import interpolate, softplus

from anerf.kernels import Backend
from anerf.kernels.features import sample_features

EXTENT = 1.5  # The grid's half side. The cube of half side 1 keeps its shape, and the rest is squeezed.
_FIRST_DENSITY = 0.1


def contract(points: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 3"]:
    reach = points.abs().amax(-1, keepdim=True).clamp(min=1)
    return points / reach * (EXTENT - (EXTENT - 1) / reach)


class RoughField(nn.Module):
    """Density, ambient radiance, and albedo times normal, which is what a Lambertian flash image needs."""

    def __init__(self, resolution: int, backend: Backend) -> None:
        super().__init__()
        self.backend = backend
        self.raw_density = nn.Parameter(torch.zeros(resolution, resolution, resolution, 1))
        self.appearance = nn.Parameter(torch.zeros(resolution, resolution, resolution, 4))

    @torch.no_grad()
    def refine(self, resolution: int) -> None:
        for name, grid in list(self.named_parameters()):
            finer = interpolate(
                grid.movedim(-1, 0)[None], [resolution] * 3, mode="trilinear", align_corners=True
            )
            setattr(self, name, nn.Parameter(finer[0].movedim(0, -1).contiguous()))

    def density(self, contracted: Float[Tensor, "n 3"]) -> Float[Tensor, "n"]:
        raw = self._read(self.raw_density, contracted)[:, 0]
        return 10 * softplus(raw + math.log(_FIRST_DENSITY / 10))

    def look(self, contracted: Float[Tensor, "n 3"], to_light: Float[Tensor, "n 3"]) -> Float[Tensor, "n 2"]:
        """Brightness under the room's light, and under the projector's at unit distance."""
        ambient, facing = self._read(self.appearance, contracted).split([1, 3], 1)
        return softplus(torch.cat([ambient, (facing * to_light).sum(1, keepdim=True)], 1) - 0.5, beta=3)

    def _read(self, grid: Tensor, contracted: Float[Tensor, "n 3"]) -> Tensor:
        half = (len(grid) - 1) / 2
        return sample_features(grid, contracted * (half / EXTENT) + half, self.backend)
