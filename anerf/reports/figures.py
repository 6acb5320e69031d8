"""The report's plots."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from jaxtyping import Float

from anerf.evaluation.metrics import f_score
from anerf.evaluation.scoring import Errors
from anerf.geometry.surface import Surface
from anerf.reports.pictures import DIVERGING, SEQUENTIAL
from anerf.reports.thinning import thin_for_page

MAX_CURVE_POINTS = 2000
_INK = "#1d232b"
_LAMP = {"x": -5e4, "y": 1e5, "z": -600}  # Near the eye. Plotly's own grazes, and leaves the front unlit.
_PREVIEW_PLOTS = {"psnr_off": "psnr", "psnr_on": "psnr", "accuracy_mm": "accuracy"}
_Y_AXES = {
    "curves": {"title": "loss", "type": "log", "exponentformat": "power", "dtick": 1},
    "psnr": {"title": "PSNR, dB"},
    "accuracy": {"title": "distance to the truth, mm", "rangemode": "tozero"},
}


def error_range(errors: Errors) -> float:
    """Where the plots end, in metres. The worst point, or an unseen underside, would flatten all the rest."""
    median, most = np.percentile(errors.completeness, [50, 95])
    return float(max(np.percentile(errors.accuracy, 99), min(most, 4 * median), 1e-6))


def surface_figure(
    surface: Surface, errors: Float[np.ndarray, "n"] | None, full_scale: float, is_signed: bool = False
) -> go.Figure:
    """Coloured by `errors`; without them a mesh is shaded, and a cloud is coloured by height. z is up."""
    shown, values = thin_for_page(surface, surface.points[:, 2] if errors is None else 1000 * errors)
    values = values.astype(np.float32)
    # WebGL has only float32, which would scramble a scene far from the origin.
    low, size = surface.points.min(0), np.ptp(surface.points, axis=0)
    x, y, z = (shown.points - low).astype(np.float32).T
    scale: dict[str, Any] = {"colorscale": DIVERGING if is_signed else SEQUENTIAL}
    if errors is not None:
        top = 1000 * full_scale
        scale |= {
            "cmin": -top if is_signed else 0,
            "cmax": top,
            "colorbar": {"title": "error, mm", "len": 0.7},
        }
    if shown.faces is None:
        width = 1.5 if len(x) > 5000 else 4
        trace = go.Scatter3d(x=x, y=y, z=z, mode="markers", marker={"size": width, "color": values, **scale})
    else:
        i, j, k = shown.faces.astype(np.int32).T
        paint = {"color": "#b9bec7"} if errors is None else {"intensity": values, **scale}
        # Plotly's default epsilons take millimetre-sized faces for degenerate ones, and leave them unlit.
        lighting = {"ambient": 0.45, "diffuse": 0.57, "facenormalsepsilon": 0, "vertexnormalsepsilon": 0}
        trace = go.Mesh3d(x=x, y=y, z=z, i=i, j=j, k=k, lighting=lighting, lightposition=_LAMP, **paint)
    trace.hoverinfo = "skip"
    hidden = {"visible": False}
    scene = {"aspectmode": "data", "dragmode": "orbit", "xaxis": hidden, "yaxis": hidden, "zaxis": hidden}
    margin = {"l": 0, "r": 0, "t": 0, "b": 0}
    layout = {"template": "none", "height": 560, "margin": margin, "scene": scene, "showlegend": False}
    return go.Figure([trace, *_dimension_lines(size)], layout)


def _dimension_lines(size: Float[np.ndarray, "3"]) -> list[go.Scatter3d]:
    """Along three edges of the box from 0 to `size`: those that the first view leaves in sight."""
    lines = []
    for axis, start in enumerate([(0, 1, 0), (1, 0, 0), (1, 0, 0)]):
        x, y, z = (size * (start + np.outer([0, 0.5, 1], np.eye(3)[axis]))).T
        lines.append(
            go.Scatter3d(
                x=x,
                y=y,
                z=z,
                mode="lines+markers+text",
                text=["", f"{1000 * size[axis]:.1f} mm", ""],
                textposition=["bottom right", "bottom left", "middle left"][axis],
                line={"color": _INK, "width": 2},
                marker={"color": _INK, "size": [4, 0, 4]},
                textfont={"color": _INK, "size": 14},
                hoverinfo="skip",
            )
        )
    return lines


def histogram_figure(errors: Errors, full_scale: float) -> go.Figure:
    edges = np.linspace(0, full_scale, 61)
    traces = []
    for name, distances in (("accuracy", errors.accuracy), ("completeness", errors.completeness)):
        shares = 100 * np.histogram(distances, edges)[0] / len(distances)
        label = f"{name} ({max(0, 100 - shares.sum()):.1f}% beyond)"
        traces.append(go.Bar(x=500 * (edges[1:] + edges[:-1]), y=shares, name=label, opacity=0.6))
    return _plot(traces, "distance, mm", "% of points").update_layout(barmode="overlay", bargap=0)


def precision_recall_figure(errors: Errors, full_scale: float) -> go.Figure:
    edges = np.linspace(0, 1.5 * full_scale, 151)
    precision, recall = (
        100 * np.histogram(distances, edges)[0].cumsum() / len(distances)
        for distances in (errors.accuracy, errors.completeness)
    )
    lines = {"precision": precision, "recall": recall, "F-score": list(map(f_score, precision, recall))}
    traces = [go.Scatter(x=1000 * edges[1:], y=y, name=name, mode="lines") for name, y in lines.items()]
    return _plot(traces, "threshold, mm", "%")


def curve_figures(curves: Sequence[Mapping[str, float]]) -> dict[str, go.Figure]:
    """The losses, and the previews' scores by their units. A column may be absent from some rows."""
    traces: dict[str, list[go.Scatter]] = {}
    for name in dict.fromkeys(key for row in curves for key in row if key not in ("step", "seconds")):
        rows = [row for row in curves if name in row]
        rows = rows[:: len(rows) // MAX_CURVE_POINTS + 1]
        traces.setdefault(_PREVIEW_PLOTS.get(name.removeprefix("train_"), "curves"), []).append(
            go.Scatter(
                x=[row["step"] for row in rows],
                y=[row[name] for row in rows],
                text=[f"after {row['seconds']:.0f} s" for row in rows],
                name=html.escape(name, quote=False),  # Plotly reads tags in labels.
            )
        )
    return {name: _plot(lines, "step", "").update_yaxes(_Y_AXES[name]) for name, lines in traces.items()}


def _plot(traces: Sequence[Any], x_title: str, y_title: str) -> go.Figure:
    layout = {
        "template": "none",
        "height": 360,
        "margin": {"l": 60, "r": 10, "t": 55, "b": 45},
        "showlegend": True,
        "legend": {"orientation": "h", "y": 1, "yanchor": "bottom"},
        "xaxis": {"title": x_title},
        "yaxis": {"title": y_title},
    }
    return go.Figure(traces, layout)
