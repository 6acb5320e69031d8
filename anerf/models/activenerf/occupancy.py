"""A coarse copy of the density, which says where along a ray samples are worth taking."""

from collections.abc import Callable

import numpy as np
import torch
from jaxtyping import Bool, Float, Shaped
from nerfacc import OccGridEstimator
from torch import Tensor, nn

from anerf.fields.grid import GridLayout
from anerf.geometry.bounds import Bounds
from anerf.geometry.rays import Rays, span_in_box
from anerf.kernels import Backend
from anerf.kernels.march import EMPTY, march, spread_over_steps

_FAINT = 0.01  # A cell with less optical depth than this is empty.
_MOST_TRUSTED = 3.0  # No one cell stops a ray, as the surface may draw back before the next refresh.
_CHUNK = 1 << 14  # Small enough for the network's activations to stay in cache.


class OccupancyGrid(nn.Module):
    """Its state is the same whether our kernel walks through it or nerfacc's does."""

    allowed: Bool[Tensor, "x y z"]  # Cells near the visual hull, or the rough solid.
    depths: Float[Tensor, "x y z"]  # The least optical depth across each cell, or EMPTY.

    def __init__(self, bounds: Bounds, resolution: int, backend: Backend, use_nerfacc: bool) -> None:
        super().__init__()
        self.bounds, self.backend = bounds, backend
        self.layout = GridLayout.covering(bounds, resolution)
        self.register_buffer("allowed", torch.ones(self.layout.shape, dtype=torch.bool))
        self.register_buffer("depths", torch.zeros(self.layout.shape))
        self._nerfacc = _NerfaccSteps(self.layout.shape) if use_nerfacc else None

    @torch.no_grad()
    def refresh(self, density: Callable[[Float[Tensor, "n 3"]], Float[Tensor, "n"]]) -> None:
        """Reads the density at the corners of the allowed cells."""
        needed = _over_corners(nn.functional.pad(self.allowed, (1,) * 6), torch.logical_or)
        points = (needed.nonzero() - self.depths.new_tensor(self.layout.shape) / 2) * self.layout.cell
        corners = self.depths.new_zeros(needed.shape)
        corners[needed] = torch.cat([density(chunk) for chunk in points.split(_CHUNK)]) * self.layout.cell
        most = _over_corners(corners, torch.maximum)
        # While all is faint, the denser part stays occupied: an empty grid could never learn again.
        occupied = self.allowed & (most >= (0.5 * most[self.allowed].mean()).clamp(max=_FAINT))
        self.depths.copy_(
            _over_corners(corners, torch.minimum).clamp(max=_MOST_TRUSTED).where(occupied, EMPTY)
        )

    @torch.no_grad()
    def place(
        self, rays: Rays, samples: int, generator: torch.Generator | None
    ) -> tuple[Float[Tensor, "n samples"], Float[Tensor, "n samples"]]:
        """The distances of the samples, and the lengths that they stand for."""
        cell = self.layout.cell
        near, far = (distance / cell for distance in span_in_box(rays, self.bounds))
        origins, directions = self.layout.to_cells(rays.origins) + 0.5, rays.directions
        if generator is None:
            offsets = torch.full_like(near, 0.5)
        else:
            offsets = torch.rand(len(near), generator=generator, device=near.device)
        if self._nerfacc is None:
            placed = march(self.depths, origins, directions, near, far, offsets, samples, self.backend)
        else:
            middles = self._nerfacc(self.depths >= 0, origins, directions, near, far)
            placed = spread_over_steps(self.depths, origins, directions, near, middles, offsets, samples)
        distances, spacings = placed
        return distances * cell, (spacings * cell)[:, None].expand(-1, samples)


class _NerfaccSteps:
    """nerfacc's walk through our grid. Not a module, so that its buffers stay out of checkpoints."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._estimator = OccGridEstimator([0, 0, 0, *shape], list(shape))
        self._most_steps = int(np.linalg.norm(shape)) + 2

    def __call__(
        self,
        occupied: Bool[Tensor, "x y z"],
        origins: Float[Tensor, "n 3"],
        directions: Float[Tensor, "n 3"],
        near: Float[Tensor, "n"],
        far: Float[Tensor, "n"],
    ) -> Float[Tensor, "n steps"]:
        """The middles of each ray's occupied steps, padded with infinity."""
        self._estimator.to(occupied.device).binaries = occupied[None]
        ray, starts, ends = self._estimator.sampling(
            origins.contiguous(), directions.contiguous(), t_min=near, t_max=far, render_step_size=1.0
        )
        place_in_ray = torch.arange(len(ray), device=ray.device) - torch.searchsorted(ray, ray)
        middles = near.new_full((len(near), self._most_steps), torch.inf)
        middles[ray, place_in_ray] = (starts + ends) / 2
        return middles


def _over_corners(
    values: Shaped[Tensor, "x y z"], combine: Callable[[Tensor, Tensor], Tensor]
) -> Shaped[Tensor, "x-1 y-1 z-1"]:
    """Combines every 2×2×2 block."""
    values = combine(values[1:], values[:-1])
    values = combine(values[:, 1:], values[:, :-1])
    return combine(values[:, :, 1:], values[:, :, :-1])
