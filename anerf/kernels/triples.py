"""3-vectors as tuples, which kernels keep in registers."""

import math
from typing import Any

import numpy as np

from anerf.kernels.source import device_function, single

Triple = tuple[Any, Any, Any]

ONE, _TINY_SQUARE = single(1), single(1e-12)


@device_function
def inner(a: Triple, b: Triple) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@device_function
def cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@device_function
def scaled(factor: Any, a: Triple) -> Triple:
    return factor * a[0], factor * a[1], factor * a[2]


@device_function
def along(start: Triple, factor: Any, step: Triple) -> Triple:
    return start[0] + factor * step[0], start[1] + factor * step[1], start[2] + factor * step[2]


@device_function
def normalised(a: Triple) -> tuple[Triple, Any]:
    """The unit vector and the length. Zero stays zero."""
    length = np.float32(math.sqrt(inner(a, a) + _TINY_SQUARE))
    return scaled(ONE / length, a), length


@device_function
def transformed(matrices: np.ndarray, m: int, a: Triple) -> Triple:
    """By the first three columns of matrix `m`."""
    return (
        inner((matrices[m, 0, 0], matrices[m, 0, 1], matrices[m, 0, 2]), a),
        inner((matrices[m, 1, 0], matrices[m, 1, 1], matrices[m, 1, 2]), a),
        inner((matrices[m, 2, 0], matrices[m, 2, 1], matrices[m, 2, 2]), a),
    )


@device_function
def triple(table: np.ndarray, row: int, column: int) -> Triple:
    return table[row, column], table[row, column + 1], table[row, column + 2]


@device_function
def put(table: np.ndarray, row: int, column: int, a: Triple) -> None:
    table[row, column], table[row, column + 1], table[row, column + 2] = a
