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


@device_function
def _across(coarse: np.ndarray, rows: tuple[int, int], columns: tuple[int, int], k: int) -> Any:
    near = _NEAR * coarse[rows[0], columns[0], k] + _OTHER * coarse[rows[0], columns[1], k]
    other = _NEAR * coarse[rows[1], columns[0], k] + _OTHER * coarse[rows[1], columns[1], k]
    return _NEAR * near + _OTHER * other


@gather_kernel
def _forward(line: int, coarse: np.ndarray, detail: np.ndarray, fine: np.ndarray) -> None:
    i, j = divmod(line, fine.shape[1])
    rows, columns, last = _parents(i, coarse.shape[0]), _parents(j, coarse.shape[1]), coarse.shape[2] - 1
    previous = current = _across(coarse, rows, columns, 0)
    for k in range(last + 1):
        following = _across(coarse, rows, columns, min(k + 1, last))
        fine[i, j, 2 * k] = detail[i, j, 2 * k] + _NEAR * current + _OTHER * previous
        fine[i, j, 2 * k + 1] = detail[i, j, 2 * k + 1] + _NEAR * current + _OTHER * following
        previous, current = current, following


@gather_kernel
def _gather_rows(line: int, d_fine: np.ndarray, d_coarse: np.ndarray) -> None:
    """The transpose of subdivision along the middle axis of (outer, axis, inner) arrays."""
    outer, i = divmod(line, d_coarse.shape[1])
    below, above = max(2 * i - 1, 0), min(2 * i + 2, d_fine.shape[1] - 1)
    for k in range(d_coarse.shape[2]):
        near = d_fine[outer, 2 * i, k] + d_fine[outer, 2 * i + 1, k]
        d_coarse[outer, i, k] = _NEAR * near + _OTHER * (d_fine[outer, below, k] + d_fine[outer, above, k])


class _SubdivideAndAdd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, coarse: Tensor, detail: Tensor) -> Tensor:
        fine = torch.empty_like(detail)
        _forward(fine.shape[0] * fine.shape[1], coarse, detail, fine)
        return fine

    @staticmethod
    def backward(ctx: Any, d_fine: Tensor) -> tuple[Tensor, Tensor]:
        gradient = d_fine.contiguous()
        x, y, z = (size // 2 for size in gradient.shape)
        for outer, size, inner in ((1, x, 4 * y * z), (x, y, 2 * z), (x * y, z, 1)):
            halved = gradient.new_empty(outer, size, inner)
            _gather_rows(outer * size, gradient.view(outer, 2 * size, inner), halved)
            gradient = halved
        return gradient.view(x, y, z), d_fine
