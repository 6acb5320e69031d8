"""The two pictures of `anerf check`."""

import math
from collections.abc import Collection, Mapping
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import UInt8
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from anerf.capture.types import View
from anerf.geometry.bounds import Bounds
from anerf.reports.lettering import write_name
from anerf.runs.files import atomic_path

_SHEET_WIDTH, _SMALLEST_TILE = 3200, 160
_MOST_LABELS = 60
_SHEET_DPI = 64  # A power of two, so that pixels become inches and back exactly.
_RED, _GREEN, _WHITE = (255, 70, 70), (60, 200, 90), (255, 255, 255)


def write_contact_sheet(path: Path, views: Mapping[str, View], faulty: Collection[str]) -> None:
    """On minus off: white where on is brighter, red where it is darker. Masks are outlined in green.

    Where the off image stands in for the on image, as in a passive run, it is drawn itself.
    """
    columns = math.ceil(math.sqrt(len(views)))
    height, width = next(iter(views.values())).on.shape
    tile_width = max(_SMALLEST_TILE, min(width, _SHEET_WIDTH // columns))
    size = tile_width, max(1, round(tile_width * height / width))
    tiles = [_tile(view, size, label in faulty) for label, view in views.items()]
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % columns)
    sheet = np.vstack([np.hstack(tiles[i : i + columns]) for i in range(0, len(tiles), columns)])
    figure = Figure(
        figsize=(sheet.shape[1] / _SHEET_DPI, sheet.shape[0] / _SHEET_DPI), dpi=_SHEET_DPI, frameon=False
    )
    for index, label in enumerate(views):
        row, column = divmod(index, columns)
        x, y = (column * size[0] + 8) / sheet.shape[1], 1 - (row * size[1] + 22) / sheet.shape[0]
        write_name(figure, x, y, label, fontsize=16, color="#ff4646" if label in faulty else "white")
    # Matplotlib only letters it: given the sheet as an image, it would resample that in 0.7 GB of floats.
    renderer = FigureCanvasAgg(figure).get_renderer()
    canvas = np.asarray(renderer.buffer_rgba())
    canvas[:] = cv2.cvtColor(sheet, cv2.COLOR_RGB2RGBA)
    figure.draw(renderer)
    with atomic_path(path) as partial:
        partial.write_bytes(cv2.imencode(".png", cv2.cvtColor(canvas, cv2.COLOR_RGBA2BGR))[1].data)


def write_camera_plot(
    path: Path, views: Mapping[str, View], faulty: Collection[str], bounds: Bounds | None
) -> None:
    """From three sides: each camera, the way it faces, its projector, and the object's box."""
    positions = np.array([view.camera.position for view in views.values()])
    lights = np.array([view.projector.position for view in views.values()])
    reach = 0.15 * (np.ptp(positions, axis=0).max() or 1.0)
    tips = positions + reach * np.array([view.camera.rotation[:, 2] for view in views.values()])
    colours = ["tab:red" if label in faulty else "tab:blue" for label in views]
    figure = Figure(figsize=(16, 5.6), layout="constrained")
    figure.suptitle("cameras (red: at fault), the way they face, projectors (orange) and bounds (green)")
    for plot, (a, b) in zip(figure.subplots(1, 3), combinations(range(3), 2), strict=True):
        plot.plot([positions[:, a], tips[:, a]], [positions[:, b], tips[:, b]], color="0.6", linewidth=1)
        plot.scatter(lights[:, a], lights[:, b], s=8, color="tab:orange")
        plot.scatter(positions[:, a], positions[:, b], s=20, color=colours, zorder=3)
        for (label, view), position in zip(views.items(), positions, strict=True):
            if label in faulty or len(views) <= _MOST_LABELS:
                write_name(plot, position[a], position[b], f" {view.name}", fontsize=8)
        if bounds is not None:
            low, high = bounds.centre - bounds.half_size, bounds.centre + bounds.half_size
            plot.fill_between([low[a], high[a]], low[b], high[b], color="tab:green", alpha=0.25)
        plot.set(xlabel=f"{'xyz'[a]}, m", ylabel=f"{'xyz'[b]}, m")
        plot.set_aspect("equal", adjustable="datalim")
    with atomic_path(path) as partial:
        figure.savefig(partial, dpi=100)


def _tile(view: View, size: tuple[int, int], is_faulty: bool) -> UInt8[np.ndarray, "h w 3"]:
    shown = view.off if view.on is view.off else view.on - view.off
    difference = cv2.resize(shown, size, interpolation=cv2.INTER_AREA)
    level = np.percentile(np.abs(difference), 99.5) or 1.0
    shade = np.sqrt(np.abs(difference / level).clip(0, 1))[..., None]  # The root shows faint edges.
    tile = (shade * np.array([_WHITE, _RED], np.float32).take(difference < 0, axis=0)).astype(np.uint8)
    if view.mask is not None:
        inside = cv2.resize(view.mask, size, interpolation=cv2.INTER_AREA) >= 0.5
        outlines, _ = cv2.findContours(inside.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(tile, outlines, -1, _GREEN)
    cv2.rectangle(tile, (0, 0), (size[0] - 1, size[1] - 1), _RED if is_faulty else (70, 70, 70), 2)
    return tile
