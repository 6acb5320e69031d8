"""The small networks that turn features into light."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor, nn

from anerf.kernels.fusing import fused

Network = Callable[[Float[Tensor, "n inputs"]], Float[Tensor, "n outputs"]]


@dataclass(frozen=True)
class Layers:
    weights_and_biases: Sequence[tuple[Float[Tensor, "outputs inputs"], Float[Tensor, "outputs"]]]

    def __call__(self, inputs: Float[Tensor, "n inputs"]) -> Float[Tensor, "n outputs"]:
        # With the batch along memory, matrices this narrow multiply half as fast again on a CPU.
        values = inputs.T
        for depth, (weight, bias) in enumerate(self.weights_and_biases):
            values = torch.addmm(bias[:, None], weight, values.relu() if depth else values)
        return values.T


class SmallMlp(nn.Module):
    """Two hidden layers. It starts out returning zero, so that its user chooses the first prediction."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(inputs, width), nn.Linear(width, width)
        self.last = nn.Linear(width, outputs)
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)

    def layers(self) -> Layers:
        return Layers([(layer.weight, layer.bias) for layer in (self.first, self.second, self.last)])

    def forward(self, inputs: Float[Tensor, "n inputs"]) -> Float[Tensor, "n outputs"]:
        return _through(inputs, network=self.layers())


def fusable(network: nn.Module) -> Network:
    """As a fused function can take it. With a plugin's own network, that runs as plain torch."""
    return network.layers() if type(network) is SmallMlp else network


@fused
def _through(inputs: Float[Tensor, "n inputs"], *, network: Network) -> Float[Tensor, "n outputs"]:
    return network(inputs)
