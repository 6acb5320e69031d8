"""The network that the authors use three times: coarse NeRF, fine NeRF and BRDF head."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor, nn

from anerf.errors import require


@dataclass(frozen=True)
class NerfShape:
    layers: int
    width: int
    skip_every: int
    position_frequencies: int
    direction_frequencies: int

    def __post_init__(self) -> None:
        require(self.layers >= 2, "model.network.layers must be 2 or more")
        require(self.width >= 2, "model.network.width must be 2 or more")
        require(self.skip_every >= 1, "model.network.skip_every must be 1 or more")
        require(
            0 <= self.position_frequencies <= 20, "model.network.position_frequencies must be from 0 to 20"
        )
        require(
            0 <= self.direction_frequencies <= 20, "model.network.direction_frequencies must be from 0 to 20"
        )


class FrequencyEncoding(nn.Module):
    """x, then the sines and cosines of x, 2x, 4x and so on."""

    def __init__(self, frequencies: int) -> None:
        super().__init__()
        self.frequencies = frequencies
        self.width = 3 + 6 * frequencies

    def forward(self, x: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch width"]:
        angles = (x[..., None, :] * 2.0 ** torch.arange(self.frequencies, device=x.device)[:, None]).flatten(
            -2
        )
        return torch.cat([x, angles.sin(), angles.cos()], -1)


class NerfNetwork(nn.Module):
    """A trunk that sees only position, then one half-width layer that also sees some directions."""

    def __init__(self, shape: NerfShape, directions: int) -> None:
        super().__init__()
        self.encode_position = FrequencyEncoding(shape.position_frequencies)
        self.encode_direction = FrequencyEncoding(shape.direction_frequencies)
        width, encoded = shape.width, self.encode_position.width
        self.skips = range(shape.skip_every, shape.layers - 1, shape.skip_every)
        self.first = nn.Linear(encoded, width)
        self.layers = nn.ModuleList(
            nn.Linear(width + encoded * (i in self.skips), width) for i in range(shape.layers - 1)
        )
        self.bottleneck = nn.Linear(width, width)
        self.directional = nn.Linear(width + directions * self.encode_direction.width, width // 2)
        self.last = nn.Linear(width // 2, 1)

    def trunk(self, points: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch width"]:
        encoded = self.encode_position(points.flatten(0, -2))
        hidden = self.first(encoded)  # No activation here, as in the authors' code.
        for i, layer in enumerate(self.layers):
            hidden = layer(torch.cat([hidden, encoded], 1) if i in self.skips else hidden).relu_()
        return hidden.unflatten(0, points.shape[:-1])

    def head(
        self, hidden: Float[Tensor, "n samples width"], *directions: Float[Tensor, "n 3"]
    ) -> Float[Tensor, "n samples"]:
        """A value from 0 to 1."""
        encoded = torch.cat([self.encode_direction(direction) for direction in directions], 1)
        inputs = [self.bottleneck(hidden).relu(), encoded[:, None].expand(-1, hidden.shape[1], -1)]
        return self.last(self.directional(torch.cat(inputs, 2)).relu())[..., 0].sigmoid()


class Nerf(NerfNetwork):
    """Its head gives radiance, and one more output of its trunk gives density."""

    def __init__(self, shape: NerfShape) -> None:
        super().__init__(shape, directions=1)
        self.raw_density = nn.Linear(shape.width, 1)
