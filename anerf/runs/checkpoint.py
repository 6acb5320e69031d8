"""Checkpoints: versioned plain data, which `torch.load(weights_only=True)` opens."""

import io
import pickle
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import torch

from anerf.errors import AnerfError, require
from anerf.runs.files import atomic_path
from anerf.runs.migration import migrate
from anerf.runs.origin import Origin

FORMAT_VERSION = 5


@dataclass(frozen=True)
class Checkpoint:
    config: dict[str, Any]
    scene: dict[str, Any]
    capture_digest: str  # Of the training views, so that a run never resumes on other images.
    state: dict[str, Any]  # The trainer's: step, model and optimiser.
    curves: list[dict[str, float]]
    seconds: float  # Of training, over all the times that it was resumed.
    origin: Origin | None = None  # Formats 1 and 2 have none.
    corrections: dict[str, Any] = field(default_factory=dict)  # Of the capture. Likewise.

    def save(self, path: Path) -> None:
        contents = {part.name: getattr(self, part.name) for part in fields(self)}
        packed = io.BytesIO()  # Writing to a file itself, torch would hide why that failed.
        torch.save({"format_version": FORMAT_VERSION, **contents}, packed)
        try:
            with atomic_path(path) as partial:
                partial.write_bytes(packed.getbuffer())
        except OSError as error:
            cure = "make room, and the same command resumes from the last checkpoint"
            raise AnerfError(f"cannot write {path} ({error.strerror}): {cure}") from error


def load_checkpoint(path: Path) -> Checkpoint:
    require(path.is_file(), f"{path} is missing: give the folder that `anerf train` wrote")
    try:
        contents = torch.load(path, map_location="cpu", weights_only=True)
        version = contents.pop("format_version")
        require(
            version in range(1, FORMAT_VERSION + 1),
            f"{path} has format version {version}, not 1 to {FORMAT_VERSION}: upgrade anerf",
        )
        migrate(contents, version)
        return Checkpoint(**contents)
    except (
        RuntimeError,
        EOFError,
        OSError,
        pickle.UnpicklingError,
        LookupError,
        TypeError,
        AttributeError,
    ) as error:
        raise AnerfError(
            f"{path} is cut short or is not an anerf checkpoint: restore it, or train again"
        ) from error
