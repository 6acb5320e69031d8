"""`@fused` runs a formula for one ray, written in torch, as one loop over the rays; so too its gradient.

On a CPU, torch spends longer on calling each of a formula's small operations than on its arithmetic, and uses
one core for them. `torch.compile` would need a C++ compiler, and longer to load than a run takes.

Such a function treats each ray by itself, and uses only the methods of `Traced`. Its positional tensors have
the rays along their first axis, as its results do. All rays share its keyword tensors, those without an axis,
and its numbers. Any of these may stand in tuples, lists and dataclasses. It may branch only on None and
bools, and a tensor of indices reaches it as None.

On a GPU, with `backend=torch`, and with any other argument than numbers and tensors of float32 or bool,
it runs as it is written. Fused, it sees a batch of one ray, `log1p` is only as exact as `log`, and at a tie
`minimum` gives its whole gradient to the first.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import is_dataclass
from functools import cache, wraps
from math import prod
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from anerf.kernels import Backend
from anerf.kernels.fusing.formula import Formula, Kind
from anerf.kernels.fusing.loops import LANES

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_MOST_SHARED = 1000  # Numbers. A larger network is slow to compile, and torch multiplies it well.
_backend: Backend = "numba"


def use_backend(backend: Backend) -> None:
    global _backend
    _backend = backend


def fused(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @cache
    def compiled(
        positional: Any, named: Any, names: Any, kinds: Sequence[Kind]
    ) -> tuple[Formula, Any] | None:
        """And the structure of its results."""
        if sum(prod(shape) for kind, shape in kinds if kind == "shared") > _MOST_SHARED:
            return None

        def as_written(leaves: Iterator[Any]) -> tuple[list[Any], Any]:
            arguments, results = _rebuilt(positional, leaves), list[Any]()
            keywords = dict(zip(names, _rebuilt(named, leaves), strict=True))
            return results, _flattened(function(*arguments, **keywords), results)

        formula = Formula(kinds, lambda leaves: as_written(iter(leaves))[0])
        with torch.enable_grad():
            results, structure = as_written(formula.arguments())
        formula.compile(results)
        return formula, structure

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        leaves: list[Any] = []
        positional, own = _flattened(arguments, leaves), len(leaves)
        named = _flattened(tuple(keywords.values()), leaves)
        count, kinds = _kinds(leaves, own) if _backend == "numba" else (0, ())
        if count < LANES or not (found := compiled(positional, named, tuple(keywords), kinds)):
            return function(*arguments, **keywords)
        return cast(Result, _rebuilt(found[1], iter(found[0](count, leaves))))

    return call


def _kinds(leaves: Sequence[Any], own: int) -> tuple[int, tuple[Kind, ...]]:
    """And how many rays there are, or 0 if these cannot be fused. The first `own` are positional."""
    kinds, counts = list[Kind](), set()
    for place, leaf in enumerate(leaves):
        if isinstance(leaf, int | float | np.number):
            kinds.append(("number", ()))
            continue
        if not isinstance(leaf, Tensor):  # If `Traced`, it becomes part of the fused function that called it.
            return 0, ()
        dtype, shape = leaf.dtype if leaf.is_cpu else None, tuple(leaf.shape)
        if place < own and shape and dtype in (torch.float32, torch.bool):
            kinds.append(("truths" if dtype is torch.bool else "rays", shape[1:]))
            counts.add(shape[0])
        elif dtype is torch.float32:
            kinds.append(("shared", shape))
        else:
            return 0, ()
    return counts.pop() if len(counts) == 1 else 0, tuple(kinds)


def _flattened(value: Any, leaves: list[Any]) -> Any:
    """Its structure. Its tensors and numbers are appended to `leaves`."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Tensor):
        if value.dtype is torch.long:
            return None
    elif isinstance(value, tuple | list):
        return tuple, *[_flattened(part, leaves) for part in value]
    elif is_dataclass(value):
        return type(value), *[_flattened(part, leaves) for part in vars(value).values()]
    leaves.append(value)
    return ...


def _rebuilt(structure: Any, leaves: Iterator[Any]) -> Any:
    if not isinstance(structure, tuple):
        return next(leaves) if structure is ... else structure
    parts = [_rebuilt(part, leaves) for part in structure[1:]]
    return tuple(parts) if structure[0] is tuple else structure[0](*parts)
