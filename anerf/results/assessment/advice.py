"""Where more views would help most."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Float

from anerf.geometry.camera import Camera, look_at
from anerf.geometry.sampling import GOLDEN_RATIO, unit
from anerf.geometry.upright import up_from
from anerf.results.assessment.sites import Sites
from anerf.results.assessment.viewing import Viewer

_ADVISED, _DIRECTIONS, _SITES = 3, 100, 300
_LOWER = 0.1  # A sine: how far below the lowest camera a new one may stand. There is probably a table.


def advised_views(
    viewer: Viewer,
    names: Sequence[str],
    sites: Sites,
    burden: Float[np.ndarray, "sites"],
    coverage: Float[np.ndarray, "sites"],
) -> list[dict[str, Any]]:
    """The best first. A site's `burden` of error falls as the root of its views' summed squared cosines."""
    scene = viewer.model.scene
    centre, reach = scene.bounds.centre, scene.camera_distance * scene.bounds.scale
    taken = unit(np.array([camera.position for camera in viewer.cameras]) - centre)
    up, directions = up_from(viewer.cameras)[0], _even_directions()
    directions = directions[directions @ up >= (taken @ up).min() - _LOWER]
    cameras = [
        Camera(viewer.cameras[0].intrinsics, look_at(centre + reach * one, centre)) for one in directions
    ]

    burden = burden.cumsum()
    drawn = burden.searchsorted((np.arange(_SITES) + 0.5) / _SITES * burden[-1])
    elsewhere = replace(viewer, cameras=cameras, projectors=cameras)
    added = elsewhere.incidences(sites.points[drawn], sites.normals[drawn]) ** 2
    first = coverage = coverage[drawn] + 0.1
    advice = []
    for _ in range(_ADVISED):
        gains = np.sqrt(first / coverage) - np.sqrt(first / (coverage + added))
        best = gains.sum(1).argmax()
        advice.append(
            {
                "position": cameras[best].position.round(4).tolist(),
                "nearest_view": names[(taken @ directions[best]).argmax()],
                "degrees_from_it": float(np.degrees(np.arccos((taken @ directions[best]).max().clip(max=1)))),
                "error_removed_percent": 100 * float(gains[best].mean()),
            }
        )
        coverage = coverage + added[best]
    return advice


def _even_directions() -> Float[np.ndarray, "n 3"]:
    index = np.arange(_DIRECTIONS)
    z, turn = (2 * index + 1) / _DIRECTIONS - 1, 2 * np.pi * GOLDEN_RATIO * index
    return np.stack([np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z], 1)
