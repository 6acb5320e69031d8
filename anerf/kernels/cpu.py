"""Compiles a kernel for this processor, and runs it on torch's own threads."""

import ctypes
from collections.abc import Callable
from ctypes import c_char_p, c_int64, c_void_p

import llvmlite.binding as llvm
import torch

from anerf.errors import require
from anerf.kernels.compiling import ENTRY, cached, optimise
from anerf.kernels.program import Program

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

# Of torch's stable C interface: calls `function(first, end, context)` on each thread, with its share.
_parallel_for = ctypes.CDLL(torch._C.__file__).torch_parallel_for
_parallel_for.argtypes = c_int64, c_int64, c_int64, c_void_p, c_char_p

_ENTRY = """
define void @kernel(i64 %first, i64 %end, ptr %packed) {
  %unread = alloca ptr
  call i32 @loop(ptr %unread, ptr %unread, i64 %first, i64 %end, ptr %packed)
  ret void
}
"""
_PROCESSOR = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
_engines: list[llvm.ExecutionEngine] = []  # They own the kernels' machine code.


def load(program: Program) -> Callable[[int, bytes], object]:
    """A function of how many elements or rows there are to share out, and of the packed arguments."""
    return _loaded(program.body.__name__, program.description(), lambda: _compile(program))


def load_code(code: str) -> Callable[[int, bytes], object]:
    """Likewise, of an entry that is already in LLVM's language, and needs no optimiser."""
    return _loaded("fused", code, lambda: _machine().emit_object(llvm.parse_assembly(code)))


def _loaded(name: str, description: str, compile: Callable[[], bytes]) -> Callable[[int, bytes], object]:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(cached(name, f"{description} {_PROCESSOR}", compile)))
    engine.finalize_object()
    _engines.append(engine)
    address = engine.get_function_address(ENTRY)
    return lambda count, packed: _parallel_for(0, count, 1, address, packed)


def _compile(program: Program) -> bytes:
    from anerf.kernels.lowering import lower

    module, machine = lower(program, _ENTRY, atomic=False), _machine()
    for name in optimise(module, machine):
        require(hasattr(ctypes.CDLL(None), name), f"{program.body.__name__}: a kernel cannot call {name}")
    return machine.emit_object(module)


def _machine() -> llvm.TargetMachine:
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        *_PROCESSOR, opt=3, jit=True
    )
