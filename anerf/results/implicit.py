"""What a model holds to be solid, as a function of position: from its level set, or from depth maps."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Bool, Float

from anerf.fields.distance import DistanceField
from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera
from anerf.geometry.voxels import Voxels
from anerf.preflight.shape.fusion import DepthMap, Fusion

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
    maps = [
        DepthMap(camera, np.nan_to_num(np.where(depth <= 0, np.inf, depth), posinf=np.inf).astype(np.float32))
        for camera, depth in depth_maps
    ]
    cameras = [one.camera for one in maps]
    pixel = np.median([camera.project(bounds.centre)[1] / camera.intrinsics.focal for camera in cameras])
    voxel = max(2 * bounds.scale / voxels, float(pixel))  # A finer one would show each pixel as a step.
    quorum = np.sqrt(len(maps)) / 2  # So that one wrong depth among many maps drills no tunnel.
    fusion = Fusion(maps, truncation * voxel / 4, 0, seeing_past=1, presumed_solid=quorum)

    def distances(points: Points) -> Distances:
        offsets = points - bounds.centre
        is_framed = Voxels.at(bounds, offsets).times_framed(cameras)[0] > quorum
        return fusion.band * np.where(is_framed, fusion.votes(bounds, offsets).ahead, 1)

    def is_measured(points: Points) -> Bool[np.ndarray, "n"]:
        return replace(fusion, error=voxel / 3).votes(bounds, points - bounds.centre).measured > quorum / 2

    return Implicit(distances, bounds, 2 * voxel, is_measured)
