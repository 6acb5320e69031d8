"""A rough shape as filled voxels, and how to tell the object in one from its surroundings."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Bool, Float
from scipy.ndimage import binary_erosion, label, map_coordinates

from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera
from anerf.geometry.voxels import Volume, distance_from_occupancy

Plane = Float[np.ndarray, "4"]  # (normal, offset): normal · x + offset is the height above it.

_PLANE_TRIALS, _PLANE_POINTS = 400, 4000
_LEAST_SHARE = 0.1  # Of the measured points, for a table and for what stands on it.
_MOST_BELOW = 0.03


@dataclass(frozen=True, eq=False)
class Solid:
    bounds: Bounds
    filled: Bool[np.ndarray, "x y z"]  # Cubic cells.
    table: Plane | None = None  # What it stands on, if that was found.

    @property
    def cell(self) -> float:
        return float(2 * self.bounds.half_size[0] / len(self.filled))

    def centres(self, chosen: Bool[np.ndarray, "x y z"]) -> Float[np.ndarray, "n 3"]:
        return self.bounds.centre - self.bounds.half_size + (np.argwhere(chosen) + 0.5) * self.cell

    def to_cells(self, points: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3"]:
        return (points - self.bounds.centre + self.bounds.half_size) / self.cell - 0.5

    def tight_bounds(self) -> Bounds:
        """With room for the true surface to lie a little outside."""
        centres = self.centres(self.filled)
        return Bounds.between(centres.min(0) - 3 * self.cell, centres.max(0) + 3 * self.cell)

    def signed_distance(self, bounds: Bounds, shape: Sequence[int]) -> Volume:
        """Metres to its surface, at the cells of another grid."""
        padding = 8
        distances = self.cell * distance_from_occupancy(np.pad(self.filled, padding))
        cells = self.to_cells(bounds.cell_centres(shape)) + padding
        return map_coordinates(distances, np.moveaxis(cells, -1, 0), order=1, mode="nearest")

    def silhouette(self, camera: Camera) -> Bool[np.ndarray, "height width"]:
        lens = camera.intrinsics
        pixels, depths = camera.project(self.centres(self.filled & ~binary_erosion(self.filled)))
        framed = lens.contains(pixels)
        image = np.zeros((lens.height, lens.width), np.uint8)
        if not framed.any():
            return image > 0
        columns, rows = pixels[framed].round().astype(int).T
        image[rows, columns] = 1
        width = 2 * int(np.ceil(0.6 * self.cell * lens.focal / depths[framed].min())) + 1
        return cv2.dilate(image, np.ones((width, width), np.uint8)) > 0

    def is_table(
        self, points: Float[np.ndarray, "n 3"], normals: Float[np.ndarray, "n 3"]
    ) -> Bool[np.ndarray, "n"]:
        """Which points of a finer surface belong to the table, and not to the object."""
        if self.table is None:
            return np.zeros(len(points), bool)
        height = points @ self.table[:3] + self.table[3]
        is_level = (height < 2 * self.cell) & (normals @ self.table[:3] > 0.9)
        if not is_level.any():
            return is_level
        # The plane is only rough, but the level points show where the table really is.
        return is_level | (height < np.median(height[is_level]) + 0.3 * self.cell)

    def main_pieces(self, measured: Float[np.ndarray, "n 3"]) -> "Solid":
        """The piece that most of the measured points lie on, and others of some size that stand clear."""
        pieces, count = label(self.filled)
        nearby = cv2.dilate(pieces.astype(np.float32), np.ones((3, 3), np.uint8)).astype(int)
        under_points = map_coordinates(nearby, self.to_cells(measured).T, order=0)
        support = np.bincount(under_points, minlength=count + 1)
        support[0] = 0
        kept = support > _LEAST_SHARE * support.max()
        kept[np.concatenate([pieces.take([0, -1], axis).ravel() for axis in range(3)])] = False
        kept[support.argmax()] = support.max() > 0
        return Solid(self.bounds, kept[pieces])


def find_table(points: Float[np.ndarray, "n 3"], cameras: Sequence[Camera], tolerance: float) -> Plane | None:
    """A plane with the cameras and everything else above it, that is wider than what stands on it."""
    generator = np.random.default_rng(0)
    points = points[generator.integers(len(points), size=_PLANE_POINTS)]
    a, b, c = points[generator.integers(_PLANE_POINTS, size=(3, _PLANE_TRIALS))]
    positions = np.array([camera.position for camera in cameras])
    normals = np.cross(b - a, c - a)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
    normals *= np.sign(((positions.mean(0) - a) * normals).sum(1, keepdims=True))
    heights = points @ normals.T - (a * normals).sum(1)
    is_floor = ((heights < -3 * tolerance).mean(0) < _MOST_BELOW) & normals.any(1)
    is_floor &= (positions @ normals.T > (a * normals).sum(1)).all(0)
    shares = (np.abs(heights) < tolerance).mean(0) * is_floor
    height = heights[:, shares.argmax()]
    on_it, above = points[np.abs(height) < 1.5 * tolerance], points[height > 3 * tolerance]
    if shares.max() < _LEAST_SHARE or len(above) < _LEAST_SHARE * len(points):
        return None
    centre = on_it.mean(0)
    axes = np.linalg.svd(on_it - centre, full_matrices=False)[2]
    table_width, object_width = (
        np.percentile(np.linalg.norm((part - part.mean(0)) @ axes[:2].T, axis=1), 75)
        for part in (on_it, above)
    )
    normal = axes[2] * np.sign(axes[2] @ normals[shares.argmax()])
    return np.append(normal, -normal @ centre) if table_width > 1.3 * object_width else None
