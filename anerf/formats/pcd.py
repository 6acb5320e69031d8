"""PCD, the Point Cloud Library's format: ascii, binary and binary_compressed."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
from jaxtyping import Shaped

from anerf.formats.parts import (
    CUT_SHORT,
    binary_records,
    check_count,
    cloud_from_records,
    text_records,
)
from anerf.geometry.surface import Surface


def read_pcd(path: Path, max_points: int) -> Surface:
    with path.open("rb") as file:
        header = _read_header(file)
        try:
            size = header.get("POINTS") or header["WIDTH"] + header["HEIGHT"]
            count, record = int(np.prod([int(factor) for factor in size])), _record_type(header)
            readers = {"ascii": text_records, "binary": binary_records, "binary_compressed": _packed_records}
            read_records = readers[header["DATA"][0]]
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(f"its header is damaged ({error}); export it again") from error
        check_count(count, max_points)
        records = read_records(file, record, count)
        # Binary files may end in padding, so only text can be checked.
        if read_records is text_records and file.read(4096).strip():
            raise ValueError("it holds more points than its header declares; export it again")
    return cloud_from_records(records, ("normal_x", "normal_y", "normal_z"))


def _read_header(file: BinaryIO) -> dict[str, list[str]]:
    header = {}
    for line in filter(bytes.strip, file):
        key, *values = line.decode("utf-8-sig", "replace").split() or [""]
        header[key] = values
        if key == "DATA":
            return header
    raise ValueError("it has no DATA line, so it is cut short or not PCD; export it again")


def _record_type(header: dict[str, list[str]]) -> np.dtype:
    names = header["FIELDS"]
    columns = zip(names, header["TYPE"], header["SIZE"], header.get("COUNT", ["1"] * len(names)), strict=True)
    return np.dtype(
        [
            # Every padding field is called "_".
            (f"_{i}" if name == "_" else name, f"<{kind.lower()}{size}", () if count == "1" else int(count))
            for i, (name, kind, size, count) in enumerate(columns)
        ]
    )


def _packed_records(file: BinaryIO, record: np.dtype, count: int) -> Shaped[np.ndarray, "count"]:
    """One LZF block, holding one whole field after another."""
    packed_size, size = binary_records(file, np.dtype("<u4"), 2).tolist()
    data = _unpack_lzf(binary_records(file, np.dtype("u1"), packed_size).tobytes())
    if not len(data) == size == count * record.itemsize:
        raise ValueError(CUT_SHORT)
    records, offset = np.empty(count, record), 0
    for name in record.names or ():
        records[name] = np.frombuffer(data, record[name], count, offset)
        offset += count * record[name].itemsize
    return records


def _unpack_lzf(packed: bytes) -> bytearray:
    """Each control byte starts either a run of literal bytes or a copy of earlier output."""
    output, at = bytearray(), 0
    while at < len(packed) - 1:
        length, low_bits = divmod(packed[at], 32)
        if length == 0:
            output += packed[at + 1 : at + low_bits + 2]
            at += low_bits + 2
            continue
        if length == 7:
            at += 1
            length += packed[at]
        distance = low_bits * 256 + int.from_bytes(packed[at + 1 : at + 2]) + 1
        source = output[-distance:][: length + 2]
        output += (source * ((length + 2) // distance + 1))[: length + 2]  # A copy may overlap itself.
        at += 2
    return output
