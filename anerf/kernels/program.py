"""A kernel's body with the types of its arguments, and all that its compiled code depends on."""

from types import CodeType, FunctionType, ModuleType
from typing import NamedTuple

import numpy as np

from anerf.kernels.source import DEVICE_FUNCTIONS


class Argument(NamedTuple):
    dtype: str  # By NumPy's name for it.
    ndim: int | None = None  # None for a number.
    contiguous: bool = True


class Program(NamedTuple):
    body: FunctionType
    arguments: tuple[Argument, ...]
    size: int  # Of the packed arguments, in bytes.
    shares_rows: bool  # Whether threads share out the first argument's rows, and not the elements.

    def description(self) -> str:
        """Follows the helpers and constants that the body names, which may be in other files."""
        return repr([_described(self.body), *self[1:]])


def _described(value: object, names: tuple[str, ...] = ()) -> object:
    if isinstance(value, FunctionType) and value in DEVICE_FUNCTIONS:
        names = _names_in(value.__code__)
        cells = (cell.cell_contents for cell in value.__closure__ or ())
        parts = value.__code__, value.__defaults__, *cells, *map(value.__globals__.get, names)
        return [_described(part, names) for part in parts]
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, _described(value.co_consts)
    if isinstance(value, ModuleType):
        members = (vars(value).get(name) for name in names)
        return value.__name__, [_described(part) for part in members if not isinstance(part, ModuleType)]
    if isinstance(value, tuple):
        return [_described(part) for part in value]
    if isinstance(value, np.ndarray):
        return value.dtype, value.tolist()
    return getattr(value, "__name__", value)


def _names_in(code: CodeType) -> tuple[str, ...]:
    return sum((_names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType)), code.co_names)
