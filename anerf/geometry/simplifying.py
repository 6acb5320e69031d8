"""A closed mesh with fewer triangles, which is still closed."""

import numpy as np
from manifold3d import Manifold, Mesh64

from anerf.errors import require
from anerf.geometry.surface import Surface


def simplified(solid: Surface, triangles: int) -> Surface:
    """The nearest found with at most that many. `solid` stands on z = 0, and a flat base stays there."""
    assert solid.faces is not None
    size = float(np.ptp(solid.points, axis=0).max())
    low, high, best = 1e-7 * size, size, None
    for _ in range(12):
        tolerance = (low * high) ** 0.5
        # Vertices move by about the tolerance, so the base is lowered first, and cut anew after.
        points = solid.points - np.outer(solid.points[:, 2] <= 0, [0, 0, tolerance])
        whole = Manifold(Mesh64(points, solid.faces.astype(np.uint64)))
        tried = whole.simplify(tolerance).trim_by_plane((0, 0, 1), 0).simplify(1e-7 * size)
        if tried.num_tri() > triangles:
            low = tolerance
        else:
            high, best = tolerance, best if tried.is_empty() else tried
    require(best is not None, f"triangles={triangles} are too few for this solid: give more")
    assert best is not None
    mesh = best.to_mesh64()
    return Surface(np.array(mesh.vert_properties), np.array(mesh.tri_verts, np.int64))
