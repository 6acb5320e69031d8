"""The connected pieces of a mesh or of a grid's cells, and the one rule for which of them to keep."""

import numpy as np
from jaxtyping import Bool, Int, Shaped
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def pieces_of(faces: Int[np.ndarray, "m 3"], vertices: int) -> Int[np.ndarray, "vertices"]:
    """The number of the piece that each vertex is in. `scipy.ndimage.label` gives the same for cells."""
    ends = faces.ravel(), np.roll(faces, 1, 1).ravel()
    links = coo_array((np.ones(faces.size, bool), ends), (vertices, vertices))
    return connected_components(links, directed=False)[1]


def supported(
    pieces: Int[np.ndarray, "*places"], support: Shaped[np.ndarray, "*places"], least: float
) -> Bool[np.ndarray, "*places"]:
    """The places of each piece whose `support` adds up to `least`, and of the best one if it has any."""
    sums = np.bincount(pieces.ravel(), support.ravel())
    return ((sums > 0) & (sums >= min(least, sums.max())))[pieces]
