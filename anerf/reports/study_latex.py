"""A study's table for a paper: a tabular that needs no package."""

import textwrap
from collections.abc import Sequence
from itertools import groupby

from anerf.reports.headings import is_lower_better, name_and_unit
from anerf.reports.tables import Table

_ESCAPES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_ESCAPES |= {sign: f"\\{sign}" for sign in "&%$#_{}"}
_HEADING_LETTERS = 8
_RULE = r"\hline\noalign{\vskip2pt}"

Row = dict[str, str]


def as_latex(table: Table, figures: Sequence[str] = (), axes: Sequence[str] = ()) -> str:
    """Rows that compete stand together between rules, and the best of each of their `figures` is bold."""
    columns = "".join("r" if key in figures or key in axes else "l" for key in table.header)
    lines = [rf"{{\tabcolsep=3pt\begin{{tabular}}{{{columns}}}", _RULE]
    lines += [" & ".join(_heading(key, key in figures) for key in table.header) + r" \\", _RULE]
    for rivals in _contests([dict(zip(table.header, row, strict=True)) for row in table.rows], axes):
        best = {figure: _best([row[figure] for row in rivals], figure) for figure in figures}
        for row in rivals:
            cells = (
                rf"\textbf{{{_escaped(cell)}}}" if cell in best.get(key, ()) else _escaped(cell)
                for key, cell in row.items()
            )
            lines.append(" & ".join(cells) + r" \\")
        lines.append(_RULE)
    return "\n".join([*lines, r"\end{tabular}}", ""])


def _contests(rows: Sequence[Row], axes: Sequence[str]) -> list[list[Row]]:
    """Methods compete on the same scene at the same point. For a lone method, an axis's values do."""
    points = [(row.get("scene"), *(row.get(axis) for axis in axes)) for row in rows]
    contested = {point[0] for point in points if points.count(point) > 1}
    points = [
        (scene, *(value if scene in contested else value and "any" for value in values))
        for scene, *values in points
    ]
    ordered = sorted(zip(points, rows, strict=True), key=lambda pair: points.index(pair[0]))
    return [[row for _, row in group] for _, group in groupby(ordered, lambda pair: pair[0])]


def _best(cells: Sequence[str], figure: str) -> set[str]:
    """By the means as they are printed. Where all tie, none is best."""
    means = {cell: float(cell.split()[0]) for cell in cells if cell}
    if len(set(means.values())) < 2:
        return set()
    best = (min if is_lower_better(figure) else max)(means.values())
    return {cell for cell, mean in means.items() if mean == best}


def _heading(key: str, is_figure: bool) -> str:
    name, unit = name_and_unit(key)
    lines = [*map(_escaped, textwrap.wrap(name, _HEADING_LETTERS, break_long_words=False))]
    arrow = (r"\,$\downarrow$" if is_lower_better(key) else r"\,$\uparrow$") * is_figure
    lines += [f"({_escaped(unit)}){arrow}"] * bool(unit)
    stack = r"\\".join(lines)
    return rf"\begin{{tabular}}[b]{{@{{}}r@{{}}}}{stack}\end{{tabular}}" if len(lines) > 1 else stack


def _escaped(text: str) -> str:
    return " ".join(text.split()).replace(" ± ", "±").translate(str.maketrans(_ESCAPES))
