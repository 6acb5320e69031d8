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
from anerf.reports.pictures import ERROR_COLOURS
from anerf.reports.thinning import thin_for_page

MAX_CURVE_POINTS = 2000
_INK = "#1d232b"
_LAMP = {"x": -5e4, "y": 1e5, "z": -600}  # Near the eye. Plotly's own grazes, and leaves the front unlit.


def error_range(errors: Errors) -> float:
    """Where the colours and the plots end, in metres. The worst point would flatten all the rest."""
    return max(float(np.percentile(errors.accuracy, 99)), float(np.percentile(errors.completeness, 95)), 1e-6)


def surface_figure(surface: Surface, errors: Float[np.ndarray, "n"] | None, full_scale: float) -> go.Figure:
    """Coloured by `errors`; without them a mesh is shaded, and a cloud is coloured by height. z is up."""
    shown, values = thin_for_page(surface, surface.points[:, 2] if errors is None else 1000 * errors)
    values = values.astype(np.float32)
    # WebGL has only float32, which would scramble a scene far from the origin.
    low, size = surface.points.min(0), np.ptp(surface.points, axis=0)
    x, y, z = (shown.points - low).astype(np.float32).T
    scale: dict[str, Any] = {"colorscale": ERROR_COLOURS}
    if errors is not None:
        scale |= {"cmin": 0, "cmax": 1000 * full_scale, "colorbar": {"title": "error, mm", "len": 0.7}}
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


def curves_figure(curves: Sequence[Mapping[str, float]]) -> go.Figure:
    """One line for each loss. A loss may be absent from some rows, as when it joins late."""
    traces = []
    for name in dict.fromkeys(key for row in curves for key in row if key not in ("step", "seconds")):
        rows = [row for row in curves if name in row]
        rows = rows[:: len(rows) // MAX_CURVE_POINTS + 1]
        traces.append(
            go.Scatter(
                x=[row["step"] for row in rows],
                y=[row[name] for row in rows],
                text=[f"after {row['seconds']:.0f} s" for row in rows],
                name=html.escape(name, quote=False),  # Plotly reads tags in labels.
            )
        )
    return _plot(traces, "step", "loss").update_yaxes(type="log", exponentformat="power", dtick=1)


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
