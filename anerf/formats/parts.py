"""What the readers of the several formats share."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
from jaxtyping import Int, Shaped
from numpy.lib.recfunctions import structured_to_unstructured

from anerf.geometry.surface import Surface

CUT_SHORT = "it is cut short; copy or export it again"


def check_count(count: int, limit: int, what: str = "points") -> None:
    if count > limit:
        raise ValueError(
            f"it has {count:,} {what}, over the limit of {limit:,}; "
            "thin it, or raise max_points if there is memory for it"
        )


def count_lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 20), b""))


def bytes_left(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size - file.tell()


def binary_records(file: BinaryIO, record: np.dtype, count: int) -> Shaped[np.ndarray, "count"]:
    if bytes_left(file) < count * record.itemsize:
        raise ValueError(CUT_SHORT)
    return np.frombuffer(file.read(count * record.itemsize), record, count)


def text_records(file: BinaryIO, record: np.dtype, count: int) -> Shaped[np.ndarray, "count"]:
    """One record a line. Every field is read as float64, to keep all the digits that were written."""
    wide = np.dtype([(name, "f8", record[name].shape) for name in record.names or ()])
    try:
        with warnings.catch_warnings(action="ignore"):  # An empty file is reported below.
            records = np.loadtxt(filled_lines(file, count), wide, ndmin=1)
    except ValueError as error:
        raise ValueError(f"it is cut short or damaged ({str(error).split(';')[0]})") from error
    if len(records) < count:
        raise ValueError(CUT_SHORT)
    return records


def filled_lines(file: BinaryIO, count: int) -> Iterator[bytes]:
    return islice(filter(bytes.strip, file), count)


def cloud_from_records(records: Shaped[np.ndarray, "n"], normal_names: Sequence[str]) -> Surface:
    names = set(records.dtype.names or ())
    if not names >= {"x", "y", "z"}:
        raise ValueError("its points have no x, y and z")
    points = structured_to_unstructured(records[["x", "y", "z"]]).astype(np.float64)
    if not names >= set(normal_names):
        return Surface(points)
    return Surface(points, normals=structured_to_unstructured(records[list(normal_names)]).astype(np.float32))


def triangulate(polygons: Iterable[Sequence[int]]) -> Int[np.ndarray, "m 3"]:
    """Fans, which are exact for convex polygons."""
    fans = [(ring[0], ring[i], ring[i + 1]) for ring in polygons for i in range(1, len(ring) - 1)]
    if not fans:
        raise ValueError("none of its faces has three corners")
    return np.array(fans, np.int64)
