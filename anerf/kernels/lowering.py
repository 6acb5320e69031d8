"""From a kernel's body to LLVM code that suits either device, by Numba. Loaded only to compile."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import FunctionType
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, register_jitable, type_callable

from anerf.kernels.program import Argument, Program
from anerf.kernels.source import DEVICE_FUNCTIONS, add_to

# Kernels allocate nothing and Python never calls them: they need no reference counts and no wrappers.
# No fastmath, so that both devices round alike.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "forceinline": True,
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
}

_body: Any = None  # Each kernel compiles its own copy of a loop, in which this is that kernel's.


def _over_elements(first: int, end: int, packed: Any) -> None:
    _, arguments = packed[0]
    for i in range(first, end):
        # By way of an unsigned type, so that the compiler can drop every test for a negative index.
        _body(np.int64(np.uint32(i)), *arguments)


def _over_rows(first: int, end: int, packed: Any) -> None:
    count, arguments = packed[0]
    for i in range(count):
        _body(np.int64(np.uint32(i)), first, end, *arguments)


def lower(program: Program, entry: str, atomic: bool) -> llvm.ModuleRef:
    """`entry` is LLVM code that calls `i32 @loop(ptr result, ptr error, i64 first, i64 end, ptr packed)`."""
    for function in DEVICE_FUNCTIONS:
        _register(function)
    source = _over_rows if program.shares_rows else _over_elements
    loop = numba.njit(**_OPTIONS)(FunctionType(source.__code__, globals() | {"_body": program.body}))
    packed = types.Tuple([types.int64, types.Tuple(list(map(_numba_type, program.arguments)))])
    signature = types.int64, types.int64, types.CPointer(packed)
    with _unoptimised():
        loop.compile(signature)
    name = loop.overloads[signature].fndesc.mangled_name
    module = llvm.parse_assembly(loop.inspect_llvm(signature) + entry.replace("@loop", f'@"{name}"'))
    for adder in [function.name for function in module.functions if function.name.startswith("add_to.")]:
        module.link_in(llvm.parse_assembly(_adder(adder.removeprefix("add_to."), atomic)))
    return module


@cache
def _register(function: FunctionType) -> None:
    register_jitable(**_OPTIONS)(function)


def _numba_type(argument: Argument) -> types.Type:
    number = numba.from_dtype(np.dtype(argument.dtype))
    if argument.ndim is None:
        return number
    return types.Array(number, argument.ndim, "C" if argument.contiguous else "A")


@contextmanager
def _unoptimised() -> Iterator[None]:
    """Numba would tune the code for this processor. Each device's compiler does that for itself."""
    config: Any = numba.config
    before, config.OPT = config.OPT, type(config.OPT)(0)
    try:
        yield
    finally:
        config.OPT = before


@type_callable(add_to)
def _type_add_to(context: Any) -> Any:
    return lambda array, index, value: types.none if len(index) == array.ndim else None


@lower_builtin(add_to, types.Array, types.BaseTuple, types.Any)
def _call_adder(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Numba compiles a helper once for both devices, so the addition itself is linked in afterwards."""
    (array_type, index_types, value_type), (array, index, value) = signature.args, values
    index = [
        context.cast(builder, builder.extract_value(index, axis), index_type, types.intp)
        for axis, index_type in enumerate(index_types)
    ]
    array = context.make_array(array_type)(context, builder, array)
    address = cgutils.get_item_pointer(context, builder, array_type, array, index)
    value = context.cast(builder, value, value_type, array_type.dtype)
    name, shape = f"add_to.{value.type}", ir.FunctionType(ir.VoidType(), [address.type, value.type])
    llvm.add_symbol(name, 1)  # Numba wants an address for its own machine code, which never runs.
    builder.call(cgutils.get_or_insert_function(builder.module, shape, name), [address, value])
    return context.get_dummy_value()


def _adder(kind: str, atomic: bool) -> str:
    add = "add" if kind.startswith("i") else "fadd"
    if atomic:
        steps = f"atomicrmw {add} ptr %at, {kind} %value monotonic"
    else:
        steps = f"%old = load {kind}, ptr %at  %new = {add} {kind} %old, %value  store {kind} %new, ptr %at"
    return f"define void @add_to.{kind}(ptr %at, {kind} %value) {{ {steps}  ret void }}"
