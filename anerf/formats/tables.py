"""Clouds saved as tables: NPY, and XYZ, CSV, TSV or TXT as people and spreadsheets write them."""

import csv
import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from jaxtyping import Float

from anerf.formats.parts import check_count, cloud_from_records, count_lines
from anerf.geometry.surface import Surface

HEAD_LINES = 1000  # The layout is decided from this many lines, then held to for the whole file.
DELIMITERS = (";", "\t", " ", ",", "|")  # The comma is late because it may be the decimal mark.
NUMBER = re.compile(r"[+-]?((\d+\.?|\d*[.,]\d+)(e[+-]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
HOLES = {"", "na", "n/a", "#n/a", "null", "none"}
COMMENT = re.compile(r"\s*(//|%|#(?!N/A|[A-Z/0]+[!?]))")  # But #DIV/0! is a spreadsheet's broken cell.
SWAP_MARKS = str.maketrans(",.", ".,")
POINT_NAMES = (("x", "y", "z"), ("pointsx", "pointsy", "pointsz"), ("points0", "points1", "points2"))
NORMAL_NAMES = (("nx", "ny", "nz"), ("normalx", "normaly", "normalz"), ("normals0", "normals1", "normals2"))


@dataclass(frozen=True)
class Layout:
    lines_before: int
    delimiter: str
    decimal_comma: bool
    width: int
    columns: list[int]  # Of x, y and z, then of the normal if the header names one.
    named: bool  # A header names every column.


def read_npy(path: Path, max_points: int) -> Surface:
    """Shapes (n, 3 or more), (3, n), (height, width, 3), or records with x, y and z."""
    try:
        values = np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # A damaged header fails inside Python's own tokenizer, in several ways.
        raise ValueError("it is cut short or not an array of numbers; save it with numpy.save") from error
    if values.dtype.names:
        check_count(values.size, max_points)
        return cloud_from_records(values.ravel(), NORMAL_NAMES[0])
    shape = values.shape
    if values.ndim == 2 and shape[0] == 3 and shape[1] > 9:
        values = values.T
    if values.dtype.kind not in "fiu" or values.ndim == 0 or not 3 <= values.shape[-1] <= 16:
        raise ValueError(f"it holds {values.dtype} of shape {shape}; save numbers of shape (n, 3)")
    check_count(values.size // values.shape[-1], max_points)
    return Surface(np.array(values[..., :3], np.float64, order="C").reshape(-1, 3))


def read_table(path: Path, max_points: int) -> Surface:
    check_count(count_lines(path), max_points, "lines")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        try:
            layout = _find_layout(list(islice(file, HEAD_LINES)))
            file.seek(0)
            values = _read_values(islice(file, layout.lines_before, None), layout)
        except csv.Error as error:
            raise ValueError(f"it is not a table ({error}); save it as CSV, in UTF-8") from error
    if not layout.named and layout.width > 3 and len(values) > 2 and (np.diff(values[:, 0]) == 1).all():
        raise ValueError("its first column looks like a row number; add a header that names every column")
    normals = values[:, 3:].astype(np.float32) if len(layout.columns) > 3 else None
    return Surface(np.ascontiguousarray(values[:, :3]), normals=normals)


def _find_layout(head: list[str]) -> Layout:
    start, delimiter = _find_start(head)
    rows = list(_split(head[start:], delimiter))
    width = _width(rows[0])
    data = [row for row in rows if _count_numbers(row) >= 3]
    numbers = "".join(cell for row in data for cell in row if _is_number(cell))
    decimal_comma = "." not in numbers and ("," in numbers or delimiter == ";")

    above = [re.sub(r"^[#/% ]+|\(.*?\)|\[.*?\]", "", line) for line in reversed(head[:start])]  # "# x (m)"
    header = next(filter(_named_columns, _split(above, delimiter)), [])
    if 0 < len(header) < width and delimiter == "," and "." not in numbers:
        raise ValueError(
            f"line {start + 1} has {width} columns under a header of {len(header)}; "
            "if some of its commas are decimal marks, save it with semicolons"
        )
    # The first column of numbers: there may be labels before it.
    first = min((i for row in data for i, cell in enumerate(row) if _is_number(cell)), default=0)
    columns = _named_columns(header) or [first, first + 1, first + 2]
    return Layout(
        start, delimiter, decimal_comma, max(width, max(columns) + 1), columns, len(header) >= width
    )


def _find_start(head: list[str]) -> tuple[int, str]:
    """The index of the first line of data, and its delimiter. Above it are titles and the header."""
    starts = (
        (index, delimiter)
        for index, line in enumerate(head)
        for delimiter in DELIMITERS
        if not COMMENT.match(line) and _count_numbers(next(_split([line], delimiter))) >= 3
    )
    start, delimiter = next(starts, (0, ""))
    if not delimiter:
        raise ValueError("no line starts a table of x, y and z; save three numbers a line, in UTF-8")
    rows = [[] if COMMENT.match(line) else next(_split([line], delimiter)) for line in head]
    if _is_pandas_header(rows[start:]):
        return start + 1, delimiter
    # A first row with one bad cell is data to complain of, not a title to skip.
    while start and len(rows[start - 1]) == len(rows[start]) and _count_numbers(rows[start - 1]) >= 2:
        start -= 1
    return start, delimiter


def _split(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    if delimiter == " ":
        return map(str.split, lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell.strip()) is not None


def _count_numbers(row: list[str]) -> int:
    return sum(map(_is_number, row))


def _width(row: list[str]) -> int:
    return max((i + 1 for i, cell in enumerate(row) if cell.strip()), default=0)


def _is_pandas_header(rows: list[list[str]]) -> bool:
    """A data frame with unnamed columns is saved under the header 0, 1, 2."""
    names, below = [cell for cell in rows[0] if cell], rows[1][-3:] if len(rows) > 1 else []
    counts_up = names == [str(i) for i in range(len(names))]
    return counts_up and bool(below) and not any(cell.lstrip("-").isdigit() for cell in below)


def _named_columns(header: list[str]) -> list[int]:
    names = [re.sub(r"[_ ](m|cm|mm|um|in|ft)$|[\W_]", "", cell.strip().lower()) for cell in header]

    def find(spellings: Iterable[tuple[str, ...]]) -> list[int]:
        return next(
            ([names.index(n) for n in triple] for triple in spellings if set(triple) <= set(names)), []
        )

    points = find([*POINT_NAMES, ("0", "1", "2")])
    return points and points + find(NORMAL_NAMES)


def _read_values(lines: Iterable[str], layout: Layout) -> Float[np.ndarray, "n columns"]:
    values = array("d")
    for number, row in enumerate(_split(lines, layout.delimiter), layout.lines_before + 1):
        if not any(map(str.strip, row)) or COMMENT.match(row[0]):
            continue
        if len(row) < layout.width:
            raise ValueError(f"line {number} has {len(row)} of {layout.width} columns, so it is cut short")
        for column in layout.columns:
            cell = row[column]
            try:
                values.append(float(cell.translate(SWAP_MARKS) if layout.decimal_comma else cell))
            except ValueError:
                if cell.strip().lower() not in HOLES:
                    example = "1234,5" if layout.decimal_comma else "1234.5"
                    raise ValueError(
                        f"line {number} has {cell[:40]!r}; write a number like {example}"
                    ) from None
                values.append(np.nan)
    return np.frombuffer(values).reshape(-1, len(layout.columns))
