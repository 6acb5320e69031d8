"""The small networks that turn features into light."""

from torch import nn


def small_mlp(inputs: int, width: int, outputs: int) -> nn.Sequential:
    """Two hidden layers. It starts out returning zero, so that its user chooses the first prediction."""
    last = nn.Linear(width, outputs)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(
        nn.Linear(inputs, width), nn.ReLU(True), nn.Linear(width, width), nn.ReLU(True), last
    )
