"""The multiresolution hash encoding of Müller et al. 2022, indexed exactly as tinycudann indexes it.

Points lie in [0, 1]³. The table is one flat vector: level after level, and an entry's features adjacent.
Differentiable in the table, not in the points.
"""

from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from anerf.kernels import Backend
from anerf.kernels.launch import add_to, device_function, gather_kernel, scatter_kernel

FEATURES_PER_LEVEL = 2

_PRIME_Y, _PRIME_Z = 2654435761, 805459861
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
# Indices are unsigned, which spares Numba the test for a negative one.
_NEXT, _TWO, _HASH_Y, _HASH_Z = (np.uint64(value) for value in (1, 2, _PRIME_Y, _PRIME_Z))


def hash_levels(
    count: int, coarsest: int, growth: float, log2_size: int
) -> tuple[Float[Tensor, "levels"], Int[Tensor, "levels 3"]]:
    """Each level's scale, and its (resolution, first entry, number of entries)."""
    # In float32, as tinycudann does it: float64 rounds some resolutions the other way.
    exponents = np.arange(count, dtype=np.float32) * np.float32(np.log2(float(np.float32(growth))))
    scales = np.exp2(exponents.astype(float)).astype(np.float32) * np.float32(coarsest) - _ONE
    resolutions = np.ceil(scales).astype(np.int64) + 1
    sizes = np.minimum(-(-(resolutions**3) // 8) * 8, 1 << log2_size)
    return torch.tensor(scales), torch.tensor(np.stack([resolutions, sizes.cumsum() - sizes, sizes], 1))


def hash_encode(
    table: Float[Tensor, "values"],
    scales: Float[Tensor, "levels"],
    layout: Int[Tensor, "levels 3"],
    points: Float[Tensor, "n 3"],
    backend: Backend,
) -> Float[Tensor, "n features"]:
    if backend == "torch":
        return hash_encode_torch(table, scales, layout, points.detach())
    return _HashEncode.apply(table, scales, layout, points.detach().contiguous())


def hash_encode_torch(
    table: Float[Tensor, "values"],
    scales: Float[Tensor, "levels"],
    layout: Int[Tensor, "levels 3"],
    points: Float[Tensor, "n 3"],
) -> Float[Tensor, "n features"]:
    entries = table.view(-1, FEATURES_PER_LEVEL)
    corners = torch.tensor(list(product((0, 1), repeat=3)), device=points.device)
    features = []
    for scale, (resolution, first, size) in zip(scales, layout.tolist(), strict=True):
        position = (points * scale + 0.5)[:, None]
        x, y, z = (position.floor().long() + corners).unbind(2)
        weights = torch.where(corners == 1, position.frac(), 1 - position.frac()).prod(2)
        dense = resolution**3 <= size
        index = x + resolution * (y + resolution * z) if dense else x ^ (y * _PRIME_Y) ^ (z * _PRIME_Z)
        values = entries.index_select(0, first + index.flatten() % size).view(-1, 8, FEATURES_PER_LEVEL)
        features.append((weights[..., None] * values).sum(1))
    return torch.cat(features, 1)


@device_function
def _taps(coordinate: Any, scale: Any) -> tuple[Any, Any, Any]:
    """Along one axis: the first of two vertices, its weight, and the other's."""
    position = coordinate * scale + _HALF
    first = np.int32(position)
    t = position - np.float32(first)
    return np.uint64(first), _ONE - t, t


@device_function
def _wrapped(index: Any, size: Any) -> Any:
    return index if index < size else index % size


@device_function
def _corners(
    points: np.ndarray, n: int, scales: np.ndarray, layout: np.ndarray, level: int
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The level's eight entries around a point, and their weights."""
    resolution, size = np.uint64(layout[level, 0]), np.uint64(layout[level, 2])
    x, x0, x1 = _taps(points[n, 0], scales[level])
    y, y0, y1 = _taps(points[n, 1], scales[level])
    z, z0, z1 = _taps(points[n, 2], scales[level])
    w, wy, wz, wyz = y0 * z0, y1 * z0, y0 * z1, y1 * z1
    weights = (x0 * w, x1 * w, x0 * wy, x1 * wy, x0 * wz, x1 * wz, x0 * wyz, x1 * wyz)
    if resolution * resolution * resolution > size:
        y, z, mask = y * _HASH_Y, z * _HASH_Z, size - _NEXT  # A hashed level's size is a power of two.
        a, b, c, d = y ^ z, (y + _HASH_Y) ^ z, y ^ (z + _HASH_Z), (y + _HASH_Y) ^ (z + _HASH_Z)
        x, after = x & mask, (x + _NEXT) & mask
        a, b, c, d = a & mask, b & mask, c & mask, d & mask
        return (a ^ x, a ^ after, b ^ x, b ^ after, c ^ x, c ^ after, d ^ x, d ^ after), weights
    a = x + resolution * (y + resolution * z)
    b, c = a + resolution, a + resolution * resolution
    d = c + resolution
    if d + _NEXT < size:
        return (a, a + _NEXT, b, b + _NEXT, c, c + _NEXT, d, d + _NEXT), weights
    low = _wrapped(a, size), _wrapped(a + _NEXT, size), _wrapped(b, size), _wrapped(b + _NEXT, size)
    high = _wrapped(c, size), _wrapped(c + _NEXT, size), _wrapped(d, size), _wrapped(d + _NEXT, size)
    return (low[0], low[1], low[2], low[3], high[0], high[1], high[2], high[3]), weights


@gather_kernel
def _forward(
    n: int,
    table: np.ndarray,
    scales: np.ndarray,
    layout: np.ndarray,
    points: np.ndarray,
    features: np.ndarray,
) -> None:
    for level in range(scales.shape[0]):
        entries, weights = _corners(points, n, scales, layout, level)
        first = np.uint64(layout[level, 1])
        one = other = _ZERO
        for corner in range(8):
            at = _TWO * (first + entries[corner])
            one += weights[corner] * table[at]
            other += weights[corner] * table[at + _NEXT]
        features[n, 2 * level], features[n, 2 * level + 1] = one, other


@scatter_kernel
def _backward(
    n: int,
    first_level: int,
    end_level: int,
    d_levels: np.ndarray,
    scales: np.ndarray,
    layout: np.ndarray,
    points: np.ndarray,
    d_features: np.ndarray,
) -> None:
    for level in range(first_level, end_level):
        entries, weights = _corners(points, n, scales, layout, level)
        d_one, d_other = d_features[n, 2 * level], d_features[n, 2 * level + 1]
        for corner in range(8):
            at = _TWO * entries[corner]
            add_to(d_levels, (level, at), weights[corner] * d_one)
            add_to(d_levels, (level, at + _NEXT), weights[corner] * d_other)


@lru_cache(maxsize=8)
def _level_lengths(layout: Int[Tensor, "levels 3"]) -> list[int]:
    """Kept for each layout, as reading one waits for a GPU."""
    return (FEATURES_PER_LEVEL * layout[:, 2]).tolist()


class _HashEncode(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, scales: Tensor, layout: Tensor, points: Tensor) -> Tensor:
        features = points.new_empty(len(points), FEATURES_PER_LEVEL * len(scales))
        _forward(len(points), table, scales, layout, points, features)
        ctx.save_for_backward(scales, layout, points)
        ctx.lengths = _level_lengths(layout)
        return features

    @staticmethod
    def backward(ctx: Any, d_features: Tensor) -> tuple[Tensor, None, None, None]:
        scales, layout, points = ctx.saved_tensors
        lengths = ctx.lengths
        # A row for each level, so that threads share out the levels, which are equal work.
        d_levels = points.new_zeros(len(lengths), max(lengths))
        _backward(len(points), d_levels, scales, layout, points, d_features.contiguous())
        d_table = torch.cat([row[:length] for row, length in zip(d_levels, lengths, strict=True)])
        return d_table, None, None, None
