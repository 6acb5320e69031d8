"""Which device, kernels and threads do the work, and whether it fits in their memory."""

import logging
import re
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from math import prod

import cv2
import torch

from anerf.errors import AnerfError, require
from anerf.kernels import Backend
from anerf.kernels.cases import CASES, matches_twin
from anerf.kernels.fusing import use_backend
from anerf.rendering.scene import Scene
from anerf.runs.process import FreeCores, available_cores, reuse_freed_memory, usable_memory
from anerf.stages.surfaces import ExtractConfig

logger = logging.getLogger(__name__)

# Read now, since an earlier run in this process may set fewer.
ALL_THREADS = min(torch.get_num_threads(), len(available_cores()))
_free_cores = FreeCores()
_BYTES_A_CELL, _BYTES_A_VERTEX = 100, 700  # At their peaks, 111 and 740 were measured.
_GPU_BYTES_A_CELL = 24  # The pyramid, its sum, their gradients, and Adam's two moments.
_VERTICES_A_SQUARED_SIDE = 2  # A ball that fills the grid has 3.5, and a slim figure about half of that.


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
        self.share_cores()
        cv2.setNumThreads(self.threads or -1)
        reuse_freed_memory()
        use_backend(self.backend)
        device = torch.device(_best_device(self.backend) if self.device == "auto" else self.device)
        if device.type == "cuda":
            try:
                _check_gpu(device.index or 0, self.backend)
            except AnerfError as fault:
                raise AnerfError(f"device={self.device}, but {fault}, or use device=cpu") from fault
            torch.cuda.set_device(device.index or 0)
        return device

    def share_cores(self) -> None:
        """Every operation waits for its slowest thread, so one without a core of its own stalls them all."""
        threads = self.threads or min(ALL_THREADS, _free_cores())
        if threads != torch.get_num_threads():
            torch.set_num_threads(threads)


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


def require_room_to_train(scene: Scene, device: torch.device) -> None:
    if scene.grid is None:
        return
    cells, grid = prod(scene.grid.shape), f"a grid of {' × '.join(map(str, scene.grid.shape))} cells"
    _require(grid, _BYTES_A_CELL * cells, usable_memory(), "model.size.resolution")
    if device.type == "cuda":
        free = torch.cuda.mem_get_info(device)[0]
        _require(f"on the GPU, {grid}", _GPU_BYTES_A_CELL * cells, free, "model.size.resolution")


def require_room_to_extract(scene: Scene, extract: ExtractConfig) -> None:
    if scene.grid is not None and extract.method != "fusion":
        vertices = _VERTICES_A_SQUARED_SIDE * prod(scene.grid.shape) ** (2 / 3) * 4**extract.subdivisions
        _require("the mesh", _BYTES_A_VERTEX * vertices, usable_memory(), "extract.subdivisions")


def _require(what: str, needed: float, free: float, key: str) -> None:
    require(
        needed <= free, f"{what} needs {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free: lower {key}"
    )
