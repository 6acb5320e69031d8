"""The chosen frames of a recording. A run keeps them, so that it never needs the recording again."""

import hashlib
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from jaxtyping import Float, UInt8

from anerf.errors import AnerfError
from anerf.geometry.camera import Intrinsics
from anerf.runs.files import atomic_path, short_hash

_SAMPLES, _SAMPLE_BYTES = 64, 2**16


@dataclass(frozen=True, eq=False)
class Frames:
    fingerprint: str  # Of the recording.
    total: int  # Of the frames that were read, which `numbers` count.
    numbers: list[int]
    images: UInt8[np.ndarray, "views imagers height width"]
    lens: Intrinsics
    right_position: Float[np.ndarray, "3"] | None
    times: Float[np.ndarray, "views"] | None = None  # Seconds.

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = vars(self) | {"lens": astuple(self.lens)[:4]}
        with atomic_path(path) as partial:
            np.savez(partial, **{name: values for name, values in arrays.items() if values is not None})


def read_frames(path: Path) -> Frames:
    try:
        with np.load(path) as kept:
            images, (fx, fy, cx, cy) = kept["images"], kept["lens"].tolist()
            lens = Intrinsics(fx, fy, cx, cy, images.shape[3], images.shape[2])
            fingerprint, total, numbers = (
                kept[name].tolist() for name in ("fingerprint", "total", "numbers")
            )
            return Frames(
                fingerprint, total, numbers, images, lens, kept.get("right_position"), kept.get("times")
            )
    except (BadZipFile, EOFError, LookupError, ValueError) as error:
        raise AnerfError(
            f"{path} is cut short: restore it, or remove it to read the recording again"
        ) from error


def fingerprint_of(recording: Path) -> str:
    """From its size and pieces all through it, since it may be many gigabytes long."""
    if recording.is_dir():
        return short_hash([fingerprint_of(file) for file in sorted(recording.glob("[!.]*.*"))], 64)
    size = recording.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with recording.open("rb") as file:
        for sample in range(_SAMPLES):
            file.seek(size * sample // _SAMPLES)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()
