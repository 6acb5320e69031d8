"""A quadratic B-spline over a 3D grid: its value and its analytic gradient, in one pass.

Points are in cells, with cell (i, j, k) centred at (i, j, k). The spline is defined from 0.5 to size − 1.5;
points beyond are moved to that edge. Both outputs are differentiable in the grid, but not in the points.
"""

from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from anerf.kernels import Backend
from anerf.kernels.launch import add_to, device_function, gather_kernel, scatter_kernel
from anerf.kernels.source import single

Triple = tuple[Any, Any, Any]  # Kernels keep these in registers.

ZERO, HALF, THREE_QUARTERS, ONE = single(0), single(0.5), single(0.75), single(1)


def sample_spline(
    grid: Float[Tensor, "x y z"], points: Float[Tensor, "n 3"], backend: Backend
) -> tuple[Float[Tensor, "n"], Float[Tensor, "n 3"]]:
    if backend == "torch":
        return sample_spline_torch(grid, points.detach())
    values, slopes = _SampleSpline.apply(grid, points.detach().T.contiguous())
    return values, slopes.T


def sample_spline_torch(
    grid: Float[Tensor, "x y z"], points: Float[Tensor, "n 3"]
) -> tuple[Float[Tensor, "n"], Float[Tensor, "n 3"]]:
    last = points.new_tensor(grid.shape) - 1
    points = torch.minimum(points.nan_to_num().clamp(min=0.5), last - 0.5)
    nearest = torch.minimum((points + 0.5).floor(), last - 1)
    t = points - nearest
    wx, wy, wz = torch.stack([0.5 * (0.5 - t) ** 2, 0.75 - t**2, 0.5 * (0.5 + t) ** 2], -1).unbind(1)
    dx, dy, dz = torch.stack([t - 0.5, -2 * t, t + 0.5], -1).unbind(1)
    i, j, k = (nearest.long()[..., None] + torch.arange(-1, 2, device=grid.device)).unbind(1)
    taps = grid[i[:, :, None, None], j[:, None, :, None], k[:, None, None, :]]

    def blend(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
        return (taps * x[:, :, None, None] * y[:, None, :, None] * z[:, None, None, :]).sum((1, 2, 3))

    return blend(wx, wy, wz), torch.stack([blend(dx, wy, wz), blend(wx, dy, wz), blend(wx, wy, dz)], -1)


@device_function
def spline_taps(position: Any, size: int) -> tuple[Any, Triple, Triple]:
    """Along one axis: the first of three cells, their weights, and the weights' derivatives."""
    position = min(max(position, HALF), np.float32(size - 1) - HALF)
    nearest = max(min(int(position + HALF), size - 2), 1)  # In range even for a NaN.
    t = position - np.float32(nearest)
    weights = HALF * (HALF - t) * (HALF - t), THREE_QUARTERS - t * t, HALF * (HALF + t) * (HALF + t)
    return np.int64(np.uint32(nearest - 1)), weights, (t - HALF, -t - t, t + HALF)


@device_function
def spline_at(grid: np.ndarray, x: Any, y: Any, z: Any) -> tuple[Any, Any, Any, Any]:
    i, wx, dx = spline_taps(x, grid.shape[0])
    j, wy, dy = spline_taps(y, grid.shape[1])
    k, wz, dz = spline_taps(z, grid.shape[2])
    value = along_x = along_y = along_z = ZERO
    for a in range(3):
        plane = plane_y = plane_z = ZERO
        for b in range(3):
            first, second, third = grid[i + a, j + b, k], grid[i + a, j + b, k + 1], grid[i + a, j + b, k + 2]
            row = first * wz[0] + second * wz[1] + third * wz[2]
            plane += row * wy[b]
            plane_y += row * dy[b]
            plane_z += (first * dz[0] + second * dz[1] + third * dz[2]) * wy[b]
        value += plane * wx[a]
        along_x += plane * dx[a]
        along_y += plane_y * wx[a]
        along_z += plane_z * wx[a]
    return value, along_x, along_y, along_z


@gather_kernel
def _forward(n: int, grid: np.ndarray, points: np.ndarray, values: np.ndarray, slopes: np.ndarray) -> None:
    values[n], slopes[0, n], slopes[1, n], slopes[2, n] = spline_at(
        grid, points[0, n], points[1, n], points[2, n]
    )


@scatter_kernel
def scatter_to_spline(
    n: int,
    first_row: int,
    end_row: int,
    d_grid: np.ndarray,
    points: np.ndarray,
    d_values: np.ndarray,
    d_slopes: np.ndarray,
) -> None:
    i, wx, dx = spline_taps(points[0, n], d_grid.shape[0])
    if i + 3 <= first_row or i >= end_row:
        return
    j, wy, dy = spline_taps(points[1, n], d_grid.shape[1])
    k, wz, dz = spline_taps(points[2, n], d_grid.shape[2])
    d_value, d_x, d_y, d_z = d_values[n], d_slopes[0, n], d_slopes[1, n], d_slopes[2, n]
    for a in range(3):
        if first_row <= i + a < end_row:
            for b in range(3):
                by_weight = (d_value * wx[a] + d_x * dx[a]) * wy[b] + d_y * wx[a] * dy[b]
                by_slope = d_z * wx[a] * wy[b]
                for c in range(3):
                    add_to(d_grid, (i + a, j + b, k + c), by_weight * wz[c] + by_slope * dz[c])


class _SampleSpline(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, grid: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        values, slopes = points.new_empty(points.shape[1]), torch.empty_like(points)
        _forward(points.shape[1], grid, points, values, slopes)
        ctx.save_for_backward(points)
        ctx.shape = grid.shape
        return values, slopes

    @staticmethod
    def backward(ctx: Any, d_values: Tensor, d_slopes: Tensor) -> tuple[Tensor, None]:
        (points,) = ctx.saved_tensors
        d_grid = points.new_zeros(ctx.shape)
        scatter_to_spline(points.shape[1], d_grid, points, d_values.contiguous(), d_slopes.contiguous())
        return d_grid, None
