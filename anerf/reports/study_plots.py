"""A study's plots, at the size at which a paper prints them."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, NullLocator, StrMethodFormatter

from anerf.reports.headings import heading
from anerf.reports.study_tables import Setting, varying_labels

COLUMN_INCHES, PAGE_INCHES = 3.3, 6.9
_MARKS = "osD^vPX<>"  # They tell the lines apart without colour.


def study_figure(settings: Sequence[Setting], axes: Sequence[str], figure: str) -> Figure:
    """Lines along each axis; without axes, a mark for each scene. Error bars span the seeds."""
    scored, along = [setting for setting in settings if setting.values(figure)], axes or ["scene"]
    naming = [label for label in varying_labels(scored) if label not in along]
    lines: dict[str, list[Setting]] = {}
    for setting in scored:
        lines.setdefault(setting.name(naming), []).append(setting)
    width = COLUMN_INCHES * len(axes) or PAGE_INCHES
    columns = max(int(width / (0.5 + 0.06 * max(map(len, lines), default=0))), 1)
    page = Figure(figsize=(width, 2.4 + 0.17 * -(-len(lines) // columns)), layout="constrained")
    handles: dict[str, Any] = {}
    for panel, axis in zip(page.subplots(1, len(along), squeeze=False)[0], along, strict=True):
        handles |= _draw(panel, lines, axis, figure)
    if len(handles) > 1:
        names = [_literal(name) for name in handles]
        page.legend(handles.values(), names, loc="outside upper center", ncols=columns, frameon=False)
    return page


def _draw(panel: Axes, lines: dict[str, list[Setting]], axis: str, figure: str) -> dict[str, Any]:
    """Numbers are drawn to scale, and names evenly."""
    stops = list(
        dict.fromkeys(one.labels[axis] for line in lines.values() for one in line if axis in one.labels)
    )
    are_names, handles = axis == "scene" or any(isinstance(stop, str) for stop in stops), {}
    stops = stops if are_names else sorted(stops)
    places = list(range(len(stops))) if are_names else stops
    if not are_names:
        _scale_for(panel, stops)
    for number, (name, settings) in enumerate(lines.items()):
        line = {
            place: one
            for place, stop in zip(places, stops, strict=True)
            for one in settings
            if one.labels.get(axis) == stop
        }
        if not line:
            continue
        values = [one.values(figure) for one in line.values()]
        low, mean, high = np.array([list(map(of, values)) for of in (min, fmean, max)])
        aside = are_names * 0.6 * ((number + 0.5) / len(lines) - 0.5)
        style = f"C{number % 10}{_MARKS[number % len(_MARKS)]}{'' if are_names else '-'}"
        bars = np.abs([mean - low, high - mean])
        handles[name] = panel.errorbar(np.add(list(line), aside), mean, bars, fmt=style, markersize=4)
    panel.set_xticks(places, [_literal(str(stop)) for stop in stops])
    panel.set(xlabel=_literal(heading(axis)), ylabel=heading(figure))
    panel.grid(axis="y", alpha=0.3)
    if are_names and stops:
        panel.set_xlim(-0.5, len(stops) - 0.5)
        for between in range(1, len(stops)):
            panel.axvline(between - 0.5, color="0.85", linewidth=0.8)
        if len(stops) * max(len(str(stop)) for stop in stops) > 100:
            panel.set_xticklabels(panel.get_xticklabels(), rotation=30, ha="right")
    least, most = panel.dataLim.intervaly
    if figure.endswith("_mm") and 0 < 5 * least < most:  # A narrower range would have hardly a tick.
        panel.set_yscale("log")
        panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        panel.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        panel.yaxis.set_minor_formatter(NullFormatter())
    return handles


def _scale_for(panel: Axes, stops: Sequence[float]) -> None:
    """Logarithmic if they span over a decade, and then linear from 0 to the first."""
    positive = [stop for stop in stops if stop > 0]
    if positive and max(positive) > 10 * min(positive):
        if len(positive) == len(stops):
            panel.set_xscale("log")
        else:
            panel.set_xscale("symlog", linthresh=min(positive), linscale=0.4)
        panel.xaxis.set_minor_locator(NullLocator())


def _literal(text: str) -> str:
    return text.replace("$", r"\$")  # Matplotlib would read mathematics.
