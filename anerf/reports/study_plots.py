"""A study's plots."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from anerf.reports.study_tables import Setting


def study_figure(settings: Sequence[Setting], axes: Sequence[str], figure: str) -> Figure:
    """Lines along each axis; without axes, a mark for each scene. Error bars span the seeds."""
    scored = [setting for setting in settings if setting.values(figure)]
    page = Figure(figsize=(6 * len(axes) or 10, 4), layout="constrained")
    for panel, axis in zip(
        page.subplots(1, len(axes) or 1, squeeze=False)[0], axes or ["scene"], strict=True
    ):
        _draw(panel, [setting for setting in scored if axis in setting.labels], axis, figure)
    return page


def _draw(panel: Axes, settings: Sequence[Setting], axis: str, figure: str) -> None:
    """The axis's values are spaced evenly, since they may start at zero and span decades."""
    stops = list(dict.fromkeys(setting.labels[axis] for setting in settings))
    stops = stops if axis == "scene" else sorted(stops)
    lines: dict[str, list[Setting]] = {}
    for setting in settings:
        name = ", ".join(str(value) for label, value in setting.labels.items() if label != axis)
        lines.setdefault(name, []).append(setting)
    handles = []
    for line in lines.values():
        line.sort(key=lambda setting: stops.index(setting.labels[axis]))
        low, mean, high = np.array([[of(one.values(figure)) for one in line] for of in (min, fmean, max)])
        places = [stops.index(setting.labels[axis]) for setting in line]
        bars = np.abs([mean - low, high - mean])
        handles.append(panel.errorbar(places, mean, bars, fmt="o" if axis == "scene" else "o-", capsize=3))
    panel.set_xticks(range(len(stops)), [_literal(str(stop)) for stop in stops])
    panel.set(xlabel=_literal(axis), ylabel=figure)
    panel.grid(alpha=0.3)
    if settings and figure.endswith("_mm"):
        panel.set_yscale("log")
        panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        panel.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        panel.yaxis.set_minor_formatter(NullFormatter())
    if handles:
        panel.legend(handles, [_literal(name) for name in lines], fontsize="small")


def _literal(text: str) -> str:
    return text.replace("$", r"\$")  # Matplotlib would read mathematics.
