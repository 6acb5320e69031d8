"""Small pieces of a mesh, at which it is examined, and the cameras that see each."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from anerf.geometry.sampling import lengths, surface_area
from anerf.geometry.surface import Surface
from anerf.results.assessment.viewing import Viewer
from anerf.results.level_set import EDGE_ON

_MOST_SITES = 3500
_LEAST_WIDTH = 3.0  # Pixels.
_FACES_FOR_AREA = 5000
_OWN_SURFACE = 3.0  # Pixels: a hit this little in front of a site does not hide it.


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


def incidences(
    viewer: Viewer, points: Float[np.ndarray, "n 3"], normals: Float[np.ndarray, "n 3"]
) -> Float[np.ndarray, "cameras n"]:
    """The cosine at which each camera sees each point; 0 where it is hidden, edge-on or out of frame."""
    cameras = viewer.cameras
    towards = np.array([camera.position for camera in cameras])[:, None] - points
    distances = np.sqrt(np.einsum("vsi,vsi->vs", towards, towards))
    cosines = np.einsum("vsi,si->vs", towards, normals) / distances
    pixels = np.array([camera.project(points)[0] for camera in cameras])
    framed = [camera.intrinsics.contains(own) for camera, own in zip(cameras, pixels, strict=True)]
    seen = (cosines > EDGE_ON) & framed
    hits = viewer.hits(seen.nonzero()[0], pixels[seen])[0]
    seen[seen] = hits > distances[seen] - _OWN_SURFACE * viewer.pixel / cosines[seen]
    return cosines * seen
