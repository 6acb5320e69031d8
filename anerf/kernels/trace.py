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
from anerf.kernels.spline import HALF, ZERO, Triple

SHORTEST_STEP = 0.6  # Nothing that the spline can hold is much thinner.
_CAUTION = single(0.9)  # A learned field is only roughly a distance.
_FAR = single(4)  # A ray that passes no nearer needs no exact closest approach.
_SHADOW_STEP, _GRAZE_STEP = single(1.5), single(SHORTEST_STEP)
_TINY, _HUGE = single(1e-9), single(1e9)
_HALVINGS = 3
_PACKET = 64
_NEXT, _EXIT, _T, _VALUE, _T_BEFORE, _BEFORE, _T_LEAST, _LEAST = range(8)  # The columns of a ray's state.


def trace(
    grid: Float[Tensor, "x y z"],
    origins: Float[Tensor, "n 3"],
    directions: Float[Tensor, "n 3"],
    level: float,
    backend: Backend,
    shortest_step: float = SHORTEST_STEP,
) -> tuple[Float[Tensor, "n"], Bool[Tensor, "n"]]:
    """How far each unit ray goes until the field falls to `level`, and whether it does.

    For a ray that misses, the distance is to where the field is least.
    """
    grid, origins, directions = grid.detach(), origins.detach(), directions.detach()
    if backend == "torch":
        return trace_torch(grid, origins, directions, level, shortest_step)
    distances, hits = origins.new_empty(len(origins)), origins.new_empty(len(origins), dtype=torch.bool)
    count, packet_size = len(origins), _PACKET if origins.device.type == "cpu" else 1
    scratch = origins.new_empty(count, dtype=torch.int32), origins.new_zeros(count, 8)
    rays = torch.cat([origins.T, directions.T])
    _trace(
        -(-count // packet_size),
        grid,
        rays,
        float(level),
        float(shortest_step),
        packet_size,
        *scratch,
        distances,
        hits,
    )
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
        return (
            asked & trace_torch(grid, origins + _SHADOW_STEP * directions, directions, 0.0, SHORTEST_STEP)[1]
        )
    blocked = asked.clone()
    _is_blocked(len(origins), grid, torch.cat([origins.T, directions.T]), blocked)
    return blocked


def first_graze(
    grid: Float[Tensor, "x y z"],
    origins: Float[Tensor, "n 3"],
    directions: Float[Tensor, "n 3"],
    reach: float,
    backend: Backend,
) -> Float[Tensor, "n"]:
    """How far each unit ray goes to the field's first minimum within ±`reach`; 0 if it sinks deeper first."""
    grid, origins, directions = grid.detach(), origins.detach(), directions.detach()
    if backend == "torch":
        return first_graze_torch(grid, origins, directions, reach)
    distances = origins.new_empty(len(origins))
    _first_graze(len(origins), grid, torch.cat([origins.T, directions.T]), float(reach), distances)
    return distances


def first_graze_torch(
    grid: Float[Tensor, "x y z"],
    origins: Float[Tensor, "n 3"],
    directions: Float[Tensor, "n 3"],
    reach: float,
) -> Float[Tensor, "n"]:
    t, t_exit = _span_torch(grid, origins, directions)
    earlier = before = torch.full_like(t, _HUGE)
    found, marching = torch.zeros_like(t), t <= t_exit
    while marching.any():
        value = sample_features_torch(grid[..., None], origins + t[:, None] * directions)[:, 0]
        has_passed = marching & (before < reach) & (before <= value) & (before < earlier)
        shift = (earlier - value) / (2 * (earlier + value - 2 * before).clamp(min=_TINY))
        found = (t + SHORTEST_STEP * (shift.clamp(-0.5, 0.5) - 1)).where(has_passed, found)
        following = t + (_CAUTION * (value - reach)).clamp(min=SHORTEST_STEP)
        marching &= ~has_passed & (value >= -reach) & (t < following) & (following <= t_exit)
        t, earlier, before = following, before, value
    return found


def _span_torch(
    grid: Float[Tensor, "x y z"], origins: Float[Tensor, "n 3"], directions: Float[Tensor, "n 3"]
) -> tuple[Float[Tensor, "n"], Float[Tensor, "n"]]:
    inverse = 1 / torch.where(directions.abs() < _TINY, _TINY, directions)
    to_faces = torch.stack([0.5 - origins, origins.new_tensor(grid.shape) - 1.5 - origins]) * inverse
    return to_faces.amin(0).amax(1).clamp(min=0), to_faces.amax(0).amin(1)


def trace_torch(
    grid: Float[Tensor, "x y z"],
    origins: Float[Tensor, "n 3"],
    directions: Float[Tensor, "n 3"],
    level: float,
    shortest_step: float,
) -> tuple[Float[Tensor, "n"], Bool[Tensor, "n"]]:
    def field(t: Tensor, rays: Tensor | slice = slice(None)) -> Tensor:
        return sample_features_torch(grid[..., None], origins[rays] + t[:, None] * directions[rays])[:, 0]

    t, t_exit = _span_torch(grid, origins, directions)
    t_before, t_least = t.clone(), t.clone()
    value, before, least = (torch.full_like(t, _HUGE) for _ in range(3))
    marching = (t <= t_exit).nonzero()[:, 0]
    while len(marching):
        value[marching] = field(t[marching], marching)
        marching = marching[value[marching] > level]
        closer = marching[value[marching] < least[marching]]
        least[closer], t_least[closer] = value[closer], t[closer]
        t_before[marching], before[marching] = t[marching], value[marching]
        t[marching] += (_CAUTION * value[marching]).clamp(min=shortest_step)
        marching = marching[(t_before[marching] < t[marching]) & (t[marching] <= t_exit[marching])]
    hits = value <= level
    t_hit = t_before + (t - t_before) * (before - level) / (before - value).clamp(min=_TINY)

    reach = (_CAUTION * least).clamp(min=shortest_step) * (least < _FAR)
    for _ in range(_HALVINGS):
        reach = reach / 2
        for guess in (t_least - reach, t_least + reach):
            found = field(guess)
            t_least, least = torch.where(found < least, guess, t_least), torch.minimum(found, least)
    return torch.where(hits, t_hit, t_least), hits


@device_function
def _triple(table: np.ndarray, n: int, row: int) -> Triple:
    return table[row, n], table[row + 1, n], table[row + 2, n]


@device_function
def _span_in_grid(grid: np.ndarray, origin: Triple, direction: Triple) -> tuple[Any, Any]:
    """Where the ray enters and leaves the spline's domain."""
    t, t_exit = ZERO, _HUGE
    for axis in range(3):
        inverse = np.float32(1) / (_TINY if abs(direction[axis]) < _TINY else direction[axis])
        low = (HALF - origin[axis]) * inverse
        high = (np.float32(grid.shape[axis] - 1) - HALF - origin[axis]) * inverse
        t, t_exit = max(t, min(low, high)), min(t_exit, max(low, high))
    return t, t_exit


@device_function
def _cell_below(position: Any, cells: Any) -> Any:
    """In range even for a NaN. Unsigned, which spares Numba the test for a negative index."""
    cell: Any = np.int32(position)
    return np.uint32(max(min(cell, cells - 1), 0))


@device_function
def _between(first: Any, second: Any, share: Any) -> Any:
    return first + share * (second - first)


@device_function
def _field(grid: np.ndarray, origin: Triple, direction: Triple, t: Any) -> Any:
    x, y, z = origin[0] + t * direction[0], origin[1] + t * direction[1], origin[2] + t * direction[2]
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
    packet: int,
    grid: np.ndarray,
    rays: np.ndarray,
    level: Any,
    shortest_step: Any,
    packet_size: int,
    queue: np.ndarray,
    state: np.ndarray,
    distances: np.ndarray,
    hits: np.ndarray,
) -> None:
    """Each step of a ray waits for the last. A packet's rays take turns, so a core overlaps their waits."""
    first = waiting = packet * packet_size
    end = min(first + packet_size, rays.shape[1])
    for n in range(first, end):
        t, state[n, _EXIT] = _span_in_grid(grid, _triple(rays, n, 0), _triple(rays, n, 3))
        state[n, _NEXT] = state[n, _T] = state[n, _T_LEAST] = t
        state[n, _VALUE] = state[n, _LEAST] = _HUGE
        queue[waiting] = n
        waiting += t <= state[n, _EXIT]
    while waiting > first:
        left = first
        for turn in range(first, waiting):
            ray = np.uint32(queue[turn])
            queue[left] = ray
            left += _advance(ray, grid, rays, level, shortest_step, state)
        waiting = left
    for n in range(first, end):
        hits[n] = state[n, _VALUE] <= level
        if hits[n]:
            share = (state[n, _BEFORE] - level) / max(state[n, _BEFORE] - state[n, _VALUE], _TINY)
            distances[n] = _between(state[n, _T_BEFORE], state[n, _T], share)
        else:
            distances[n] = _closest_approach(n, grid, rays, shortest_step, state)


@device_function
def _advance(
    n: Any, grid: np.ndarray, rays: np.ndarray, level: Any, shortest_step: Any, state: np.ndarray
) -> Any:
    """Takes one step, and says whether the ray goes on. It has no branch for a core to guess wrong."""
    t, least, t_least = state[n, _NEXT], state[n, _LEAST], state[n, _T_LEAST]
    value = _field(grid, _triple(rays, n, 0), _triple(rays, n, 3), t)
    following = t + max(_CAUTION * value, shortest_step)
    state[n, _T_BEFORE], state[n, _BEFORE] = state[n, _T], state[n, _VALUE]
    state[n, _T], state[n, _VALUE], state[n, _NEXT] = t, value, following
    state[n, _LEAST], state[n, _T_LEAST] = min(value, least), _between(t_least, t, np.float32(value < least))
    # From very far away, float32 cannot take the step.
    return (value > level) & (t < following) & (following <= state[n, _EXIT])


@device_function
def _closest_approach(
    n: int, grid: np.ndarray, rays: np.ndarray, shortest_step: Any, state: np.ndarray
) -> Any:
    least, t_least = state[n, _LEAST], state[n, _T_LEAST]
    if least < _FAR:
        reach = max(_CAUTION * least, shortest_step)
        for _ in range(_HALVINGS):
            reach *= HALF
            for guess in (t_least - reach, t_least + reach):
                found = _field(grid, _triple(rays, n, 0), _triple(rays, n, 3), guess)
                if found < least:
                    least, t_least = found, guess
    return t_least


@gather_kernel
def _is_blocked(n: int, grid: np.ndarray, rays: np.ndarray, blocked: np.ndarray) -> None:
    if blocked[n]:
        blocked[n] = _meets_surface_again(grid, _triple(rays, n, 0), _triple(rays, n, 3))


@device_function
def _meets_surface_again(grid: np.ndarray, origin: Triple, direction: Triple) -> bool:
    _, t_exit = _span_in_grid(grid, origin, direction)
    t, value = _SHADOW_STEP, _HUGE
    for _ in range(grid.shape[0] + grid.shape[1] + grid.shape[2]):
        if not (t <= t_exit and value > ZERO):
            break
        value = _field(grid, origin, direction, t)
        t += max(value, _SHADOW_STEP)
    return value <= ZERO


@gather_kernel
def _first_graze(n: int, grid: np.ndarray, rays: np.ndarray, reach: Any, distances: np.ndarray) -> None:
    origin, direction = _triple(rays, n, 0), _triple(rays, n, 3)
    t, t_exit = _span_in_grid(grid, origin, direction)
    earlier, before, found = _HUGE, _HUGE, ZERO
    while t <= t_exit:
        value = _field(grid, origin, direction, t)
        if before < reach and before <= value and before < earlier:  # A parabola through the last three.
            shift = HALF * (earlier - value) / max(earlier + value - before - before, _TINY)
            found = t - _GRAZE_STEP + _GRAZE_STEP * min(max(shift, -HALF), HALF)
            break
        following = t + max(_CAUTION * (value - reach), _GRAZE_STEP)
        if not (value >= -reach and t < following):
            break
        t, earlier, before = following, before, value
    distances[n] = found
