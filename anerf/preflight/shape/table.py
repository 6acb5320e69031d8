"""The table's plane, from measured points."""

from dataclasses import replace

import numpy as np

from anerf.geometry.bounds import Bounds
from anerf.geometry.planes import Plane, commonest_plane, heights, level_axes
from anerf.preflight.shape.fusion import Fusion, Points, deviation

MARKERS_PLANE = np.array([0.0, 0, 1, 0])  # Where poses come from markers. It may be a small turntable.

_POINTS_A_MAP = 15_000
_SECTORS, _LEAST_SECTORS = 8, 5


def with_table(fusion: Fusion, target: Bounds) -> Fusion:
    """With the table, if there is one, and with the error that its roughness shows, if that is larger."""
    points = np.vstack(
        [view.points(int(np.sqrt(view.depth.size / _POINTS_A_MAP)) + 1) for view in fusion.maps]
    )
    points = points[np.linalg.norm(points - target.centre, axis=1) < 2 * target.scale]
    if fusion.outlined:
        points = points[~fusion.outlined.holds(points)]
    reach = np.linalg.norm(points - target.centre, axis=1) / target.scale
    table = _surrounding(points[(reach > 0.6) & (reach < 1.2)], fusion, target, MARKERS_PLANE)
    if table is None:
        table = _surrounding(points[reach > 1], fusion, target)
    if table is None:
        return fusion
    table, roughness = _fitted(table, points, target, fusion.error)
    return replace(fusion, table=table, error=max(fusion.error, roughness)).cleaned(target)


def _surrounding(points: Points, fusion: Fusion, target: Bounds, only: Plane | None = None) -> Plane | None:
    """The plane under all the cameras that runs on around `target`, as no face or plinth does."""
    positions = np.array([view.camera.position for view in fusion.maps])
    plane, points = commonest_plane(points, positions, 3 * fusion.error, only)
    if plane is None:
        return None
    across = (points - target.centre) @ level_axes(plane[:3]).T
    sectors = np.histogram(np.arctan2(*across.T), _SECTORS, (-np.pi, np.pi))[0]
    return plane if (sectors > 0.02 * len(across)).sum() >= _LEAST_SECTORS else None


def _fitted(table: Plane, points: Points, target: Bounds, error: float) -> tuple[Plane, float]:
    """The plane settled on the points near the object, and their deviation. Outliers have no say."""
    offsets = points - target.centre
    reach = np.linalg.norm(offsets @ level_axes(table[:3]).T, axis=1) / target.scale
    offsets = offsets[(reach > 0.5) & (reach < 1.5) & (np.abs(heights(table, points)) < 8 * error)]
    if not len(offsets):
        return table, error
    normal, height = table[:3], heights(table, target.centre)
    for limit in error * np.array([8, 6, 4, 3, 3, 3]):
        axes, misses = level_axes(normal), offsets @ normal + height
        terms = np.c_[offsets @ axes.T, np.ones(len(offsets))]
        weighted = terms.T * (1 - (misses / limit) ** 2).clip(min=0) ** 2
        step = np.linalg.lstsq(weighted @ terms, weighted @ misses)[0]
        normal, height = normal - step[:2] @ axes, height - step[2]
        normal /= np.linalg.norm(normal)
    return np.append(normal, height - normal @ target.centre), deviation(misses)
