"""Spreads a fixed number of samples over the part of each ray that is neither empty nor hidden.

Lengths are in cells, and cell (i, j, k) runs from (i, j, k) to (i + 1, j + 1, k + 1). A cell of `grid` holds
the least optical depth of a step through it, or `EMPTY`. Rays advance in steps of one cell, and each step
counts as the cell that holds its middle. Nothing is differentiable.
"""

from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from anerf.kernels import Backend
from anerf.kernels.launch import device_function, gather_kernel

EMPTY = -1.0

_OPAQUE = np.float32(6)  # The optical depth behind which nothing is sampled: 0.25% of the light is left.
_ZERO, _HALF = np.float32(0), np.float32(0.5)


def march(
    grid: Float[Tensor, "x y z"],
    origins: Float[Tensor, "n 3"],
    directions: Float[Tensor, "n 3"],
    near: Float[Tensor, "n"],
    far: Float[Tensor, "n"],
    offsets: Float[Tensor, "n"],
    samples: int,
    backend: Backend,
) -> tuple[Float[Tensor, "n samples"], Float[Tensor, "n"]]:
    """Distances along unit rays, and the length that each of a ray's samples stands for: 0 if all is empty.

    Sample i lies a share (i + offset) / samples of the way through the ray's occupied steps.
    """
    if backend == "torch":
        return march_torch(grid, origins, directions, near, far, offsets, samples)
    distances, spacings = origins.new_empty(len(origins), samples), origins.new_empty(len(origins))
    _march(
        len(origins),
        grid,
        origins.contiguous(),
        directions.contiguous(),
        near,
        far,
        offsets,
        distances,
        spacings,
    )
    return distances, spacings


def march_torch(
    grid: Float[Tensor, "x y z"],
    origins: Float[Tensor, "n 3"],
    directions: Float[Tensor, "n 3"],
    near: Float[Tensor, "n"],
    far: Float[Tensor, "n"],
    offsets: Float[Tensor, "n"],
    samples: int,
) -> tuple[Float[Tensor, "n samples"], Float[Tensor, "n"]]:
    middles = near[:, None] + torch.arange(int(np.linalg.norm(grid.shape)) + 1, device=grid.device) + 0.5
    middles = middles.where(middles < far[:, None], torch.inf)
    return spread_over_steps(grid, origins, directions, near, middles, offsets, samples)


def spread_over_steps(
    grid: Float[Tensor, "x y z"],
    origins: Float[Tensor, "n 3"],
    directions: Float[Tensor, "n 3"],
    near: Float[Tensor, "n"],
    middles: Float[Tensor, "n steps"],
    offsets: Float[Tensor, "n"],
    samples: int,
) -> tuple[Float[Tensor, "n samples"], Float[Tensor, "n"]]:
    """`march`, given the steps to consider. Rows are padded with infinity."""
    points = origins[:, None] + middles.nan_to_num(posinf=0)[..., None] * directions[:, None]
    cells = torch.minimum(points.long().clamp(min=0), torch.tensor(grid.shape, device=grid.device) - 1)
    depths = grid[cells.unbind(2)].where(middles.isfinite(), EMPTY)
    in_front = depths.clamp(min=0).cumsum(1).roll(1, 1)
    in_front[:, 0] = 0
    passed = ((depths >= 0) & (in_front < float(_OPAQUE))).cumsum(1)
    count = passed[:, -1:]
    places = (torch.arange(samples, device=grid.device) + offsets[:, None]) * (count / samples)
    ranks = torch.minimum(places.long(), count - 1)
    distances = middles.gather(1, torch.searchsorted(passed, ranks + 1)) - 0.5 + (places - ranks)
    return distances.where(count > 0, near[:, None]), count[:, 0] / samples


@device_function
def _depth_at(grid: np.ndarray, ray: tuple[Any, ...], t: Any) -> Any:
    i = max(min(int(ray[0] + t * ray[3]), grid.shape[0] - 1), 0)
    j = max(min(int(ray[1] + t * ray[4]), grid.shape[1] - 1), 0)
    k = max(min(int(ray[2] + t * ray[5]), grid.shape[2] - 1), 0)
    return grid[i, j, k]


@gather_kernel
def _march(
    n: int,
    grid: np.ndarray,
    origins: np.ndarray,
    directions: np.ndarray,
    near: np.ndarray,
    far: np.ndarray,
    offsets: np.ndarray,
    distances: np.ndarray,
    spacings: np.ndarray,
) -> None:
    ray = (origins[n, 0], origins[n, 1], origins[n, 2], directions[n, 0], directions[n, 1], directions[n, 2])
    start, samples = near[n] + _HALF, distances.shape[1]

    # Once along the ray to count the occupied steps, and once more to share them out.
    step = first = count = 0
    in_front = _ZERO
    while start + np.float32(step) < far[n] and in_front < _OPAQUE:
        depth = _depth_at(grid, ray, start + np.float32(step))
        if depth >= _ZERO:
            first = first if count else step
            count += 1
            in_front += depth
        step += 1
    spacing = np.float32(count) / np.float32(samples)
    spacings[n] = spacing

    end, step, rank = step, first, 0
    for sample in range(samples):
        place = (np.float32(sample) + offsets[n]) * spacing
        while rank < min(int(place), count - 1) and step < end:
            step += 1
            if _depth_at(grid, ray, start + np.float32(step)) >= _ZERO:
                rank += 1
        distances[n, sample] = near[n] + np.float32(step - rank) + place
