"""What the readers of the several formats share. Each raises ValueError with what is wrong, and the cure."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from jaxtyping import Float, Shaped

from anerf.geometry.surface import Surface

METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "um": 1e-6, "in": 0.0254, "ft": 0.3048}
CUT_SHORT = "it is cut short; copy or export it again"
TOO_LONG = "it holds more data than its header declares; export it again"


def check_count(count: int, limit: int, what: str = "points") -> None:
    if count > limit:
        raise ValueError(
            f"it has {count:,} {what}, over the limit of {limit:,}; "
            "thin it, or raise max_points if there is memory for it"
        )


def check_lines(path: Path, limit: int) -> None:
    count = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            count += block.count(b"\n") or block.count(b"\r")
    check_count(count, limit, "lines")


def remaining_bytes(file: BinaryIO) -> Shaped[np.ndarray, "n"]:
    return np.fromfile(file, np.uint8, os.fstat(file.fileno()).st_size - file.tell())


def remaining_numbers(file: BinaryIO) -> Float[np.ndarray, "n"]:
    """However they are broken into lines."""
    numbers = bytearray()
    while block := file.read(1 << 18) + file.readline():
        try:
            with warnings.catch_warnings(action="ignore"):  # Of a blank block.
                line = block.replace(b"\n", b" ").replace(b"\r", b" ")
                numbers += np.loadtxt([line], comments=None, ndmin=1, encoding="latin-1").data
        except ValueError as error:
            raise ValueError(f"it is damaged ({str(error).split(' at row')[0]}); export it again") from error
    return np.frombuffer(numbers)


def cloud_from_fields(fields: Mapping[str, Shaped[np.ndarray, "n"]], normal_names: Sequence[str]) -> Surface:
    def stacked(names: Sequence[str], kind: type) -> Float[np.ndarray, "n 3"] | None:
        has_all = all(name in fields and fields[name].ndim == 1 for name in names)
        return np.stack([fields[name] for name in names], 1, dtype=kind) if has_all else None

    if (points := stacked("xyz", np.float64)) is None:
        raise ValueError("its points have no x, y and z; export them with those")
    return Surface(points, normals=stacked(normal_names, np.float32))
