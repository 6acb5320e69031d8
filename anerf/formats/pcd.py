"""PCD, the Point Cloud Library's format: ascii, binary and binary_compressed."""

import math
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np
from jaxtyping import Shaped

from anerf.formats.parts import (
    CUT_SHORT,
    TOO_LONG,
    check_count,
    cloud_from_fields,
    remaining_bytes,
    remaining_numbers,
)
from anerf.geometry.surface import Surface

_KINDS = {"F": "f", "I": "i", "U": "u"}
_MOST_LZF_GAIN = 88  # Three bytes can stand for 264.


def read_pcd(path: Path, max_points: int) -> Surface:
    with path.open("rb") as file:
        encoding, count, record = _read_header(file)
        check_count(count, max_points)
        data = remaining_numbers(file).view(np.uint8) if encoding == "ascii" else remaining_bytes(file)
    size, is_packed = count * record.itemsize, encoding == "binary_compressed"
    data = _unpacked(data, size) if is_packed and count else data
    # Binary files may end in padding.
    if len(data) < size or (encoding == "ascii" and len(data) > size):
        raise ValueError(CUT_SHORT if len(data) < size else TOO_LONG)
    fields = {
        # Compressed files hold one whole field after another.
        name: np.frombuffer(data, kind, count, count * offset)
        if is_packed
        else np.frombuffer(data, record, count)[name]
        for name, (kind, offset, *_) in (record.fields or {}).items()
    }
    return cloud_from_fields(fields, ("normal_x", "normal_y", "normal_z"))


def _read_header(file: BinaryIO) -> tuple[str, int, np.dtype]:
    header = {}
    while "DATA" not in header:
        if not (line := file.readline()):
            raise ValueError("it has no DATA line, so it is cut short or not PCD; export it again")
        key, *values = line.decode("utf-8-sig", "replace").split() or [""]
        header[key] = values
    try:
        [encoding], names = header["DATA"], header["FIELDS"]
        count = math.prod(map(int, header.get("POINTS") or header["WIDTH"] + header["HEIGHT"]))
        if encoding not in ("ascii", "binary", "binary_compressed") or count < 0:
            raise ValueError(f"{count} points as {encoding[:40]!r}")
        fields = zip(
            names, header["TYPE"], header["SIZE"], header.get("COUNT", "1" * len(names)), strict=True
        )
        record = [
            (
                f"_{i}" if name == "_" else name,  # Every padding field is called "_".
                "f8" if encoding == "ascii" else f"<{_KINDS[kind.upper()]}{int(size)}",
                () if repeats == "1" else int(repeats),
            )
            for i, (name, kind, size, repeats) in enumerate(fields)
        ]
        return encoding, count, np.dtype(record)
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"its header is damaged ({error}); export it again") from error


def _unpacked(data: Shaped[np.ndarray, "packed"], size: int) -> Shaped[np.ndarray, "size"]:
    packed = data[8:][: int.from_bytes(data[:4].tobytes(), "little")]
    if not size == int.from_bytes(data[4:8].tobytes(), "little") <= _MOST_LZF_GAIN * len(packed):
        raise ValueError(CUT_SHORT)
    try:
        unpacked = imagecodecs.lzf_decode(packed.data, out=size)  # type: ignore[arg-type]
    except imagecodecs.LzfError as error:
        raise ValueError(CUT_SHORT) from error
    return np.frombuffer(unpacked, np.uint8)
