"""Metrics as rows and columns, for the page and for CSV."""

import csv
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anerf.runs.files import atomic_path
from anerf.runs.settings import flattened

FORMULA_STARTS = ("=", "+", "-", "@")


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]


def metric_tables(metrics: Mapping[str, Any]) -> list[Table]:
    """The top-level figures, then a table for each group of values and for each list of records."""
    figures, tables = [], []
    for key, value in metrics.items():
        if isinstance(value, Mapping):
            tables.append(Table(key, [], [[name, display(cell)] for name, cell in flattened(value).items()]))
        elif isinstance(value, list) and value and isinstance(value[0], Mapping):
            header = _columns([{k: v for k, v in row.items() if not isinstance(v, Mapping)} for row in value])
            tables.append(
                Table(key, header, [[display(row.get(name, "")) for name in header] for row in value])
            )
        else:
            figures.append([key, display(value)])
    return [table for table in (Table("figures", [], figures), *tables) if table.rows]


def display(value: object) -> str:
    if isinstance(value, list) and value and isinstance(value[0], list):
        return "\n".join(" ".join(f"{cell:z.3f}" for cell in row) for row in value)
    if isinstance(value, list):
        return ", ".join(map(display, value))
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.1f}"
    return "none" if value is None else str(value)


def write_csv(path: Path, records: Sequence[Mapping[str, Any]]) -> None:
    rows = [flattened(record) for record in records]
    header = _columns(rows)
    with (
        atomic_path(path) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_cell, header))
        writer.writerows([_cell(row.get(name)) for name in header] for row in rows)


def _columns(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """In the fullest row's order, so that a failure in the first row does not rearrange them."""
    return list(dict.fromkeys(key for row in sorted(rows, key=len, reverse=True) for key in row))


def _cell(value: object) -> object:
    if isinstance(value, list):
        return json.dumps(value)
    if isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS):
        return f"'{value}"  # A spreadsheet would run it, quoted or not.
    return value
