"""Trilinear look-up in a grid of feature vectors, differentiable in the grid and in the points.

Points are in cells, with cell (i, j, k) centred at (i, j, k). Beyond the outer cells their values continue.
"""

from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import grid_sample

from anerf.kernels import Backend
from anerf.kernels.launch import add_to, device_function, gather_kernel, scatter_kernel
from anerf.kernels.spline import ONE, ZERO


def sample_features(
    grid: Float[Tensor, "x y z channels"], points: Float[Tensor, "n 3"], backend: Backend
) -> Float[Tensor, "n channels"]:
    if backend == "torch":
        return sample_features_torch(grid, points)
    return _SampleFeatures.apply(grid, points.T.contiguous()).T


def sample_features_torch(
    grid: Float[Tensor, "x y z channels"], points: Float[Tensor, "n 3"]
) -> Float[Tensor, "n channels"]:
    unit = points / (points.new_tensor(grid.shape[:3]) - 1) * 2 - 1
    volume = grid.permute(3, 2, 1, 0)[None]
    return grid_sample(volume, unit[None, None, None], padding_mode="border", align_corners=True)[
        0, :, 0, 0
    ].T


@device_function
def _taps(position: Any, size: int) -> tuple[int, tuple[Any, Any], tuple[Any, Any]]:
    """Along one axis: the first of two cells, their weights, and the weights' derivatives."""
    last = np.float32(size - 1)
    slope = ONE if ZERO < position < last else ZERO
    position = min(max(position, ZERO), last)
    first = max(min(int(position), size - 2), 0)
    t = position - np.float32(first)
    return first, (ONE - t, t), (-slope, slope)


@device_function
def features_at(n: int, grid: np.ndarray, points: np.ndarray, features: np.ndarray) -> None:
    i, wx, _ = _taps(points[0, n], grid.shape[0])
    j, wy, _ = _taps(points[1, n], grid.shape[1])
    k, wz, _ = _taps(points[2, n], grid.shape[2])
    for channel in range(grid.shape[3]):
        total = ZERO
        for a in range(2):
            for b in range(2):
                row = wz[0] * grid[i + a, j + b, k, channel] + wz[1] * grid[i + a, j + b, k + 1, channel]
                total += wx[a] * wy[b] * row
        features[channel, n] = total


_forward = gather_kernel(features_at)


@scatter_kernel
def scatter_to_features(
    n: int, first_row: int, end_row: int, d_grid: np.ndarray, points: np.ndarray, d_features: np.ndarray
) -> None:
    i, wx, _ = _taps(points[0, n], d_grid.shape[0])
    if i + 2 <= first_row or i >= end_row:
        return
    j, wy, _ = _taps(points[1, n], d_grid.shape[1])
    k, wz, _ = _taps(points[2, n], d_grid.shape[2])
    for a in range(2):
        if first_row <= i + a < end_row:
            for channel in range(d_grid.shape[3]):
                for b in range(2):
                    for c in range(2):
                        share = wx[a] * wy[b] * wz[c] * d_features[channel, n]
                        add_to(d_grid, (i + a, j + b, k + c, channel), share)


@gather_kernel
def _backward_to_points(
    n: int, grid: np.ndarray, points: np.ndarray, d_features: np.ndarray, d_points: np.ndarray
) -> None:
    i, wx, dx = _taps(points[0, n], grid.shape[0])
    j, wy, dy = _taps(points[1, n], grid.shape[1])
    k, wz, dz = _taps(points[2, n], grid.shape[2])
    along_x = along_y = along_z = ZERO
    for channel in range(grid.shape[3]):
        for a in range(2):
            for b in range(2):
                for c in range(2):
                    pull = grid[i + a, j + b, k + c, channel] * d_features[channel, n]
                    along_x += pull * dx[a] * wy[b] * wz[c]
                    along_y += pull * wx[a] * dy[b] * wz[c]
                    along_z += pull * wx[a] * wy[b] * dz[c]
    d_points[0, n], d_points[1, n], d_points[2, n] = along_x, along_y, along_z


class _SampleFeatures(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, grid: Tensor, points: Tensor) -> Tensor:
        features = points.new_empty(grid.shape[3], points.shape[1])
        _forward(points.shape[1], grid, points, features)
        ctx.save_for_backward(grid, points)
        return features

    @staticmethod
    def backward(ctx: Any, d_features: Tensor) -> tuple[Tensor, Tensor | None]:
        grid, points = ctx.saved_tensors
        d_features = d_features.contiguous()
        d_grid, d_points = torch.zeros_like(grid), None
        scatter_to_features(points.shape[1], d_grid, points, d_features)
        if ctx.needs_input_grad[1]:
            d_points = torch.empty_like(points)
            _backward_to_points(points.shape[1], grid, points, d_features, d_points)
        return d_grid, d_points
