"""tinycudann and nerfacc's CUDA kernels: used where they load, and demanded only if the user says so."""

import logging
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Literal

import torch

from anerf.errors import require

logger = logging.getLogger(__name__)

Use = Literal["auto", "always", "never"]


@dataclass(frozen=True)
class CudaLibraries:
    tinycudann: Use
    nerfacc: Use

    def load_tinycudann(self, device: torch.device) -> ModuleType | None:
        return _load("tinycudann", self.tinycudann, device)

    def has_nerfacc_kernels(self, device: torch.device) -> bool:
        """Only if they were built when it was installed.

        Otherwise nerfacc builds them at first use. That fails under torch 2.13, in every run anew, and waits
        for ever on the lock of a build that was killed.
        """
        return _load("nerfacc.csrc", self.nerfacc, device) is not None

    def require_demanded(self, device: torch.device) -> None:
        """Only training asks this, so that a checkpoint still opens on a machine without them."""
        require(
            self.tinycudann != "always" or self.load_tinycudann(device),
            "model.cuda.tinycudann=always needs a CUDA device and tinycudann: "
            "install it as docs/install.md says, or choose auto",
        )
        require(
            self.nerfacc != "always" or self.has_nerfacc_kernels(device),
            "model.cuda.nerfacc=always needs a CUDA device, and a nerfacc installed with its kernels: "
            "see docs/install.md, or choose auto",
        )


def _load(name: str, use: Use, device: torch.device) -> ModuleType | None:
    if use == "never" or device.type != "cuda":
        return None
    try:
        return import_module(name)
    except (ImportError, OSError, RuntimeError) as error:  # Missing, or built for another torch or GPU.
        logger.info("%s does not load: %s", name, str(error).partition("\n")[0])
        return None
