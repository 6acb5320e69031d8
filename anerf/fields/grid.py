"""Where a grid's cells lie in the normalised frame."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float
from torch import Tensor

from anerf.geometry.bounds import Bounds
from anerf.geometry.vectors import constant


@dataclass(frozen=True)
class GridLayout:
    """Cubic cells, centred on the origin."""

    shape: tuple[int, ...]
    cell: float

    @classmethod
    def covering(cls, bounds: Bounds, resolution: float, multiple_of: int = 1) -> Self:
        """About `resolution`³ cells over `bounds`, whatever its proportions."""
        size = 2 * bounds.normalised_half_size
        cell = float(np.prod(size) ** (1 / 3) / resolution)
        # A spline is not defined in the outermost cells.
        shape = np.ceil((size / cell + 2) / multiple_of).astype(int).clip(min=3) * multiple_of
        return cls(tuple(shape.tolist()), cell)

    def to_cells(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3"]:
        return (points / self.cell).add_(constant([(size - 1) / 2 for size in self.shape], points))

    def world_bounds(self, frame: Bounds) -> Bounds:
        return Bounds(frame.centre, np.array(self.shape) * self.cell / 2 * frame.scale)
