"""Doubles a spline grid's resolution without changing the spline, and adds finer detail to it.

For quadratic B-splines that is exactly trilinear upsampling. So a pyramid of grids collapses into one,
and a point costs one look-up however many levels there are. Differentiable in both grids.
"""

from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import interpolate

from anerf.kernels import Backend
from anerf.kernels.launch import device_function, gather_kernel

_NEAR, _OTHER = np.float32(0.75), np.float32(0.25)


def subdivide_and_add(
    coarse: Float[Tensor, "x y z"], detail: Float[Tensor, "2*x 2*y 2*z"], backend: Backend
) -> Float[Tensor, "2*x 2*y 2*z"]:
    if backend == "torch":
        return interpolate(coarse[None, None], scale_factor=2, mode="trilinear")[0, 0] + detail
    return _SubdivideAndAdd.apply(coarse, detail)


@device_function
def _parents(child: int, size: int) -> tuple[int, int]:
    near = child // 2
    return near, min(max(near + 2 * (child % 2) - 1, 0), size - 1)


@gather_kernel
def _forward_along(line: int, coarse: np.ndarray, halved: np.ndarray) -> None:
    """Subdivides the last axis first, so that the larger pass runs over whole rows, which vectorises."""
    i, j, last = line // coarse.shape[1], line % coarse.shape[1], coarse.shape[2] - 1
    previous = current = coarse[i, j, 0]
    for k in range(last + 1):
        following = coarse[i, j, min(k + 1, last)]
        halved[i, j, 2 * k] = _NEAR * current + _OTHER * previous
        halved[i, j, 2 * k + 1] = _NEAR * current + _OTHER * following
        previous, current = current, following


@gather_kernel
def _forward_across(line: int, halved: np.ndarray, detail: np.ndarray, fine: np.ndarray) -> None:
    i, j = line // fine.shape[1], line % fine.shape[1]
    (a, b), (c, d) = _parents(i, halved.shape[0]), _parents(j, halved.shape[1])
    for k in range(fine.shape[2]):
        near = _NEAR * halved[a, c, k] + _OTHER * halved[a, d, k]
        other = _NEAR * halved[b, c, k] + _OTHER * halved[b, d, k]
        fine[i, j, k] = detail[i, j, k] + _NEAR * near + _OTHER * other


@device_function
def _children(parent: int, size: int) -> tuple[int, int, int, int]:
    return max(2 * parent - 1, 0), 2 * parent, 2 * parent + 1, min(2 * parent + 2, size - 1)


@gather_kernel
def _backward_across(line: int, d_fine: np.ndarray, d_halved: np.ndarray) -> None:
    """The transpose of subdivision along the first two axes."""
    i, j = line // d_halved.shape[1], line % d_halved.shape[1]
    rows, (a, b, c, d) = _children(i, d_fine.shape[0]), _children(j, d_fine.shape[1])
    for k in range(d_fine.shape[2]):
        d_halved[i, j, k] = 0
    for tap in range(4):
        row, weight = rows[tap], _NEAR if 0 < tap < 3 else _OTHER
        for k in range(d_fine.shape[2]):
            near, other = d_fine[row, b, k] + d_fine[row, c, k], d_fine[row, a, k] + d_fine[row, d, k]
            d_halved[i, j, k] += weight * (_NEAR * near + _OTHER * other)


@gather_kernel
def _backward_along(line: int, d_halved: np.ndarray, d_coarse: np.ndarray) -> None:
    i, j = line // d_halved.shape[1], line % d_halved.shape[1]
    for k in range(d_coarse.shape[2]):
        a, b, c, d = _children(k, d_halved.shape[2])
        near, other = d_halved[i, j, b] + d_halved[i, j, c], d_halved[i, j, a] + d_halved[i, j, d]
        d_coarse[i, j, k] = _NEAR * near + _OTHER * other


class _SubdivideAndAdd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, coarse: Tensor, detail: Tensor) -> Tensor:
        x, y, z = coarse.shape
        halved, fine = coarse.new_empty(x, y, 2 * z), torch.empty_like(detail)
        _forward_along(x * y, coarse, halved)
        _forward_across(4 * x * y, halved, detail, fine)
        return fine

    @staticmethod
    def backward(ctx: Any, d_fine: Tensor) -> tuple[Tensor, Tensor]:
        x, y, z = (size // 2 for size in d_fine.shape)
        d_halved, d_coarse = d_fine.new_empty(x, y, 2 * z), d_fine.new_empty(x, y, z)
        _backward_across(x * y, d_fine.contiguous(), d_halved)
        _backward_along(x * y, d_halved, d_coarse)
        return d_coarse, d_fine
