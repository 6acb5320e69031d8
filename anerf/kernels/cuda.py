"""Compiles a kernel to PTX with LLVM, and has NVIDIA's driver run it, a thread an element."""

import ctypes
import re
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_void_p
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import llvmlite.binding as llvm
import torch

from anerf.errors import AnerfError, require
from anerf.kernels.compiling import ENTRY, cached, optimise
from anerf.kernels.program import Program

_TRIPLE = "nvptx64-nvidia-cuda"
# The oldest GPU that torch knows, and CUDA 11's PTX. The driver compiles that for its own GPU, and caches it.
_TARGET = "sm_50", "+ptx70"
_THREADS_PER_BLOCK = 128

# The first of the packed arguments is the number of elements.
_ENTRY = """
define ptx_kernel void @kernel(ptr byval([SIZE x i8]) align 8 %packed) {
  %unread = alloca ptr
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %width = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %first = mul i32 %block, %width
  %index = add i32 %first, %thread
  %i = zext i32 %index to i64
  %end = add i64 %i, 1
  %count = load i64, ptr %packed
  %wanted = icmp slt i64 %i, %count
  br i1 %wanted, label %work, label %done
work:
  call i32 @loop(ptr %unread, ptr %unread, i64 %i, i64 %end, ptr %packed)
  br label %done
done:
  ret void
}
"""
_INSTRUCTION = re.compile(r"(sqrt|floor|ceil|trunc)(f?)")  # C's functions that a GPU has built in,
_NO_INSTRUCTION = re.compile(r"llvm\.(sin|cos|pow|exp2?|log2?|log10)\.f(32|64)")  # and LLVM's that it lacks.


def load(program: Program, device: torch.device) -> Callable[[int, bytes], None]:
    """A function of the number of elements, and of the packed arguments."""
    context, module, function = _context(device.index or 0), c_void_p(), c_void_p()
    code = cached(program.body.__name__, f"{program.description()} {_TARGET}", lambda: compile_ptx(program))
    _call_in(context, "cuModuleLoadData", byref(module), code)
    _call_in(context, "cuModuleGetFunction", byref(function), module, ENTRY.encode())

    def launch(count: int, packed: bytes) -> None:
        shape = -(-count // _THREADS_PER_BLOCK), 1, 1, _THREADS_PER_BLOCK, 1, 1
        stream = c_void_p(torch.cuda.current_stream(device).cuda_stream)
        _call_in(context, "cuLaunchKernel", function, *shape, 0, stream, byref(c_char_p(packed)), None)

    return launch


def compile_ptx(program: Program) -> bytes:
    from anerf.kernels.lowering import lower

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(_TRIPLE).create_target_machine(*_TARGET, opt=3, codemodel="default")
    module = lower(program, _ENTRY.replace("SIZE", str(program.size)), atomic=True)
    module.triple, module.data_layout = _TRIPLE, str(machine.target_data)
    _link_mathematics(module)
    missing = optimise(module, machine)
    require(not missing, f"{program.body.__name__}: a kernel cannot call {', '.join(missing)}")
    return machine.emit_assembly(module).encode()


def _link_mathematics(module: llvm.ModuleRef) -> None:
    """From NVIDIA's libdevice, which comes with Triton, which comes with torch."""
    for function in module.functions:
        if match := _INSTRUCTION.fullmatch(function.name):
            function.name = f"llvm.{match[1]}.f{32 if match[2] else 64}"
        elif match := _NO_INSTRUCTION.fullmatch(function.name):
            function.name = f"__nv_{match[1]}{'f' if match[2] == '32' else ''}"
        elif function.is_declaration and not function.name.startswith("llvm."):
            function.name = f"__nv_{function.name}"
    if any(function.name.startswith("__nv_") for function in module.functions):
        library = llvm.parse_bitcode(_libdevice().read_bytes())
        library.triple, library.data_layout = module.triple, module.data_layout
        module.link_in(library)


def _libdevice() -> Path:
    if not (triton := find_spec("triton")):
        raise AnerfError("a kernel's mathematics needs a file of Triton's: `pip install triton`")
    return Path(str(triton.origin)).parent / "backends/nvidia/lib/libdevice.10.bc"


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _context(index: int) -> c_void_p:
    """The one that torch uses."""
    device, context = c_int(), c_void_p()
    _call("cuDeviceGet", byref(device), index)
    _call("cuDevicePrimaryCtxRetain", byref(context), device)
    return context


def _call_in(context: c_void_p, name: str, *arguments: object) -> None:
    """Autograd's threads may have no context yet."""
    _call("cuCtxPushCurrent_v2", context)
    try:
        _call(name, *arguments)
    finally:
        _call("cuCtxPopCurrent_v2", byref(c_void_p()))


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_driver(), name)(*arguments):
        text = c_char_p()
        _driver().cuGetErrorString(status, byref(text))
        raise RuntimeError(f"{name}: {(text.value or b'error %d' % status).decode()}")
