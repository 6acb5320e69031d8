"""Small pieces of a mesh, at which it is examined, and the cameras that see each."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from anerf.geometry.sampling import lengths, surface_area
from anerf.geometry.surface import Surface

_MOST_SITES = 3500
_LEAST_WIDTH = 3.0  # Pixels.
_FACES_FOR_AREA = 5000


@dataclass(frozen=True, eq=False)
class Sites:
    points: Float[np.ndarray, "sites 3"]  # A vertex in the middle of each, in world metres.
    normals: Float[np.ndarray, "sites 3"]
    shares: Float[np.ndarray, "sites"]  # Of the mesh.
    width: float  # Metres.
    of_vertex: Int[np.ndarray, "vertices"]


def sites_of(mesh: Surface, pixel: float) -> Sites:
    """The vertices that share a voxel and face the same way, so that a thin wall's two sides stay apart."""
    assert mesh.faces is not None and mesh.normals is not None
    stride = len(mesh.faces) // _FACES_FOR_AREA + 1
    area = stride * surface_area(Surface(mesh.points, mesh.faces[::stride]))
    width = max(_LEAST_WIDTH * pixel, (area / _MOST_SITES) ** 0.5)
    cells = ((mesh.points - mesh.points[0]) / width).astype(np.float32)
    facing = np.hstack([mesh.normals, -mesh.normals]).argmax(1)
    keys = np.floor(cells).astype(np.int64) @ [1 << 43, 1 << 23, 1 << 3] + facing
    _, of_vertex, counts = np.unique(keys, return_inverse=True, return_counts=True)
    middles = np.stack([np.bincount(of_vertex, axis) / counts for axis in cells.T], 1)
    aside, least = lengths(cells - middles[of_vertex]), np.full(len(counts), np.inf)
    np.minimum.at(least, of_vertex, aside)
    central, nearest = np.empty(len(counts), int), np.flatnonzero(aside == least[of_vertex])
    central[of_vertex[nearest]] = nearest
    return Sites(mesh.points[central], mesh.normals[central], counts / counts.sum(), width, of_vertex)
