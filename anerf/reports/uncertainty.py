"""The surface coloured by its uncertainty, with the directions from which more views would help."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from jaxtyping import Float

from anerf.geometry.sampling import unit
from anerf.geometry.surface import Surface
from anerf.reports.figures import surface_figure
from anerf.reports.thinning import thin_for_page

_FULL_SCALE = 4.0  # Times the mean.
_ARROW = np.array([0.55, 0.7])  # From the middle, in the surface's longest side.


def uncertainty_figure(
    mesh: Surface,
    uncertainty_mm: Float[np.ndarray, "vertices"],
    advised_views: Sequence[Mapping[str, Any]],
    upright_from_world: Float[np.ndarray, "4 4"] | None = None,
) -> go.Figure:
    turn = np.eye(3) if upright_from_world is None else upright_from_world[:3, :3]
    shown, metres = thin_for_page(mesh, uncertainty_mm / 1000, share=1 / 3)
    full_scale = _FULL_SCALE * float(uncertainty_mm.mean()) / 1000
    figure = surface_figure(Surface(shown.points @ turn.T, shown.faces), metres, full_scale)
    surface = figure.data[0].update(colorbar_title="uncertainty, mm")
    figure.data = [surface]

    drawn = np.stack([surface.x, surface.y, surface.z], 1)
    positions = np.reshape([view["position"] for view in advised_views], (-1, 3))
    for number, direction in enumerate(unit(positions - shown.points.mean(0)) @ turn.T, 1):
        x, y, z = (drawn.mean(0) + np.outer(_ARROW * np.ptp(drawn, axis=0).max(), direction)).T
        look = {"line": {"color": "#c2410c", "width": 6}, "marker": {"size": [0, 6]}, "hoverinfo": "skip"}
        figure.add_scatter3d(
            x=x, y=y, z=z, mode="lines+markers+text", text=["", f"new view {number}"], **look
        )
    return figure.update_layout(showlegend=False)
