"""LAS and LAZ, the formats of laser scanners."""

from pathlib import Path

import numpy as np

from anerf.formats.parts import CUT_SHORT, check_count
from anerf.geometry.surface import Surface

_RECORD_BYTES = 54


def read_las(path: Path, max_points: int) -> Surface:
    try:
        import laspy
    except ImportError as error:
        raise ValueError("that needs laspy: pip install 'anerf[las]'") from error
    with path.open("rb") as raw:
        start = raw.read(104)
    # laspy would take hours over a damaged count of header records.
    if (
        start.startswith(b"LASF")
        and _RECORD_BYTES * int.from_bytes(start[100:], "little") > path.stat().st_size
    ):
        raise ValueError(CUT_SHORT)
    try:
        with laspy.open(path, read_evlrs=False) as file:
            count = file.header.point_count
            chunks = file.chunk_iterator(1 << 20) if count <= max_points else ()
            parts = [np.stack([chunk.x, chunk.y, chunk.z], 1) for chunk in chunks]
    except Exception as error:  # Its parsers fail with whatever the damage happens to cause.
        raise ValueError(f"it is cut short or not LAS ({error}); copy or export it again") from error
    check_count(count, max_points)
    if sum(map(len, parts)) < count:
        raise ValueError(CUT_SHORT)
    return Surface(np.concatenate([np.empty((0, 3)), *parts]))
