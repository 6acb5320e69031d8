"""A grid of voxels as cameras see it."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.ndimage import distance_transform_edt, gaussian_filter

from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera

_WIDEST_STRIP = 32_000  # The most that `cv2.remap` takes along one axis.

Volume = Float[np.ndarray, "x y z"]


class Voxels:
    """The centres of the cells that fill a box."""

    def __init__(self, bounds: Bounds, shape: Sequence[int]) -> None:
        sides = 2 * bounds.half_size / shape
        self.bounds, self.cell = bounds, float(sides.max())
        indices = np.indices(shape, sparse=True)
        axes = [
            ((i + 0.5) * side - half).astype(np.float32)
            for i, side, half in zip(indices, sides, bounds.half_size, strict=True)
        ]
        offsets = np.stack(np.broadcast_arrays(*axes), -1)
        self.shape, self._offsets = offsets.shape[:-1], offsets.reshape(len(offsets), -1, 3)

    @classmethod
    def cubic(cls, space: Bounds, cell: float) -> Self:
        return cls(*cubic_grid(space, cell))

    @classmethod
    def at(cls, bounds: Bounds, points: Float[np.ndarray, "n 3"]) -> Self:
        """Any points, given from the centre of `bounds`, as one row."""
        voxels = cls(bounds, (1, 1, 1))
        voxels.shape, voxels._offsets = (1, len(points)), np.ascontiguousarray(points[None], np.float32)
        return voxels

    def project(self, camera: Camera) -> tuple[Volume, Volume, Volume]:
        """Each voxel's column, row and z-depth. Those behind the camera land far outside the image."""
        to_image = camera.intrinsics.matrix @ camera.rotation.T
        affine = np.column_stack([to_image, to_image @ (self.bounds.centre - camera.position)])
        x, y, depth = (plane.reshape(self.shape) for plane in cv2.split(cv2.transform(self._offsets, affine)))
        depth = np.maximum(depth, 1e-6 * self.bounds.scale)
        return np.divide(x, depth, out=x), np.divide(y, depth, out=y), depth

    def times_framed(self, cameras: Iterable[Camera]) -> Int[np.ndarray, "x y z"]:
        count = np.zeros(self.shape, np.int32)
        for camera in cameras:
            u, v, _ = self.project(camera)
            count += (u > -0.5) & (v > -0.5) & (u < camera.intrinsics.width) & (v < camera.intrinsics.height)
        return count


def cubic_grid(space: Bounds, cell: float) -> tuple[Bounds, tuple[int, ...]]:
    """The box and the shape of the grid of such cells that covers `space`."""
    shape = np.maximum(np.ceil(2 * space.half_size / cell - 1e-6).astype(int), 4)
    return Bounds(space.centre, shape * cell / 2), tuple(shape.tolist())


def look_up(image: Float[np.ndarray, "height width"], u: Volume, v: Volume, interpolation: int) -> Volume:
    """The image at these columns and rows; 0 outside it."""
    columns, rows = u.reshape(len(u), -1), v.reshape(len(v), -1)
    strips = [np.s_[:, start : start + _WIDEST_STRIP] for start in range(0, rows.shape[1], _WIDEST_STRIP)]
    return np.hstack([cv2.remap(image, columns[s], rows[s], interpolation) for s in strips]).reshape(u.shape)


def resampled(volume: Volume, cells: Sequence[Volume]) -> Volume:
    """Linearly, at a grid of places that are given for each axis, as `np.ix_` shapes them."""
    for axis, places in enumerate(cells):
        below = np.floor(places)
        first, second = (volume.take(below.astype(int).ravel() + step, axis, mode="clip") for step in (0, 1))
        volume = first + (places - below) * (second - first)
    return volume


def distance_from_occupancy(solid: Bool[np.ndarray, "x y z"]) -> Volume:
    """Signed distance in cells, with the staircase smoothed away."""
    with ThreadPoolExecutor(2) as pool:
        inside, outside = pool.map(distance_transform_edt, (solid, ~solid))
    distance = np.where(solid, 0.5 - inside, outside - 0.5)
    return gaussian_filter(distance.astype(np.float32), 0.8)
