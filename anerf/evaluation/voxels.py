"""Voxel downsampling, with the same result as Open3D's `voxel_down_sample`, by one sort."""

import numpy as np
from jaxtyping import Float, Int


def voxel_means(points: Float[np.ndarray, "n 3"], voxel: float) -> Float[np.ndarray, "m 3"]:
    """The mean of the points in each voxel. The grid starts half a voxel below the cloud's least corner."""
    keys = voxel_keys(points, voxel)
    order = keys.argsort()
    keys.sort()
    starts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
    del keys
    means = np.empty((len(starts), 3))
    for axis in range(3):
        means[:, axis] = np.add.reduceat(points[order, axis], starts)
    means /= np.diff(starts, append=len(points))[:, None]
    return means


def voxel_keys(
    points: Float[np.ndarray, "n 3"], voxel: float, corner: Float[np.ndarray, "3"] | None = None
) -> Int[np.ndarray, "n"]:
    """One number for each point, shared by the points of one voxel. `corner` is that of any voxel."""
    keys = np.zeros(len(points), np.int64)
    for axis, coordinates in enumerate(points.T):
        cells = coordinates - (coordinates.min() - voxel / 2 if corner is None else corner[axis])
        cells /= voxel
        np.floor(cells, out=cells)
        cells -= cells.min()
        if (keys.max() + 1.0) * (cells.max() + 1) > 2**62:
            # A stray point far away would overflow the key, so number only the cells in use.
            keys, cells = (np.unique(values, return_inverse=True)[1] for values in (keys, cells))
        keys *= int(cells.max()) + 1
        keys += cells.astype(np.int64)
    return keys
