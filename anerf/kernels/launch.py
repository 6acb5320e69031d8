"""Runs a function of one element over all elements, on the device that its tensors are on.

A kernel's body is written once, for a single index. `gather_kernel` is for bodies that write only their
own outputs, `scatter_kernel` for those that add into a shared array.
"""

import hashlib
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from types import FunctionType
from typing import Any, ClassVar

import numba
import numpy as np
import torch
from torch import Tensor

from anerf.errors import require
from anerf.kernels.compiling import CpuLoop
from anerf.kernels.source import HELPER_OPTIONS, add_to, device_function, helpers_of

__all__ = [
    "add_to",
    "device_function",
    "gather_kernel",
    "is_simulated",
    "kernel_array",
    "require_kernels_on",
    "scatter_kernel",
    "use_threads",
]

# torch is loaded first, so Numba's OpenMP layer shares its threads instead of competing with them.
numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]  # type: ignore[attr-defined]


@device_function
def _index(i: int) -> Any:
    """By way of an unsigned type, so that the compiler can drop every test for a negative index."""
    return np.int64(np.uint32(i))


# The CPU's loops. Each kernel compiles its own copy of one, in which `_body` is that kernel's.
_body: Any = None


def _each(count: int, arguments: tuple[Any, ...]) -> None:
    for i in numba.prange(count):
        _body(_index(i), *arguments)


def _each_on_every_thread(count: int, threads: int, rows: int, arguments: tuple[Any, ...]) -> None:
    for thread in numba.prange(threads):
        slab = np.int64(thread)
        for i in range(count):
            _body(_index(i), slab * rows // threads, (slab + 1) * rows // threads, *arguments)


class Kernel:
    _loop: ClassVar[Any]

    def __init__(self, body: Any) -> None:
        self.body: FunctionType = device_function(body)

    @cached_property
    def _on_cpu(self) -> CpuLoop:
        # As a helper, the body would be compiled anew for each of the passes that make the loop parallel.
        body = numba.njit(**HELPER_OPTIONS)(self.body)
        return CpuLoop(self._named(type(self)._loop, globals() | {"_body": body}))

    def _named(self, function: FunctionType, scope: dict[str, Any]) -> FunctionType:
        """Numba names a cache entry after the function, and expires it with the function's file.

        Both must be the body's, and the name must also follow its helpers, which may be in other files.
        """
        copy = FunctionType(function.__code__.replace(co_filename=self.body.__code__.co_filename), scope)
        copy.__qualname__ = f"{self.body.__name__}_{_digest(self.body)}"
        return copy


class GatherKernel(Kernel):
    """`kernel(count, *arguments)` calls `body(i, *arguments)` for every i below `count`."""

    _loop = _each

    def __call__(self, count: int, *arguments: object) -> None:
        if _is_for_cuda(arguments):
            _launch_on_cuda(self.body, count, arguments)
        else:
            self._on_cpu(count, _for_numba(arguments))


class ScatterKernel(Kernel):
    """`kernel(count, target, *arguments)` calls `body(i, first_row, end_row, target, *arguments)`.

    On a CPU each thread visits every element but adds only to its own rows of `target`. So there are no
    races, and sums keep their order: the result is the same to the bit for any number of threads.
    """

    _loop = _each_on_every_thread

    def __call__(self, count: int, target: Tensor, *arguments: object) -> None:
        if _is_for_cuda((target,)):
            _launch_on_cuda(self.body, count, (0, len(target), target, *arguments))
        else:
            self._on_cpu(count, numba.get_num_threads(), len(target), _for_numba((target, *arguments)))


gather_kernel, scatter_kernel = GatherKernel, ScatterKernel


def kernel_array(tensor: Tensor) -> Any:
    """The same memory, as kernels take it. They take tensors too, but convert them at every call."""
    if tensor.is_cuda:
        return import_module("anerf.kernels.cuda").cuda.as_cuda_array(tensor.detach(), sync=False)
    return tensor.detach().numpy()


def is_simulated() -> bool:
    return numba.config.ENABLE_CUDASIM  # type: ignore[attr-defined]


def require_kernels_on(device: torch.device) -> None:
    if device.type == "cuda":
        release = (torch.version.cuda or "13").split(".")[0]
        require(
            find_spec("numba_cuda"),
            f"the GPU kernels need numba-cuda: `pip install 'numba-cuda[cu{release}]'`, or add device=cpu",
        )


def use_threads(count: int) -> None:
    numba.set_num_threads(min(count, available_threads()))
    torch.set_num_threads(count)


def available_threads() -> int:
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def _is_for_cuda(arguments: tuple[object, ...]) -> bool:
    """By the first argument, which is always an array."""
    first = arguments[0]
    return is_simulated() or (
        first.is_cuda if isinstance(first, Tensor) else not isinstance(first, np.ndarray)
    )


def _launch_on_cuda(body: FunctionType, count: int, arguments: tuple[object, ...]) -> None:
    import_module("anerf.kernels.cuda").launch(body, count, _for_numba(arguments))


def _for_numba(arguments: tuple[object, ...]) -> tuple[object, ...]:
    def convert(argument: object) -> object:
        if isinstance(argument, Tensor):
            return kernel_array(argument)
        return np.float32(argument) if isinstance(argument, float) else argument

    return tuple(map(convert, arguments))


def _digest(function: FunctionType) -> str:
    code = function.__code__
    constants = [function.__globals__.get(name) for name in code.co_names]
    numbers = [
        value for value in (*code.co_consts, *constants) if isinstance(value, int | float | np.number | tuple)
    ]
    helpers = [_digest(helper) for helper in helpers_of(function).values()]
    return hashlib.sha256(
        repr((code.co_code, code.co_names, numbers, helpers, HELPER_OPTIONS)).encode()
    ).hexdigest()[:8]
