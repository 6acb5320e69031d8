"""A signed distance field: the sum of a pyramid of spline grids."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from anerf.fields.grid import GridLayout
from anerf.kernels import Backend
from anerf.kernels.spline import sample_spline
from anerf.kernels.subdivide import subdivide_and_add
from anerf.kernels.trace import SHORTEST_STEP, first_graze, is_blocked, trace

SHADOW_LIFT = 0.1  # Cells above the surface at which a shadow ray starts.


@dataclass(frozen=True)
class DistanceField:
    """One spline grid, queried in the normalised frame. Negative inside."""

    grid: Float[Tensor, "x y z"]  # In cells.
    layout: GridLayout
    backend: Backend

    def __call__(self, points: Float[Tensor, "n 3"]) -> tuple[Float[Tensor, "n"], Float[Tensor, "n 3"]]:
        """Distances and their spatial gradients. Differentiable in the grid, not in the points."""
        distances, gradients = sample_spline(self.grid, self.layout.to_cells(points), self.backend)
        return distances * self.layout.cell, gradients

    @torch.no_grad()
    def trace(
        self,
        origins: Float[Tensor, "n 3"],
        directions: Float[Tensor, "n 3"],
        level: float = 0.0,
        shortest_step: float = SHORTEST_STEP,
    ) -> tuple[Float[Tensor, "n"], Bool[Tensor, "n"]]:
        """The distance to the first hit, or else to the closest approach, and which of the two it is.

        `shortest_step` is in cells.
        """
        cell = self.layout.cell
        distances, hits = trace(
            self.grid, self.layout.to_cells(origins), directions, level / cell, self.backend, shortest_step
        )
        return distances * cell, hits

    def first_graze(
        self, origins: Float[Tensor, "n 3"], directions: Float[Tensor, "n 3"], reach: float
    ) -> Float[Tensor, "n"]:
        """The distance to where each ray first skims the surface, within `reach` of it; 0 if it does not."""
        cell = self.layout.cell
        return cell * first_graze(
            self.grid, self.layout.to_cells(origins), directions, reach / cell, self.backend
        )

    def is_hidden(
        self,
        points: Float[Tensor, "n 3"],
        normals: Float[Tensor, "n 3"],
        towards: Float[Tensor, "n 3"],
        asked: Bool[Tensor, "n"],
    ) -> Bool[Tensor, "n"]:
        """Whether a ray from each asked surface point, in the unit direction `towards`, is blocked."""
        return is_blocked(
            self.grid, self.layout.to_cells(points) + SHADOW_LIFT * normals, towards, asked, self.backend
        )


class DistancePyramid(nn.Module):
    """Coarse levels move whole regions at once, fine ones add detail. Each has half the cell of the last."""

    def __init__(self, layout: GridLayout, levels: int, backend: Backend) -> None:
        super().__init__()
        self.layout, self.backend = layout, backend
        shapes = [[size >> level for size in layout.shape] for level in reversed(range(levels))]
        self.inflation = nn.Parameter(torch.zeros(()))  # Moves the whole surface outwards.
        self.levels = nn.ParameterList(torch.zeros(shape) for shape in shapes)

    @torch.no_grad()
    def reset(self, distances: Float[Tensor, "x y z"]) -> None:
        """Starts again from these distances at the finest cells, in normalised units."""
        for parameter in self.parameters():
            parameter.zero_()
        self.levels[-1].copy_(distances / self.layout.cell)

    def forward(self) -> DistanceField:
        """Collapses the pyramid, differentiably."""
        grid, *details = self.levels
        grid = grid - self.inflation / self.layout.cell
        for detail in details:
            grid = subdivide_and_add(grid, detail, self.backend)
        return DistanceField(grid, self.layout, self.backend)
