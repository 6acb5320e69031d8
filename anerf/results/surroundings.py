"""Without masks, a little of the table and the clutter is rebuilt with the object. This cuts it away."""

import numpy as np
from jaxtyping import Int
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from anerf.geometry.solid import Solid, heights
from anerf.geometry.surface import Surface

_LEVEL, _WALL = 0.9, 0.3  # Cosines between a normal and the table's.


def without_surroundings(mesh: Surface, solid: Solid) -> Surface:
    """What is above the table, in those pieces that reach the first shape, however small they are."""
    assert mesh.faces is not None and mesh.normals is not None
    is_apart = solid.distance_at(mesh.points) > solid.cell / 2
    keep = np.ones(len(mesh.faces), bool)
    if solid.table is not None:
        height = heights(solid.table, mesh.points)
        is_level = (height < 2 * solid.cell) & (mesh.normals @ solid.table[:3] > _LEVEL)
        # Matching cannot tell so low a ledge from the table, even at the object's foot. Walls stay.
        is_ledge = (height < solid.cell) & (np.abs(mesh.normals @ solid.table[:3]) > _WALL)
        keep = ~((height < 0) | is_ledge | (is_level & is_apart))[mesh.faces].any(1)
    pieces = pieces_of(mesh.faces[keep], len(mesh.points))
    return mesh.with_faces(keep & np.isin(pieces, pieces[~is_apart])[mesh.faces[:, 0]])


def pieces_of(faces: Int[np.ndarray, "m 3"], vertices: int) -> Int[np.ndarray, "vertices"]:
    """The number of the connected piece that each vertex is in."""
    ends = faces.ravel(), np.roll(faces, 1, 1).ravel()
    links = coo_array((np.ones(faces.size, bool), ends), (vertices, vertices))
    return connected_components(links, directed=False)[1]
