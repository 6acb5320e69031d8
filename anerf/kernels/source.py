"""The functions that a kernel's body may call, on either device."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

import numpy as np
from numba.extending import register_jitable

# No fastmath. With it, a kernel rounds differently when just compiled than when read from the cache, and a
# first run could not be resumed exactly.
CPU_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Helpers allocate nothing, and only kernels call them: they need no reference counts and no wrappers.
HELPER_OPTIONS: dict[str, Any] = CPU_OPTIONS | {
    "forceinline": True,
    "_nrt": False,
    "no_cpython_wrapper": True,
}

Function = TypeVar("Function", bound=Callable[..., Any])

_device_functions: set[Callable[..., Any]] = set()


def device_function(function: Function) -> Function:
    """Marks a helper that kernels may call. It may use scalars, tuples, `math` and indexing."""
    if function in _device_functions:
        return function
    _device_functions.add(function)
    return register_jitable(**HELPER_OPTIONS)(function)


@device_function
def add_to(array: np.ndarray, index: tuple[int, ...], value: float) -> None:
    """On a GPU this becomes an atomic addition."""
    array[index] += value


def helpers_of(function: FunctionType) -> dict[str, FunctionType]:
    """The device functions that `function` calls, by the names that it knows them by."""
    named = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    return {name: f for name, f in named.items() if isinstance(f, FunctionType) and f in _device_functions}


def single(value: float) -> Any:
    """A constant for kernels and their twins: a bare literal would make a kernel work in float64."""
    return np.float32(value)
