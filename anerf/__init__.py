"""ActiveNeRF: accurate surfaces from posed images taken with a projector off and on."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anerf.api import export, reconstruct
    from anerf.capture.arrays import Capture
    from anerf.errors import AnerfError, FailedRun
    from anerf.library import load_run

__all__ = ["AnerfError", "Capture", "FailedRun", "export", "load_run", "reconstruct"]

# Imported on first use: torch takes seconds to load.
_HOMES = {
    "AnerfError": "anerf.errors",
    "Capture": "anerf.capture.arrays",
    "FailedRun": "anerf.errors",
    "export": "anerf.api",
    "load_run": "anerf.library",
    "reconstruct": "anerf.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'anerf' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
