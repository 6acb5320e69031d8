"""How a text table is laid out: where its rows start, what parts their cells, and what its header says."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from anerf.formats.columns import names_axes

DELIMITERS = (";", "\t", " ", ",", "|")  # The comma is late because it may be the decimal mark.
NUMBER = re.compile(r"[+−-]?((\d+\.?|\d*[.,]\d+)(e[+−-]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
COMMENT = re.compile(r"\s*(//|%|#(?!N/A|[A-Z/0]+[!?]))")  # But #DIV/0! is a spreadsheet's broken cell.
_SPACED = re.compile(r"(^|\t)-?\d{1,3}[ \xa0\u202f]\d{3}([.,]\d+)?\t")  # Thousands, in a cell between tabs.
_GROUPED = re.compile(r"\s*[+−-]?[1-9]\d{0,2}([,.' \xa0\u202f])\d{3}(\1\d{3})*(?!\1)[.,]\d+\s*")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})?")


@dataclass(frozen=True)
class Layout:
    titles: list[str]  # Every line above the first row.
    delimiter: str
    decimal_comma: bool
    header: list[str]  # Empty if there is none.
    rows: list[list[str]]  # The first ones.

    @property
    def numeric(self) -> list[int]:
        """The columns of numbers. The others hold labels."""
        width = len(self.rows[0])
        return sorted({i for row in self.rows for i, cell in enumerate(row[:width]) if is_number(cell)})

    @property
    def ends_in_list(self) -> bool:
        """As COLMAP's TRACK[], which makes rows of any length."""
        return any("[]" in name for name in self.header)


def find_layout(head: list[str]) -> Layout:
    start, delimiter = _find_start(head)
    lines = (line for line in head[start:] if not COMMENT.match(line))
    rows = [row for row in split(lines, delimiter) if _count_numbers(row) >= 2]
    if not rows:
        raise ValueError("it has a header and no points; export it again")
    numbers = [ungrouped(cell).strip() for row in rows for cell in row if is_number(cell)]
    with_comma = sum("," in number for number in numbers)
    decimal_comma = "." not in "".join(numbers) and (with_comma > 0 or delimiter == ";")
    if 0 < with_comma < len(numbers) and delimiter != ";" and all(map(_THOUSANDS.fullmatch, numbers)):
        example = next(number for number in numbers if "," in number)
        raise ValueError(f"the comma in {example} may mark thousands or decimals; save it with neither")
    header = _find_header(head[:start], delimiter, rows)
    return Layout(head[:start], delimiter, decimal_comma, header, rows)


def split(lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    if delimiter == " ":
        return map(str.split, lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def is_number(cell: str) -> bool:
    return len(cell) < 100 and NUMBER.fullmatch(ungrouped(cell).strip()) is not None


def ungrouped(cell: str) -> str:
    """Without its thousands separators, where a decimal mark shows that they are such."""
    grouped = _GROUPED.fullmatch(cell)
    return cell.replace(grouped[1], "") if grouped else cell


def _find_start(head: list[str]) -> tuple[int, str]:
    """The index of the first row, and its delimiter."""
    header_at = next((i for i, line in enumerate(head) if not COMMENT.match(line) and _is_header(line)), 0)
    starts = (
        (index, delimiter)
        for index, line in enumerate(head)
        # Above a header, a line such as "Origin 0 0 0" is a title.
        if not COMMENT.match(line) and not (index < header_at and re.match(r"\W*[^\W\d]", line))
        for delimiter in DELIMITERS
        if _count_numbers(_cells(line, delimiter)) >= 3 and not (delimiter == " " and _SPACED.search(line))
    )
    start, delimiter = next(starts, (0, ""))
    if not delimiter:
        raise ValueError(
            "no line starts a table of x, y and z; save three numbers a line, without units or "
            "thousands separators"
        )
    rows = [[] if COMMENT.match(line) else _cells(line, delimiter) for line in head]
    if _is_pandas_header(rows[start:]):
        return start + 1, delimiter
    # A first row with a bad cell is data to complain of, not a title to skip.
    while start and len(rows[start - 1]) == len(rows[start]) and _count_numbers(rows[start - 1]) >= 2:
        start -= 1
    return start, delimiter


def _find_header(titles: list[str], delimiter: str, rows: list[list[str]]) -> list[str]:
    """The last line that names the axes; or else the last, if it has a name for each column."""
    width = len(rows[0])
    lines = [(line, _names(line, delimiter)) for line in titles]
    lines = [(line, names) for line, names in lines if any(names)]
    for index, (line, names) in reversed(list(enumerate(lines))):
        if delimiter == " " and len(names) > width and (joined := _joined(names, rows)):
            return joined
        # Other names with spaces cannot be matched to columns that spaces part.
        if names_axes(names) and (len(names) <= width or any(mark in line for mark in ",;\t|")):
            below = lines[index + 1][1] if index + 1 < len(lines) else []
            has_units_row = len(below) == len(names) and not names_axes(below)
            with_units = [f"{name} {unit}" for name, unit in zip(names, below, strict=False)]
            return with_units if has_units_row and names_axes(with_units) else names
    line, names = lines[-1] if lines else ("", [])
    return names if len(names) == width and not (delimiter == " " and COMMENT.match(line)) else []


def _joined(words: list[str], rows: list[list[str]]) -> list[str]:
    """Such as Point ID X Y Z: the words on each side of the axes name one column, and the first counts."""
    at = next((i for i in range(len(words)) if names_axes(words[i : i + 3])), None)
    if at is None:
        return []
    names = [name for name in (" ".join(words[:at]), *words[at : at + 3], " ".join(words[at + 3 :])) if name]
    labels = [row[0] for row in rows]
    # Otherwise the line may be a title that ends in X Y Z, above x, y, z and a further number.
    has_labels = len(set(labels)) == len(labels) and all(
        each.isdecimal() or not is_number(each) for each in labels
    )
    return names if len(names) == len(rows[0]) and (at == 0 or has_labels) else []


def _names(line: str, delimiter: str) -> list[str]:
    """A header may have commas where its rows have spaces."""
    line = re.sub(r"^[#/% ]+", "", line[:4096]).rstrip("\n")
    if delimiter == " ":
        delimiter = next((mark for mark in ",;" if mark in line), " ")
    if delimiter == " ":
        return re.findall(r'"[^"]*"|\S+(?: +[(\[][^)\]]*[)\]])?', line)  # "x (m)" is one name.
    return _cells(line, delimiter)


def _is_header(line: str) -> bool:
    return any(mark in line and names_axes(_names(line, mark)) for mark in DELIMITERS if "x" in line.lower())


def _is_pandas_header(rows: list[list[str]]) -> bool:
    """A data frame with unnamed columns is saved under the header 0, 1, 2."""
    names, below = [cell for cell in rows[0] if cell], rows[1][-3:] if len(rows) > 1 else []
    counts_up = names == [str(i) for i in range(len(names))]
    return counts_up and bool(below) and not any(cell.lstrip("-").isdigit() for cell in below)


def _cells(line: str, delimiter: str) -> list[str]:
    return next(split([line[:4096]], delimiter))


def _count_numbers(row: list[str]) -> int:
    return sum(map(is_number, row))
