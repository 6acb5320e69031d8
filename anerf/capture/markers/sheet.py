"""A page of markers to print, cut out and scatter."""

from io import BytesIO
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path as Outline

from anerf.capture.markers.detection import Family, cells_of
from anerf.errors import require
from anerf.runs.files import atomic_path

FAMILY = Family("APRILTAG_36h11")  # Its codes differ in 11 bits or more, so none is misread as another.
_CODES = 587
# In millimetres. The page is as wide as A4 and as tall as Letter, so it fits on both unscaled.
_PAGE, _MARGIN, _FOOT, _RULER = np.array([210.0, 279.0]), 10.0, 16.0, 150
_SMALLEST, _LARGEST = 0.015, 0.15
_TILE = 10 / 8  # A white border of one cell, around eight.


def write_sheet(path: Path, size: float, first: int) -> range:
    """`size` is the side of the black square, in metres. Returns the markers' numbers."""
    require(_SMALLEST <= size <= _LARGEST, f"size={size}: give {_SMALLEST} to {_LARGEST}, in metres")
    side, room = 1000 * size, _PAGE - 2 * _MARGIN - [0, _FOOT]
    tile = _TILE * side
    columns, rows = (room // tile).astype(int)
    markers = range(first, first + columns * rows)
    require(first >= 0 and markers.stop <= _CODES, f"first={first}: give 0 to {_CODES - len(markers)}")
    figure = Figure(figsize=tuple(_PAGE / 25.4))
    page = figure.add_axes((0, 0, 1, 1), xlim=(0, _PAGE[0]), ylim=(_PAGE[1], 0))
    page.set_axis_off()

    xs, ys = (
        _PAGE[0] / 2 + tile * (np.arange(columns + 1) - columns / 2),
        _MARGIN + tile * np.arange(rows + 1),
    )
    page.vlines(xs, ys[0], ys[-1], colors="0.75", linewidth=0.3)
    page.hlines(ys, xs[0], xs[-1], colors="0.75", linewidth=0.3)
    for index, marker in enumerate(markers):
        row, column = divmod(index, columns)
        black = np.argwhere(~cells_of(FAMILY, marker))[:, None, ::-1] + [[0, 0], [1, 0], [1, 1], [0, 1]]
        squares = (black + 1) * side / 8 + [xs[column], ys[row]]
        # One outline for all the cells, or a printer would leave hairlines between them.
        outline = Outline.make_compound_path_from_polys(squares)
        page.add_patch(PathPatch(outline, facecolor="black", linewidth=0))

    left, base = (_PAGE[0] - _RULER) / 2, _PAGE[1] - _MARGIN - 5
    ticks = np.arange(_RULER + 1)
    page.vlines(
        left + ticks, base - 2 - (ticks % 5 == 0) - (ticks % 10 == 0), base, colors="k", linewidth=0.3
    )
    for tick in ticks[::10]:
        page.text(left + tick, base - 5, str(tick), ha="center", fontsize=6)
    advice = (
        f"Print at actual size: this ruler is then {_RULER} mm long, and each black square {side:g} mm wide. "
        f"Cut along the grey lines. Markers {first} to {markers[-1]}."
    )
    page.text(_PAGE[0] / 2, base + 4, advice, ha="center", fontsize=7)
    pdf = BytesIO()
    figure.savefig(pdf, format="pdf", metadata=dict.fromkeys(("CreationDate", "Creator", "Producer")))
    require(
        not path.exists() or (path.stat().st_size == pdf.tell() and path.read_bytes() == pdf.getvalue()),
        f"{path} exists, and is not this sheet of markers: give another out=",
    )
    with atomic_path(path) as partial:
        partial.write_bytes(pdf.getvalue())
    return markers
