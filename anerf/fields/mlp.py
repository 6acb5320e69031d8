"""The small networks that turn features into light."""

import torch
from jaxtyping import Float
from torch import Tensor, nn


class SmallMlp(nn.Module):
    """Two hidden layers. It starts out returning zero, so that its user chooses the first prediction."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(inputs, width), nn.Linear(width, width)
        self.last = nn.Linear(width, outputs)
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)

    def forward(self, inputs: Float[Tensor, "n inputs"]) -> Float[Tensor, "n outputs"]:
        # With the batch along memory, matrices this narrow multiply half as fast again on a CPU.
        hidden = inputs.T
        for layer in (self.first, self.second):
            hidden = torch.addmm(layer.bias[:, None], layer.weight, hidden).relu_()
        return torch.addmm(self.last.bias[:, None], self.last.weight, hidden).T
