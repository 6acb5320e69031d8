"""Solids as signed distance functions, negative inside, and the ways to combine them."""

from collections.abc import Callable
from functools import reduce

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

Points = Float[np.ndarray, "*batch 3"]
Distances = Float[np.ndarray, "*batch"]
Solid = Callable[[Points], Distances]
Vector = tuple[float, float, float]

_NEAR_A_BOUND = 0.05


def sphere(centre: Vector, radius: float) -> Solid:
    return lambda points: _length(points - centre) - radius


def box(centre: Vector, half_sides: Vector, rounding: float = 0.0) -> Solid:
    def distance(points: Points) -> Distances:
        excess = np.abs(points - centre) - half_sides + rounding
        return _length(np.maximum(excess, 0)) + np.minimum(excess.max(-1), 0) - rounding

    return distance


def capsule(start: Vector, end: Vector, radius: float) -> Solid:
    axis = np.subtract(end, start)

    def distance(points: Points) -> Distances:
        offset = points - start
        along = np.clip(offset @ axis / (axis @ axis), 0, 1)
        return _length(offset - along[..., None] * axis) - radius

    return distance


def torus(centre: Vector, axis: Vector, radius: float, tube_radius: float) -> Solid:
    normal = np.divide(axis, np.linalg.norm(axis))

    def distance(points: Points) -> Distances:
        offset = points - centre
        height = offset @ normal
        return np.hypot(_length(offset - height[..., None] * normal) - radius, height) - tube_radius

    return distance


def cylinder(centre: Vector, radius: float, half_height: float, rounding: float = 0.0) -> Solid:
    """Upright. `placed` turns it."""
    section = box((0, 0, 0), (radius, np.inf, half_height), rounding)

    def distance(points: Points) -> Distances:
        offset = points - centre
        offset[..., 0] = _length(offset[..., :2])
        return section(offset)

    return distance


def ellipsoid(centre: Vector, radii: Vector) -> Solid:
    """Exact on the surface, and an underestimate away from it."""
    return lambda points: (_length((points - centre) / radii) - 1) * min(radii)


def placed(solid: Solid, position: Vector, turn: Vector) -> Solid:
    """Turned about the origin by a rotation vector, in radians, and then moved."""
    rotation = Rotation.from_rotvec(turn).as_matrix()
    return lambda points: solid((points - position) @ rotation)


def displaced(solid: Solid, height: Callable[[Points], Distances]) -> Solid:
    """With its surface raised by `height`, whose slope should be under 1."""
    return lambda points: solid(points) - height(points)


def bounded(solid: Solid, bound: Solid) -> Solid:
    """The same surface, but quicker: far from `bound`, which must enclose it, only that is computed."""

    def distance(points: Points) -> Distances:
        distances = bound(points)
        near = distances < _NEAR_A_BOUND
        distances[near] = solid(points[near])
        return distances

    return distance


def union(*solids: Solid, blend: float = 0.0) -> Solid:
    """`blend` is the width of the fillet where they meet, here and below."""
    return lambda points: reduce(lambda a, b: _soft_min(a, b, blend), (solid(points) for solid in solids))


def intersection(*solids: Solid, blend: float = 0.0) -> Solid:
    return _complement(union(*map(_complement, solids), blend=blend))


def carved(solid: Solid, *cuts: Solid, blend: float = 0.0) -> Solid:
    return intersection(solid, *map(_complement, cuts), blend=blend)


def _complement(solid: Solid) -> Solid:
    return lambda points: -solid(points)


def _soft_min(first: Distances, second: Distances, blend: float) -> Distances:
    least = np.minimum(first, second)
    return least - np.maximum(blend - np.abs(first - second), 0) ** 2 / (4 * blend) if blend else least


def _length(vectors: Points) -> Distances:
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))
