"""Sphere tracing through a spline grid of signed distances. In cells, and not differentiable."""

from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from anerf.kernels import Backend
from anerf.kernels.launch import device_function, gather_kernel
from anerf.kernels.source import single
from anerf.kernels.spline import HALF, ZERO, sample_spline_torch, spline_at

_SHORTEST_STEP = single(0.6)  # Nothing that the spline can hold is much thinner.
_CAUTION = single(0.9)  # A learned field is only roughly a distance.
_FAR = single(1.75)  # From this far, the nearest cell's value will do for the spline's.
_SHADOW_STEP = single(1.5)
_TINY, _HUGE = single(1e-9), single(1e9)
_HIT_REFINEMENTS, _MISS_REFINEMENTS = 2, 3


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
    _trace(len(origins), grid, origins.contiguous(), directions.contiguous(), float(level), distances, hits)
    return distances, hits


def is_blocked(
    grid: Float[Tensor, "x y z"],
    origins: Float[Tensor, "n 3"],
    directions: Float[Tensor, "n 3"],
    backend: Backend,
) -> Bool[Tensor, "n"]:
    """Whether each unit ray from the surface meets it again. Quicker than `trace`, and coarser."""
    grid, origins, directions = grid.detach(), origins.detach(), directions.detach()
    if backend == "torch":
        return trace_torch(grid, origins + _SHADOW_STEP * directions, directions, 0.0)[1]
    blocked = origins.new_empty(len(origins), dtype=torch.bool)
    _is_blocked(len(origins), grid, origins.contiguous(), directions.contiguous(), blocked)
    return blocked


def trace_torch(
    grid: Float[Tensor, "x y z"],
    origins: Float[Tensor, "n 3"],
    directions: Float[Tensor, "n 3"],
    level: float,
) -> tuple[Float[Tensor, "n"], Bool[Tensor, "n"]]:
    def field(t: Tensor, rays: Tensor | slice = slice(None)) -> Tensor:
        return sample_spline_torch(grid, origins[rays] + t[:, None] * directions[rays])[0]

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
        marching = marching[t[marching] <= t_exit[marching]]
    hits, value, before = value <= level, value - level, before - level

    for _ in range(_HIT_REFINEMENTS):  # False position, between the last two steps.
        guess = t_before + (t - t_before) * before / (before - value).clamp(min=_TINY)
        found = field(guess) - level
        t_before, before = torch.where(found > 0, guess, t_before), torch.where(found > 0, found, before)
        t, value = torch.where(found > 0, t, guess), torch.where(found > 0, value, found)
    t_hit = t_before + (t - t_before) * before / (before - value).clamp(min=_TINY)

    reach = (_CAUTION * least).clamp(_SHORTEST_STEP, _FAR)
    for _ in range(_MISS_REFINEMENTS):
        reach = reach / 2
        for guess in (t_least - reach, t_least + reach):
            found = field(guess)
            t_least, least = torch.where(found < least, guess, t_least), torch.minimum(found, least)
    return torch.where(hits, t_hit, t_least), hits


@device_function
def _span(origin: Any, direction: Any, size: int) -> tuple[Any, Any]:
    if abs(direction) < _TINY:
        direction = _TINY
    low, high = (HALF - origin) / direction, (np.float32(size - 1) - HALF - origin) / direction
    return min(low, high), max(low, high)


@device_function
def _ray_in_grid(
    n: int, grid: np.ndarray, origins: np.ndarray, directions: np.ndarray
) -> tuple[tuple[Any, ...], Any, Any]:
    """The ray as (origin, direction), and where it enters and leaves the spline's domain."""
    t, t_exit = ZERO, _HUGE
    for axis in range(3):
        enters, leaves = _span(origins[n, axis], directions[n, axis], grid.shape[axis])
        t, t_exit = max(t, enters), min(t_exit, leaves)
    x, y, z = origins[n, 0], origins[n, 1], origins[n, 2]
    return (x, y, z, directions[n, 0], directions[n, 1], directions[n, 2]), t, t_exit


@device_function
def _field(grid: np.ndarray, ray: tuple[Any, ...], t: Any) -> Any:
    return spline_at(grid, ray[0] + t * ray[3], ray[1] + t * ray[4], ray[2] + t * ray[5])[0]


@device_function
def _nearest_cell(grid: np.ndarray, ray: tuple[Any, ...], t: Any) -> Any:
    i = max(min(int(ray[0] + t * ray[3] + HALF), grid.shape[0] - 1), 0)
    j = max(min(int(ray[1] + t * ray[4] + HALF), grid.shape[1] - 1), 0)
    k = max(min(int(ray[2] + t * ray[5] + HALF), grid.shape[2] - 1), 0)
    return grid[i, j, k]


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
        value = _nearest_cell(grid, ray, t)
        value = value - HALF if value > _FAR else _field(grid, ray, t)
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
        value, before = value - level, before - level
        for _ in range(_HIT_REFINEMENTS):
            guess = t_before + (t - t_before) * before / max(before - value, _TINY)
            found = _field(grid, ray, guess) - level
            if found > ZERO:
                t_before, before = guess, found
            else:
                t, value = guess, found
        distances[n] = t_before + (t - t_before) * before / max(before - value, _TINY)
        return
    reach = max(_CAUTION * least, _SHORTEST_STEP)
    least = _field(grid, ray, t_least)
    for _ in range(_MISS_REFINEMENTS if least < 2 * _FAR else 0):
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
    ray, _, t_exit = _ray_in_grid(n, grid, origins, directions)
    t, value = _SHADOW_STEP, _HUGE
    for _ in range(grid.shape[0] + grid.shape[1] + grid.shape[2]):
        if not (t <= t_exit and value > ZERO):
            break
        value = _nearest_cell(grid, ray, t)
        if value < _SHORTEST_STEP:
            value = _field(grid, ray, t)
        t += max(value, _SHADOW_STEP)
    blocked[n] = value <= ZERO
