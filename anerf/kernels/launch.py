"""Runs a function of one element over all elements.

A kernel's body is written for a single index. `gather_kernel` is for bodies that write only their own
outputs, `scatter_kernel` for those that add into a shared array.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
import torch
from numba.extending import register_jitable

from anerf.errors import require

# torch is loaded first, so Numba's OpenMP layer shares its threads instead of competing with them.
numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]

# Not the whole of fastmath: that would assume away the NaNs that training must detect.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract", "reassoc", "arcp", "nsz"}, "error_model": "numpy"}

Function = TypeVar("Function", bound=Callable[..., Any])
Launcher = Callable[..., None]


def device_function(function: Function) -> Function:
    """Marks a helper that kernels may call."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


@device_function
def add_to(array: np.ndarray, index: tuple[int, ...], value: float) -> None:
    array[index] += value


def gather_kernel(body: Callable[..., None]) -> Launcher:
    """`kernel(count, *arguments)` calls `body(i, *arguments)` for every i below `count`."""
    device_function(body)

    def loop(count: int, arguments: tuple[Any, ...]) -> None:
        for i in numba.prange(count):
            body(np.int64(i), *arguments)

    compiled = _compile(loop, body)

    def launch(count: int, *arguments: object) -> None:
        compiled(count, _for_numba(arguments))

    return launch


def scatter_kernel(body: Callable[..., None]) -> Launcher:
    """`kernel(count, target, *arguments)` calls `body(i, first_row, end_row, target, *arguments)`.

    Each thread visits every element but adds only to its own rows of `target`. So there are no races, and
    sums keep their order: the result is the same to the bit for any number of threads.
    """
    device_function(body)

    def loop(count: int, threads: int, rows: int, arguments: tuple[Any, ...]) -> None:
        for thread in numba.prange(threads):
            slab = np.int64(thread)
            for i in range(count):
                body(i, slab * rows // threads, (slab + 1) * rows // threads, *arguments)

    compiled = _compile(loop, body)

    def launch(count: int, target: torch.Tensor, *arguments: object) -> None:
        compiled(count, numba.get_num_threads(), len(target), _for_numba((target, *arguments)))

    return launch


def require_kernels_on(device: torch.device) -> None:
    require(device.type == "cpu", "the compiled kernels run on the CPU: add backend=torch, or device=cpu")


def use_threads(count: int) -> None:
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(count)


def _compile(loop: Callable[..., None], body: Callable[..., None]) -> Callable[..., None]:
    # Numba names a cache entry after the function, and expires it with the function's file.
    # Both must be the body's, as every kernel shares these loops.
    loop.__qualname__ = f"{body.__name__}_loop"
    loop.__code__ = loop.__code__.replace(co_filename=body.__code__.co_filename)
    return numba.njit(parallel=True, cache=True, **_OPTIONS)(loop)


def _for_numba(arguments: tuple[object, ...]) -> tuple[object, ...]:
    return tuple(
        argument.detach().numpy()
        if isinstance(argument, torch.Tensor)
        else np.float32(argument)
        if isinstance(argument, float)
        else argument
        for argument in arguments
    )
