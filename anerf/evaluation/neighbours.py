"""Nearest-neighbour queries on a cloud, with the same methods as `MeshScene` has for a mesh."""

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from anerf.evaluation.raycasting import MeshScene
from anerf.evaluation.voxels import voxel_keys
from anerf.geometry.sampling import lengths, unit
from anerf.geometry.surface import Surface

BATCH = 500_000
NORMAL_NEIGHBOURS = 16


class CloudIndex:
    def __init__(self, cloud: Surface) -> None:
        self._cloud = cloud
        # Splitting at midpoints rather than medians builds in half the time, and answers as fast.
        self._tree = KDTree(cloud.points, leafsize=32, balanced_tree=False, compact_nodes=False)

    def distances(self, points: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n"]:
        # Shuffled queries miss the cache at every step, and take several times as long as sorted ones.
        spread = np.ptp(np.percentile(points[:: len(points) // 1000 + 1], [10, 90], axis=0), axis=0).max()
        order = voxel_keys(points, spread / 100 or 1.0).argsort()
        distances = np.empty(len(points))
        for start in range(0, len(points), BATCH):
            batch = order[start : start + BATCH]
            distances[batch] = self._tree.query(points[batch], workers=-1)[0]
        return distances

    def nearest(self, points: Float[np.ndarray, "n 3"]) -> Surface:
        """The cloud's nearest point to each point, with its unit normal: the file's, or else an estimate."""
        indices = self._tree.query(points, workers=-1)[1]
        return Surface(self._cloud.points[indices], normals=self._normals(indices))

    def _normals(self, indices: Int[np.ndarray, "n"]) -> Float[np.ndarray, "n 3"]:
        given = self._cloud.normals
        normals = np.zeros((len(indices), 3)) if given is None else given[indices].astype(float)
        unknown = ~np.isfinite(normals).all(1) | (lengths(normals) == 0)
        if unknown.any():
            normals[unknown] = self._estimate_normals(self._cloud.points[indices[unknown]])
        return unit(normals)

    def _estimate_normals(self, points: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n 3"]:
        """The direction in which each neighbourhood is thinnest. Zero if there is no plane to fit."""
        count = min(NORMAL_NEIGHBOURS, self._tree.n)
        if count < 3:
            return np.zeros_like(points)
        around = self._cloud.points[self._tree.query(points, count, workers=-1)[1]]
        around -= around.mean(1, keepdims=True)
        return np.linalg.eigh(around.mT @ around).eigenvectors[..., 0]


SurfaceIndex = CloudIndex | MeshScene


def index_surface(surface: Surface) -> SurfaceIndex:
    return CloudIndex(surface) if surface.faces is None else MeshScene(surface)
