"""Runs the kernels' bodies on a GPU, a thread an element, through numba-cuda."""

import warnings
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import FunctionType
from typing import Any

import numpy as np

from anerf.kernels.source import add_to, helpers_of

cuda: Any = import_module("numba.cuda")  # Its stubs describe the compiler's side of it, not a kernel's.
_THREADS_PER_BLOCK = 128


def launch(body: FunctionType, count: int, arguments: tuple[object, ...]) -> None:
    """Calls `body(i, *arguments)` for every i below `count`, on the default stream, which torch uses too."""
    if not count:
        return
    blocks = -(-count // _THREADS_PER_BLOCK)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*low occupancy")  # A batch of rays does not fill a GPU.
        cuda_kernel(body)[blocks, _THREADS_PER_BLOCK](count, arguments)


@cache
def cuda_kernel(body: FunctionType) -> Any:
    on_device = _device_copy(body)

    def kernel(count: int, arguments: tuple[Any, ...]) -> None:
        i = cuda.grid(1)
        if i < count:
            on_device(i, *arguments)

    return cuda.jit(kernel)


@cache
def _device_copy(function: FunctionType) -> Callable[..., Any]:
    """The same code, calling device copies of its helpers, and adding atomically."""
    if function is add_to:
        return cuda.jit(_add_atomically, device=True)
    helpers = {name: _device_copy(helper) for name, helper in helpers_of(function).items()}
    copy = FunctionType(function.__code__, function.__globals__ | helpers, closure=function.__closure__)
    return cuda.jit(copy, device=True)


def _add_atomically(array: np.ndarray, index: tuple[int, ...], value: float) -> None:
    cuda.atomic.add(array, index, value)
