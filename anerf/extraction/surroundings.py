"""Without masks, a little of the table and the clutter is rebuilt with the object. This cuts it away."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from anerf.geometry.solid import Solid
from anerf.geometry.surface import Surface

_LEAST_PIECE = 0.01  # Of the largest piece's vertices.


def without_surroundings(mesh: Surface, solid: Solid) -> Surface:
    assert mesh.faces is not None and mesh.normals is not None
    keep = ~solid.is_table(mesh.points, mesh.normals)[mesh.faces].any(1)
    faces, count = mesh.faces[keep], len(mesh.points)
    links = coo_array(
        (np.ones(faces.size, bool), (faces.ravel(), np.roll(faces, 1, 1).ravel())), (count, count)
    )
    pieces = connected_components(links, directed=False)[1]
    sizes = np.bincount(pieces)
    return mesh.with_faces(keep & (sizes > _LEAST_PIECE * sizes.max())[pieces[mesh.faces[:, 0]]])
