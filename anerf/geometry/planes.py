"""Planes, as (normal, offset): normal · x + offset is the height above one."""

import numpy as np
from jaxtyping import Float

Plane = Float[np.ndarray, "4"]
Points = Float[np.ndarray, "n 3"]

_POINTS_A_TRIAL, _FEWEST_POINTS = 7, 200
_LEAST_SHARE = 0.2


def heights(plane: Plane, points: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch"]:
    return points @ plane[:3] + plane[3]


def level_axes(normal: Float[np.ndarray, "3"]) -> Float[np.ndarray, "2 3"]:
    """Two unit vectors at right angles to `normal` and to each other."""
    return np.linalg.svd(normal[None])[2][1:]


def commonest_plane(
    points: Points, eyes: Points, tolerance: float, only: Plane | None = None, trials: int = 300
) -> tuple[Plane | None, Points]:
    """The plane under all the `eyes` that holds most of the points, if it holds many; and some of those."""
    if len(points) < _FEWEST_POINTS:
        return None, points
    generator = np.random.default_rng(0)
    points = points[generator.integers(len(points), size=_POINTS_A_TRIAL * trials)]
    a, b, c = points[generator.integers(len(points), size=(3, trials))]
    normals = np.cross(b - a, c - a)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
    normals *= np.sign(((eyes.mean(0) - a) * normals).sum(1, keepdims=True))
    planes = np.c_[normals, -(a * normals).sum(1)].T if only is None else only[:, None]
    is_on = (np.abs(heights(planes, points)) < tolerance) & (heights(planes, eyes) > 0).all(0)
    best = is_on.sum(0).argmax()
    return planes[:, best] if is_on[:, best].mean() >= _LEAST_SHARE else None, points[is_on[:, best]]
