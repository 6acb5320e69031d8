"""What a model holds to be solid, as a function of position: from its level set, or from depth maps."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float

from anerf.fields.distance import DistanceField
from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera

Points = Float[np.ndarray, "n 3"]
Distances = Float[np.ndarray, "n"]

_CHUNK = 1 << 16


@dataclass(frozen=True, eq=False)
class Implicit:
    """World points to metres, negative inside. Only near the surface need they be true distances."""

    within_bounds: Callable[[Points], Distances]
    bounds: Bounds
    cell: float  # Half of it resolves every detail.
    # False where the surface only bounds what no camera saw, though one may now have a line to it.
    is_measured: Callable[[Points], Bool[np.ndarray, "n"]] = lambda points: np.ones(len(points), bool)

    def __call__(self, points: Points) -> Distances:
        """The box cuts off whatever reaches it."""
        centre, half_size = self.bounds.centre, self.bounds.half_size
        distances = np.empty(len(points), np.float32)
        for start in range(0, len(points), _CHUNK):
            offsets = points[start : start + _CHUNK] - centre
            x, y, z = (np.abs(offsets) - half_size).T
            inner = self.within_bounds(centre + offsets.clip(-half_size, half_size))
            distances[start : start + _CHUNK] = np.maximum.reduce([inner, x, y, z])
        return distances


def from_level_set(field: DistanceField, bounds: Bounds) -> Implicit:
    @torch.no_grad()
    def distances(points: Points) -> Distances:
        return bounds.scale * field(field.grid.new_tensor(bounds.to_normalised(points)))[0].cpu().numpy()

    return Implicit(distances, bounds, field.layout.cell * bounds.scale)


def from_depth_maps(
    depth_maps: Iterable[tuple[Camera, Float[np.ndarray, "height width"]]],
    bounds: Bounds,
    voxels: int,
    truncation: float,
) -> Implicit:
    """Solid wherever the maps do not show empty space. The arguments are those of `fuse_depth_maps`."""
    maps = [(camera, np.where(depth <= 0, np.inf, depth)) for camera, depth in depth_maps]
    pixel = np.median([camera.project(bounds.centre)[1] / camera.intrinsics.focal for camera, _ in maps])
    voxel = max(2 * bounds.scale / voxels, float(pixel))  # A finer one would show each pixel as a step.
    band = truncation * voxel
    # Votes short of this count as solid, so that one wrong depth among many maps drills no tunnel.
    quorum = np.sqrt(len(maps)) / 2

    def gaps(points: Points) -> Iterator[Distances]:
        """For each map, how far in front of its surface the points lie. NaN where it does not say."""
        for camera, depth in maps:
            pixels, z = camera.project(points)
            in_frame = camera.intrinsics.contains(pixels)
            columns, rows = np.rint(pixels * in_frame[:, None]).astype(int).T
            yield np.where(in_frame, depth[rows, columns] - z, np.nan)

    def distances(points: Points) -> Distances:
        total, votes, framed = np.zeros((3, len(points)))
        for gap in gaps(points):
            framed += ~np.isnan(gap)
            gap = np.fmax(gap, -band).clip(max=band)
            # The farther behind a surface, the likelier that the point is already out on the other side.
            weight = (1 + gap / band).clip(max=1) ** 2
            total += weight * gap
            votes += weight
        missing = (np.minimum(quorum, framed) - votes).clip(min=0)
        return np.where(framed, (total - band * missing) / np.maximum(votes + missing, 1e-9), band)

    def is_measured(points: Points) -> Bool[np.ndarray, "n"]:
        return np.sum([np.abs(gap) < voxel for gap in gaps(points)], 0) > quorum / 2

    return Implicit(distances, bounds, 2 * voxel, is_measured)
