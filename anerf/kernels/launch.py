"""Runs a function of one element over all elements, on the device that its tensors are on.

A kernel's body is written once, for a single index. `gather_kernel` is for bodies that write only their
own outputs, `scatter_kernel` for those that add into a shared array. Its arguments are tensors, and numbers,
which it gets as int64 or float32.
"""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from anerf.kernels import cpu, cuda
from anerf.kernels.program import Argument, Program
from anerf.kernels.source import add_to, device_function

__all__ = ["add_to", "device_function", "gather_kernel", "scatter_kernel"]


# What packs the arguments, what runs the code, and whether threads share out rows.
Loaded = tuple[Callable[..., bytes], Callable[[int, bytes], object], bool]


class Kernel:
    def __init__(self, body: Any) -> None:
        self.body = device_function(body)
        self._loaded: dict[tuple[Any, ...], Loaded] = {}

    def _launch(self, count: int, arguments: tuple[Any, ...]) -> None:
        kinds: list[Any] = []
        values = [count]
        for argument in arguments:
            if isinstance(argument, Tensor):
                kinds.append((argument.dtype, argument.ndim, argument.is_contiguous(), argument.device))
                width = argument.itemsize
                # As Numba lays an array out, after two null pointers.
                values += argument.numel(), width, argument.data_ptr(), *argument.shape
                values += [stride * width for stride in argument.stride()]
            else:
                kinds.append(type(argument))
                values.append(argument)
        key = tuple(kinds)
        if key not in self._loaded:
            self._loaded[key] = self._load(key)
        pack, run, shares_rows = self._loaded[key]
        if count:  # A GPU refuses to launch no threads.
            run(len(arguments[0]) if shares_rows else count, pack(*values))

    def _load(self, kinds: tuple[Any, ...]) -> Loaded:
        layout, arguments, devices = "q", [], set()
        for kind in kinds:
            if isinstance(kind, tuple):
                dtype, ndim, contiguous, device = kind
                layout += f"0q16x{3 + 2 * ndim}q"
                arguments.append(Argument(str(dtype).removeprefix("torch."), ndim, contiguous))
                devices.add(device)
            else:
                is_float = issubclass(kind, float | np.floating)
                layout += "f" if is_float else "q"
                arguments.append(Argument("float32" if is_float else "int64"))
        if len(devices) != 1:
            raise ValueError(f"{self.body.__name__} needs its tensors on one device, not on {devices}")
        packer, device = struct.Struct(layout + "0q"), devices.pop()
        shares_rows = isinstance(self, ScatterKernel) and not _is_gpu(device)
        program = Program(self.body, tuple(arguments), packer.size, shares_rows)
        return packer.pack, cuda.load(program, device) if _is_gpu(device) else cpu.load(program), shares_rows


class GatherKernel(Kernel):
    """`kernel(count, *arguments)` calls `body(i, *arguments)` for every i below `count`."""

    def __call__(self, count: int, *arguments: object) -> None:
        self._launch(count, arguments)


class ScatterKernel(Kernel):
    """`kernel(count, target, *arguments)` calls `body(i, first_row, end_row, target, *arguments)`.

    On a CPU each thread visits every element but adds only to its own rows of `target`. So there are no
    races, and sums keep their order: the result is the same to the bit for any number of threads.
    """

    def __call__(self, count: int, target: Tensor, *arguments: object) -> None:
        every_row = (0, len(target)) if _is_gpu(target.device) else ()
        self._launch(count, (*every_row, target, *arguments))


gather_kernel, scatter_kernel = GatherKernel, ScatterKernel


def _is_gpu(device: torch.device) -> bool:
    return device.type != "cpu"
