"""The small networks that turn features into light."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn

from anerf.kernels.fusing import fused

Layers = Sequence[tuple[Float[Tensor, "outputs inputs"], Float[Tensor, "outputs"]]]


class SmallMlp(nn.Module):
    """Two hidden layers. It starts out returning zero, so that its user chooses the first prediction."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(inputs, width), nn.Linear(width, width)
        self.last = nn.Linear(width, outputs)
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)

    @property
    def layers(self) -> Layers:
        return [(layer.weight, layer.bias) for layer in (self.first, self.second, self.last)]

    def forward(self, inputs: Float[Tensor, "n inputs"]) -> Float[Tensor, "n outputs"]:
        return network(inputs, layers=self.layers)


@fused
def network(inputs: Float[Tensor, "n inputs"], *, layers: Layers) -> Float[Tensor, "n outputs"]:
    # With the batch along memory, matrices this narrow multiply half as fast again on a CPU.
    values = inputs.T
    for depth, (weight, bias) in enumerate(layers):
        values = torch.addmm(bias[:, None], weight, values.relu() if depth else values)
    return values.T
