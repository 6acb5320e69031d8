"""A quadratic B-spline over an image, differentiable in the image and in the positions.

Positions are (column, row) in texels. Beyond 0.5 and size − 1.5 the edge's value continues.
"""

from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from anerf.kernels import Backend
from anerf.kernels.launch import add_to, device_function, gather_kernel, scatter_kernel
from anerf.kernels.spline import HALF, ZERO, spline_taps


def sample_texture(
    image: Float[Tensor, "height width"], positions: Float[Tensor, "n 2"], backend: Backend
) -> Float[Tensor, "n"]:
    if backend == "torch":
        return sample_texture_torch(image, positions)
    return _SampleTexture.apply(image, positions.T.contiguous())


def sample_texture_torch(
    image: Float[Tensor, "height width"], positions: Float[Tensor, "n 2"]
) -> Float[Tensor, "n"]:
    last = positions.new_tensor(image.shape[::-1]) - 1
    positions = torch.minimum(positions.clamp(min=0.5), last - 0.5)
    nearest = torch.minimum((positions.detach().nan_to_num(1) + 0.5).floor(), last - 1)
    t = positions - nearest
    wx, wy = torch.stack([0.5 * (0.5 - t) ** 2, 0.75 - t**2, 0.5 * (0.5 + t) ** 2], -1).unbind(1)
    columns, rows = (nearest.long()[..., None] + torch.arange(-1, 2, device=image.device)).unbind(1)
    return (image[rows[:, :, None], columns[:, None, :]] * wy[:, :, None] * wx[:, None, :]).sum((1, 2))


@gather_kernel
def _forward(
    n: int, image: np.ndarray, positions: np.ndarray, values: np.ndarray, slopes: np.ndarray
) -> None:
    values[n], slopes[0, n], slopes[1, n] = texture_at(image, positions[0, n], positions[1, n])


@device_function
def texture_at(image: np.ndarray, x: Any, y: Any) -> tuple[Any, Any, Any]:
    """The value, and its slopes along x and y."""
    column, wx, dx = spline_taps(x, image.shape[1])
    row, wy, dy = spline_taps(y, image.shape[0])
    value = along_x = along_y = ZERO
    for a in range(3):
        for b in range(3):
            texel = image[row + a, column + b]
            value += texel * wy[a] * wx[b]
            along_x += texel * wy[a] * dx[b]
            along_y += texel * dy[a] * wx[b]
    along_x = along_x if HALF <= x <= np.float32(image.shape[1] - 1) - HALF else ZERO
    along_y = along_y if HALF <= y <= np.float32(image.shape[0] - 1) - HALF else ZERO
    return value, along_x, along_y


@scatter_kernel
def scatter_to_texture(
    n: int, first_row: int, end_row: int, d_image: np.ndarray, positions: np.ndarray, d_values: np.ndarray
) -> None:
    row, wy, _ = spline_taps(positions[1, n], d_image.shape[0])
    if row + 3 <= first_row or row >= end_row:
        return
    column, wx, _ = spline_taps(positions[0, n], d_image.shape[1])
    for a in range(3):
        if first_row <= row + a < end_row:
            for b in range(3):
                add_to(d_image, (row + a, column + b), d_values[n] * wy[a] * wx[b])


class _SampleTexture(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, image: Tensor, positions: Tensor) -> Tensor:
        values, slopes = positions.new_empty(positions.shape[1]), torch.empty_like(positions)
        _forward(positions.shape[1], image, positions, values, slopes)
        ctx.save_for_backward(positions, slopes)
        ctx.shape = image.shape
        return values

    @staticmethod
    def backward(ctx: Any, d_values: Tensor) -> tuple[Tensor, Tensor | None]:
        positions, slopes = ctx.saved_tensors
        d_image = positions.new_zeros(ctx.shape)
        scatter_to_texture(positions.shape[1], d_image, positions, d_values.contiguous())
        return d_image, d_values * slopes if ctx.needs_input_grad[1] else None
