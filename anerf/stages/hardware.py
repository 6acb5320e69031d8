"""Which device, kernels and threads do the work."""

import re
from dataclasses import dataclass

import cv2
import torch

from anerf.errors import require
from anerf.kernels import Backend
from anerf.kernels.launch import available_threads, require_kernels_on, use_threads
from anerf.runs.process import reuse_freed_memory

# Read now, since an earlier run in this process may set fewer.
_ALL_THREADS = min(torch.get_num_threads(), available_threads())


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
        automatic = "cuda" if torch.cuda.is_available() else "cpu"
        device = torch.device(automatic if self.device == "auto" else self.device)
        if device.type == "cuda":
            count = torch.cuda.device_count()
            require(
                (device.index or 0) < count,
                f"device={self.device}, but torch finds {count} GPUs: use device=cpu",
            )
            torch.cuda.set_device(device.index or 0)
        if self.backend == "numba":
            require_kernels_on(device)
        use_threads(self.threads or _ALL_THREADS)
        cv2.setNumThreads(self.threads or _ALL_THREADS)
        reuse_freed_memory()
        return device
