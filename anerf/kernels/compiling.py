"""What both devices' compilers share: LLVM's optimiser, and the cache on disk."""

import hashlib
import logging
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm
from platformdirs import user_cache_path

logger = logging.getLogger(__name__)

ENTRY = "kernel"


def optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> list[str]:
    """Inlines everything into the entry. Returns the C functions that it still calls."""
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != ENTRY:
            value.linkage = "internal"
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    builder.getModulePassManager().run(module, builder)
    return [f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")]


def cached(name: str, description: str, compile: Callable[[], bytes]) -> bytes:
    """`compile()`, from an earlier process if the `description` of all that goes into it has not changed."""
    digest = hashlib.sha256(f"{description} {_compiler()}".encode()).hexdigest()
    folder = os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("anerf", appauthor=False) / "kernels"
    path = Path(folder) / f"{name}-{digest[:24]}"
    with suppress(OSError, zlib.error):  # zlib's checksum refuses a file that is half written.
        return zlib.decompress(path.read_bytes())
    _say_once(logging.INFO, "compiling the kernels, for this run and later ones")
    code = compile()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(zlib.compress(code))
    except OSError:
        _say_once(logging.WARNING, f"cannot write to {folder}, so each run compiles: set NUMBA_CACHE_DIR")
    return code


@cache
def _compiler() -> object:
    """llvmlite's version stands for Numba's too, which is slow to import."""
    files = (Path(__file__).with_name(f"{name}.py") for name in ("lowering", "compiling", "cpu", "cuda"))
    return llvmlite.__version__, [zlib.crc32(file.read_bytes()) for file in files]


@cache
def _say_once(level: int, message: str) -> None:
    logger.log(level, message)
