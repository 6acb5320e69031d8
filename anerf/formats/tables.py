"""Clouds saved as text, as people, spreadsheets and scanners write them."""

import csv
import logging
import re
import warnings
from array import array
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
from jaxtyping import Float

from anerf.errors import first_few
from anerf.formats.columns import (
    MOST_COLUMNS,
    Columns,
    UnclearColumns,
    check_first_three,
    chosen_columns,
    named_columns,
    stated_unit,
)
from anerf.formats.parts import CUT_SHORT, check_count, check_lines
from anerf.formats.table_layout import COMMENT, Layout, find_layout, is_number, split, ungrouped
from anerf.formats.text import open_text
from anerf.geometry.surface import Surface

logger = logging.getLogger(__name__)

HEAD_LINES = 1000  # The layout is decided from this many lines, then held to for the whole file.
HOLE = re.compile(r"|#?n/?a|null|none|-?nan\(\w*\)|-?1\.#(qnan|ind|inf)0*", re.IGNORECASE)
SUMMARY = re.compile(
    r"\W*((.{0,60} |sub-?)?totals?|sum(me|ma)?|mean|average|avg|median|min(imum)?|max(imum)?|std|count|"
    r"st(andard|d)?\.? ?dev(iation)?|gesamt(summe|ergebnis)?|mittelwert|somme|moyenne)"
    r"( (value|point|row)s?)?([\s.*]*| ?[:(=].*)",
    re.IGNORECASE,
)
_PLAIN = {False: str.maketrans("−", "-"), True: str.maketrans("−,.", "-.,")}  # By `decimal_comma`.
_QUARTILES = {"25%", "50%", "75%"}  # As pandas describes a table.
_COLUMNS_BY_FORMAT = {".pts": [0, 1, 2], ".xyzn": [0, 1, 2, 3, 4, 5]}


def read_table(path: Path, max_points: int, columns: Columns | None = None) -> tuple[Surface, str | None]:
    """The cloud, and the unit that its header states."""
    check_lines(path, max_points)
    with open_text(path) as file:
        try:
            # A row of a table that lies on its side may be very long.
            head = [line[:4096] for line in islice(file, HEAD_LINES)]
            layout = find_layout(head)
            file.seek(0)
            lines = islice(file, len(layout.titles), None)
            if not columns and _lies_on_its_side(layout):
                return _read_on_its_side(lines, layout, max_points)
            chosen = _choose(layout, columns, _COLUMNS_BY_FORMAT.get(path.suffix.lower()))
            values = _read_rows(path, lines, layout, chosen, any_length=bool(columns) or layout.ends_in_list)
        except csv.Error as error:
            raise ValueError(f"it is not a table ({error}); save it as CSV") from error
        except UnclearColumns as error:
            shown = [layout.delimiter.join(row)[:200] for row in (layout.header, layout.rows[0]) if row]
            raise UnclearColumns(f"{error} (it starts {' and '.join(map(repr, shown))})") from error
    normals = values[:, 3:].astype(np.float32) if len(chosen) > 3 else None
    unit = stated_unit([name for i, name in enumerate(layout.header) if i in chosen[:3]], layout.titles)
    return Surface(np.ascontiguousarray(values[:, :3]), normals=normals), unit


def _choose(layout: Layout, columns: Columns | None, by_format: list[int] | None) -> list[int]:
    header, numeric, width = layout.header, layout.numeric, len(layout.rows[0])
    if columns:
        return chosen_columns(columns, header, max(width, len(header)))
    lacks_names = len(header) <= numeric[-1] and not layout.ends_in_list
    if header and lacks_names and layout.delimiter == "," and "." not in "".join(layout.rows[0]):
        raise ValueError(
            f"line {len(layout.titles) + 1} has {width} columns under a header of {len(header)}; "
            "if some of its commas are decimal marks, save it with semicolons"
        )
    named = named_columns(header)
    if named and not lacks_names:
        return named
    if not named and by_format:
        return by_format
    if not named and len(numeric) > (3 if header else MOST_COLUMNS):
        raise UnclearColumns(f"none of its {len(numeric)} columns of numbers are named x, y and z")
    # A header that is too short may lack its first name, as R's does.
    numeric = [i for i in numeric if i >= min(named, default=0)]
    rows = [row for row in layout.rows if len(row) >= width and all(is_number(row[i]) for i in numeric)]
    with suppress(_BadCell):  # It is reported with its line.
        check_first_three(np.array([[_number(row[i], layout) for i in numeric] for row in rows], ndmin=2))
    return named or [numeric[0] + i for i in range(3)]


def _lies_on_its_side(layout: Layout) -> bool:
    labels = [row[0].strip().lower()[:1] for row in layout.rows]
    is_wide = len(layout.numeric) > 9 and len(layout.header) < 4
    return len(layout.rows) == 3 and (labels == list("xyz") or (is_wide and layout.numeric[0] == 0))


def _read_on_its_side(lines: Iterator[str], layout: Layout, max_points: int) -> tuple[Surface, str | None]:
    rows = []
    for line in (line.strip() for line in lines if re.search(r"\d", line) and not COMMENT.match(line)):
        check_count(len(line) // 64, max_points, "points or more")
        cells = next(split([line.rstrip(layout.delimiter)], layout.delimiter))[layout.numeric[0] :]
        check_count(len(cells), max_points)
        rows.append(np.array([_number(cell, layout) for cell in cells]))
    if len(rows) != 3 or len(set(map(len, rows))) > 1:
        raise ValueError("its rows of x, y and z differ in length, so it is cut short; export it again")
    return Surface(np.stack(rows, 1)), stated_unit([row[0] for row in layout.rows], layout.titles)


def _read_rows(
    path: Path, lines: Iterator[str], layout: Layout, chosen: list[int], any_length: bool
) -> Float[np.ndarray, "n chosen"]:
    fewest = 1 + max(chosen if any_length else [*chosen, *layout.numeric[-1:]])
    # A surplus comma is a decimal mark or a thousands separator.
    most = (
        max(len(layout.header), len(layout.rows[0])) if layout.delimiter == "," and not any_length else None
    )
    is_pts = path.suffix.lower() == ".pts"  # Each of its scans starts with a count.
    declared = sum(int(line) for line in layout.titles[-1:] if is_pts and line.strip().isdecimal())
    labels = {*range(len(layout.rows[0]))} - {*layout.numeric[1:]}
    values, summaries, done = array("d"), [], len(layout.titles)
    while block := list(islice(lines, 1 << 14)):
        first, done = done + 1, done + len(block)
        if (plain := _plain_numbers(block, layout)) is not None and plain.shape[1] >= fewest:
            values.frombytes(plain[:, chosen].tobytes())
            continue
        for number, row in enumerate(split(block, layout.delimiter, strict=True), first):
            if (
                not any(map(str.strip, row))
                or COMMENT.match(row[0])
                or block[number - first] in layout.titles
            ):
                continue
            if is_pts and len(row) == 1 and row[0].isdecimal():
                declared += int(row[0])
            elif row[0] in _QUARTILES or any(SUMMARY.fullmatch(row[i]) for i in labels if i < len(row)):
                summaries.append(f"line {number}")
            elif len(row) < fewest or (most and any(map(str.strip, row[most:]))):
                raise ValueError(
                    f"line {number} has {len(row)} of {fewest if len(row) < fewest else most} columns "
                    f"({block[number - first].strip()[:60]!r}); if it is cut short, export it again, "
                    "or else correct or remove that line"
                )
            else:
                values.extend([_number(row[i], layout, number) for i in chosen])
    table = np.frombuffer(values).reshape(-1, len(chosen))
    if len(table) < declared:
        raise ValueError(CUT_SHORT)
    if _ends_in_sum(table[:, :3]):
        table, summaries = table[:-1], [*summaries, "the last row"]
    if summaries:
        logger.warning("%s: left out as a summary of other rows: %s", path, first_few(summaries))
    return table


def _plain_numbers(block: list[str], layout: Layout) -> Float[np.ndarray, "n width"] | None:
    """The usual block, at once: rows like the first, of numbers alone."""
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        values = np.loadtxt(block, delimiter=layout.delimiter.strip(" ") or None, comments=None, ndmin=2)
        return values if values.shape[1] == len(layout.rows[0]) and not layout.decimal_comma else None
    return None


def _ends_in_sum(points: Float[np.ndarray, "n 3"]) -> bool:
    """A total, under any label or none. Outside the box of the rest, it cannot be one of them by chance."""
    others, last = points[:-1], points[-1:]
    if len(others) < 4 or not np.allclose(
        [axis.sum() for axis in others.T], last, 1e-3, 1e-3 * abs(last).max()
    ):
        return False
    return bool(((last < others.min(0)) | (last > others.max(0))).any())


class _BadCell(ValueError):
    pass


def _number(cell: str, layout: Layout, line: int | None = None) -> float:
    try:
        return float(
            cell
            if cell.isascii() and not layout.decimal_comma
            else cell.translate(_PLAIN[layout.decimal_comma])
        )
    except ValueError:
        if ungrouped(cell) != cell:
            return _number(ungrouped(cell), layout, line)
        if HOLE.fullmatch(cell.strip()):
            return np.nan
        where, example = f"line {line}" if line else "it", "1234,5" if layout.decimal_comma else "1234.5"
        raise _BadCell(f"{where} has {cell[:40]!r}; write a number like {example}") from None
