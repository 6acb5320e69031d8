"""Which device, kernels and threads do the work."""

import logging
import re
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import torch

from anerf.errors import AnerfError, require
from anerf.kernels import Backend
from anerf.kernels.cases import CASES, matches_twin
from anerf.runs.process import available_cores, reuse_freed_memory

logger = logging.getLogger(__name__)

# Read now, since an earlier run in this process may set fewer.
ALL_THREADS = min(torch.get_num_threads(), len(available_cores()))


@dataclass(frozen=True)
class Hardware:
    device: str
    backend: Backend
    threads: int | None

    def __post_init__(self) -> None:
        require(
            re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device),
            f"device={self.device}: choose auto, cpu, cuda or cuda:N",
        )
        require(self.threads is None or self.threads >= 1, "threads must be 1 or more")

    def prepare(self) -> torch.device:
        """Sets this process up. What was asked for and is missing is an error."""
        torch.set_num_threads(self.threads or ALL_THREADS)
        reuse_freed_memory()
        device = torch.device(_best_device(self.backend) if self.device == "auto" else self.device)
        if device.type == "cuda":
            try:
                _check_gpu(device.index or 0, self.backend)
            except AnerfError as fault:
                raise AnerfError(f"device={self.device}, but {fault}, or use device=cpu") from fault
            torch.cuda.set_device(device.index or 0)
        return device


@contextmanager
def sparing_a_core() -> Iterator[None]:
    """For torch beside a busy thread. With every core it would wait, at each operation, for the busy one."""
    threads = torch.get_num_threads()
    torch.set_num_threads(max(threads - 1, 1))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@cache
def _best_device(backend: Backend) -> str:
    try:
        _check_gpu(0, backend)
    except AnerfError as fault:
        if torch.cuda.device_count() or shutil.which("nvidia-smi"):  # That comes with NVIDIA's driver.
            logger.warning("using the CPU, as %s", fault)
        return "cpu"
    return "cuda"


@cache
def _check_gpu(index: int, backend: Backend) -> None:
    """Raises with the cause and its cure."""
    device, count = torch.device("cuda", index), torch.cuda.device_count()
    require(
        count or torch.version.cuda,
        "this torch has no CUDA: for an NVIDIA GPU, install a CUDA build from pytorch.org",
    )
    require(count, "torch finds no GPU: for an NVIDIA GPU, install its driver")
    require(index < count, f"torch finds no GPU beyond cuda:{count - 1}: choose another")
    with _explained(
        "torch cannot use the GPU", "free it, or install a torch for its driver from pytorch.org"
    ):
        torch.ones(1, device=device).sum().item()
    for name in CASES if backend == "numba" else ():
        with _explained(
            f"the {name} kernel fails on the GPU", "update NVIDIA's driver, or add backend=torch"
        ):
            require(matches_twin(name, device), "it differs from its twin")


@contextmanager
def _explained(what: str, cure: str) -> Iterator[None]:
    """Torch, LLVM and the driver fail in many ways, and torch also warns of it at length."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:
        cause = re.split(r"\. |\n", str(error))[0]
        raise AnerfError(f"{what} ({cause}): {cure}") from error
