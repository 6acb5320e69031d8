"""Sphere tracing through a grid of signed distances. In cells, and not differentiable.

It reads the grid trilinearly, which is quicker than the spline and within a small part of a cell of it.
One Newton step on the spline then finishes a hit.
"""

from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from anerf.kernels import Backend
from anerf.kernels.features import sample_features_torch
from anerf.kernels.launch import device_function, gather_kernel
from anerf.kernels.source import single
from anerf.kernels.spline import HALF, ZERO

_SHORTEST_STEP = single(0.6)  # Nothing that the spline can hold is much thinner.
_CAUTION = single(0.9)  # A learned field is only roughly a distance.
_FAR = single(2)  # From this far, the nearest cell's value will do.
_SHADOW_STEP = single(1.5)
_TINY, _HUGE = single(1e-9), single(1e9)
_HALVINGS = 3


def trace(
    grid: Float[Tensor, "x y z"],
    origins: Float[Tensor, "n 3"],
    directions: Float[Tensor, "n 3"],
    level: float,
    backend: Backend,
) -> tuple[Float[Tensor, "n"], Bool[Tensor, "n"]]:
    """How far each unit ray goes until the field falls to `level` (zero or less), and whether it does.

    For a ray that misses, the distance is to where the field is least.
    """
    grid, origins, directions = grid.detach(), origins.detach(), directions.detach()
    if backend == "torch":
        return trace_torch(grid, origins, directions, level)
    distances, hits = origins.new_empty(len(origins)), origins.new_empty(len(origins), dtype=torch.bool)
    _trace(len(origins), grid, _by_axis(origins), _by_axis(directions), float(level), distances, hits)
    return distances, hits


def is_blocked(
    grid: Float[Tensor, "x y z"],
    origins: Float[Tensor, "n 3"],
    directions: Float[Tensor, "n 3"],
    asked: Bool[Tensor, "n"],
    backend: Backend,
) -> Bool[Tensor, "n"]:
    """Whether each asked unit ray from the surface meets it again. Quicker than `trace`, and coarser."""
    grid, origins, directions = grid.detach(), origins.detach(), directions.detach()
    if backend == "torch":
        return asked & trace_torch(grid, origins + _SHADOW_STEP * directions, directions, 0.0)[1]
    blocked = asked.clone()
    _is_blocked(len(origins), grid, _by_axis(origins), _by_axis(directions), blocked)
    return blocked


def trace_torch(
    grid: Float[Tensor, "x y z"],
    origins: Float[Tensor, "n 3"],
    directions: Float[Tensor, "n 3"],
    level: float,
) -> tuple[Float[Tensor, "n"], Bool[Tensor, "n"]]:
    def field(t: Tensor, rays: Tensor | slice = slice(None)) -> Tensor:
        return sample_features_torch(grid[..., None], origins[rays] + t[:, None] * directions[rays])[:, 0]

    inverse = 1 / torch.where(directions.abs() < _TINY, _TINY, directions)
    to_faces = torch.stack([0.5 - origins, origins.new_tensor(grid.shape) - 1.5 - origins]) * inverse
    t, t_exit = to_faces.amin(0).amax(1).clamp(min=0), to_faces.amax(0).amin(1)

    t_before, t_least = t.clone(), t.clone()
    value, before, least = (torch.full_like(t, _HUGE) for _ in range(3))
    marching = (t <= t_exit).nonzero()[:, 0]
    while len(marching):
        value[marching] = field(t[marching], marching)
        marching = marching[value[marching] > level]
        closer = marching[value[marching] < least[marching]]
        least[closer], t_least[closer] = value[closer], t[closer]
        t_before[marching], before[marching] = t[marching], value[marching]
        t[marching] += (_CAUTION * value[marching]).clamp(min=_SHORTEST_STEP)
        marching = marching[(t_before[marching] < t[marching]) & (t[marching] <= t_exit[marching])]
    hits = value <= level
    t_hit = t_before + (t - t_before) * (before - level) / (before - value).clamp(min=_TINY)

    reach = (_CAUTION * least).clamp(_SHORTEST_STEP, 2 * _FAR)
    for _ in range(_HALVINGS):
        reach = reach / 2
        for guess in (t_least - reach, t_least + reach):
            found = field(guess)
            t_least, least = torch.where(found < least, guess, t_least), torch.minimum(found, least)
    return torch.where(hits, t_hit, t_least), hits


def _by_axis(vectors: Float[Tensor, "n 3"]) -> Float[Tensor, "3 n"]:
    return vectors.T.contiguous()


@device_function
def _ray_in_grid(
    n: int, grid: np.ndarray, origins: np.ndarray, directions: np.ndarray
) -> tuple[tuple[Any, ...], Any, Any]:
    """The ray as (origin, direction), and where it enters and leaves the spline's domain."""
    t, t_exit = ZERO, _HUGE
    for axis in range(3):
        origin, direction = origins[axis, n], directions[axis, n]
        inverse = np.float32(1) / (_TINY if abs(direction) < _TINY else direction)
        low, high = (HALF - origin) * inverse, (np.float32(grid.shape[axis] - 1) - HALF - origin) * inverse
        t, t_exit = max(t, min(low, high)), min(t_exit, max(low, high))
    x, y, z = origins[0, n], origins[1, n], origins[2, n]
    return (x, y, z, directions[0, n], directions[1, n], directions[2, n]), t, t_exit


@device_function
def _cell_below(position: Any, cells: Any) -> Any:
    """In range even for a NaN. Unsigned, which spares Numba the test for a negative index."""
    cell: Any = np.int32(position)
    return np.uint32(max(min(cell, cells - 1), 0))


@device_function
def _nearest_cell(grid: np.ndarray, ray: tuple[Any, ...], t: Any) -> Any:
    i = _cell_below(ray[0] + HALF + t * ray[3], grid.shape[0])
    j = _cell_below(ray[1] + HALF + t * ray[4], grid.shape[1])
    return grid[i, j, _cell_below(ray[2] + HALF + t * ray[5], grid.shape[2])]


@device_function
def _between(first: Any, second: Any, share: Any) -> Any:
    return first + share * (second - first)


@device_function
def _field(grid: np.ndarray, ray: tuple[Any, ...], t: Any) -> Any:
    x, y, z = ray[0] + t * ray[3], ray[1] + t * ray[4], ray[2] + t * ray[5]
    i, j = _cell_below(x, grid.shape[0] - 1), _cell_below(y, grid.shape[1] - 1)
    k = _cell_below(z, grid.shape[2] - 1)
    x, y, z = x - np.float32(i), y - np.float32(j), z - np.float32(k)
    a = _between(grid[i, j, k], grid[i, j, k + 1], z)
    b = _between(grid[i, j + 1, k], grid[i, j + 1, k + 1], z)
    c = _between(grid[i + 1, j, k], grid[i + 1, j, k + 1], z)
    d = _between(grid[i + 1, j + 1, k], grid[i + 1, j + 1, k + 1], z)
    return _between(_between(a, b, y), _between(c, d, y), x)


@gather_kernel
def _trace(
    n: int,
    grid: np.ndarray,
    origins: np.ndarray,
    directions: np.ndarray,
    level: Any,
    distances: np.ndarray,
    hits: np.ndarray,
) -> None:
    ray, t, t_exit = _ray_in_grid(n, grid, origins, directions)
    t_before = t_least = t
    value = before = least = _HUGE
    while t <= t_exit:
        value = _nearest_cell(grid, ray, t) - HALF if before > _FAR else ZERO
        if value < _FAR:
            value = _field(grid, ray, t)
        if not value > level:
            break
        if value < least:
            least, t_least = value, t
        t_before, before = t, value
        t += max(_CAUTION * value, _SHORTEST_STEP)
        if t == t_before:  # So far away that float32 cannot take the step.
            break

    hits[n] = value <= level
    if value <= level:
        distances[n] = _between(t_before, t, (before - level) / max(before - value, _TINY))
        return
    if least < _FAR + _FAR:
        reach, least = max(_CAUTION * least, _SHORTEST_STEP), _field(grid, ray, t_least)
        for _ in range(_HALVINGS):
            reach *= HALF
            for guess in (t_least - reach, t_least + reach):
                found = _field(grid, ray, guess)
                if found < least:
                    least, t_least = found, guess
    distances[n] = t_least


@gather_kernel
def _is_blocked(
    n: int, grid: np.ndarray, origins: np.ndarray, directions: np.ndarray, blocked: np.ndarray
) -> None:
    if not blocked[n]:
        return
    ray, _, t_exit = _ray_in_grid(n, grid, origins, directions)
    t, value = _SHADOW_STEP, _HUGE
    for _ in range(grid.shape[0] + grid.shape[1] + grid.shape[2]):
        if not (t <= t_exit and value > ZERO):
            break
        value = _field(grid, ray, t)
        t += max(value, _SHADOW_STEP)
    blocked[n] = value <= ZERO
