"""The functions that a kernel's body may call, on either device."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

DEVICE_FUNCTIONS: set[Callable[..., Any]] = set()


def device_function(function: Function) -> Function:
    """Marks a helper that kernels may call. It may use scalars, tuples, `math` and indexing."""
    DEVICE_FUNCTIONS.add(function)
    return function


def add_to(array: np.ndarray, index: tuple[int, ...], value: float) -> None:
    """On a GPU this becomes an atomic addition. No index may be negative."""
    array[index] += value


def single(value: float) -> Any:
    """A constant for kernels and their twins: a bare literal would make a kernel work in float64."""
    return np.float32(value)
