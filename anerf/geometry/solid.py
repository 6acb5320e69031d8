"""An object's first shape, as voxels, and the table that it stands on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from jaxtyping import Bool, Float, Float16
from scipy.ndimage import binary_erosion, map_coordinates

from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera
from anerf.geometry.images import depth_from, plane_image, summed
from anerf.geometry.planes import Plane, heights
from anerf.geometry.voxels import Volume, distance_from_occupancy, resampled


@dataclass(frozen=True, eq=False)
class Solid:
    bounds: Bounds
    filled: Bool[np.ndarray, "x y z"]  # Cubic cells. Where it stands on the table, it goes on a few below.
    table: Plane | None = None  # What it stands on, if that was found.
    distances: Float16[np.ndarray, "x y z"] | None = None  # Signed, in cells, if known finer than `filled`.
    # From 0 to 1, near the surface: how well matched depth placed it. None is 0 all over, as for a hull.
    weight: Float16[np.ndarray, "x y z"] | None = None

    @property
    def cell(self) -> float:
        return float(2 * self.bounds.half_size[0] / len(self.filled))

    def centres(self, chosen: Bool[np.ndarray, "x y z"]) -> Float[np.ndarray, "n 3"]:
        return self.bounds.centre - self.bounds.half_size + (np.argwhere(chosen) + 0.5) * self.cell

    def to_cells(self, points: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3"]:
        return (points - self.bounds.centre + self.bounds.half_size) / self.cell - 0.5

    @cached_property
    def measured_share(self) -> float:
        """The mean weight of its surface above the table."""
        return float(self.weight_at(self._above_table).sum() / max(len(self._above_table), 1))

    def weight_at(self, points: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n"]:
        if self.weight is None:
            return np.zeros(len(points))
        cells = np.rint(self.to_cells(points)).astype(int).clip(0, np.array(self.weight.shape) - 1)
        return self.weight[*cells.T].astype(float)

    def tight_bounds(self, margin: float = 4) -> Bounds:
        """With `margin` cells of room, for the true surface to lie a little outside."""
        return Bounds.between(self.skin.min(0) - margin * self.cell, self.skin.max(0) + margin * self.cell)

    def holds(self, points: Float[np.ndarray, "n 3"]) -> Bool[np.ndarray, "n"]:
        """Which points lie in a filled cell."""
        return map_coordinates(self.filled, self.to_cells(points).T, order=0, mode="grid-constant")

    def distance_at(self, points: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch"]:
        """Metres to its surface, negative inside."""
        cells = np.moveaxis(self.to_cells(points), -1, 0)
        within = np.stack(
            [axis.clip(0, size - 1) for axis, size in zip(cells, self.filled.shape, strict=True)]
        )
        beyond = np.linalg.norm(cells - within, axis=0).astype(np.float32)
        return self.cell * (map_coordinates(self._field, within, order=1) + beyond)

    def signed_distance(self, bounds: Bounds, shape: Sequence[int]) -> Volume:
        """The same, at the cells of another grid."""
        shares = np.ix_(*((np.arange(size) + 0.5) / size * 2 - 1 for size in shape))
        first, reach = self.to_cells(bounds.centre), bounds.half_size / self.cell
        cells = [(first[axis] + reach[axis] * shares[axis]).astype(np.float32) for axis in range(3)]
        within = [axis.clip(0, size - 1) for axis, size in zip(cells, self.filled.shape, strict=True)]
        beyond = np.sqrt(summed((axis - inner) ** 2 for axis, inner in zip(cells, within, strict=True)))
        return self.cell * (resampled(self._field, within) + beyond)

    def nearness(self, camera: Camera) -> Float[np.ndarray, "height width"]:
        """A z-buffer of what is above the table: one over the depth, to about a cell, and 0 beside it."""
        lens = camera.intrinsics
        pixels, depths = camera.project(self._above_table)
        depths = depths - self.cell / 2  # The centres lie so far under the surface.
        framed, image = lens.contains(pixels), np.zeros((lens.height, lens.width), np.float32)
        if not framed.any():
            return image
        places = pixels[framed].round().astype(int) @ [1, lens.width]
        np.maximum.at(image.ravel(), places, 1 / depths[framed].astype(np.float32))
        # The gaps between the cells' centres are closed, or what lies behind would show through them.
        width = 2 * int(np.ceil(0.6 * self.cell * lens.focal / depths[framed].min())) + 1
        return cv2.morphologyEx(image, cv2.MORPH_CLOSE, np.ones((width, width), np.uint8))

    def depth(self, camera: Camera) -> Float[np.ndarray, "height width"]:
        """With its table; 0 where there is neither."""
        near = self.nearness(camera)
        if self.table is not None:
            near = np.maximum(near, plane_image(camera, self.table))
        return depth_from(near)

    def silhouette(self, camera: Camera) -> Bool[np.ndarray, "height width"]:
        return self.nearness(camera) > 0

    @cached_property
    def _above_table(self) -> Float[np.ndarray, "n 3"]:
        return self.skin if self.table is None else self.skin[heights(self.table, self.skin) > 0]

    @cached_property
    def skin(self) -> Float[np.ndarray, "n 3"]:
        """The centres of its outermost cells."""
        return self.centres(self.filled & ~binary_erosion(self.filled))

    @cached_property
    def _field(self) -> Volume:
        if self.distances is None:
            return distance_from_occupancy(np.pad(self.filled, 1))[1:-1, 1:-1, 1:-1]
        return self.distances.astype(np.float32)
