"""Exact geometric queries on a mesh: nearest points, what cameras see, and depth images."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from anerf.geometry.camera import Camera
from anerf.geometry.open3d_import import require_open3d
from anerf.geometry.sampling import lengths
from anerf.geometry.surface import Surface

SEEN_BY = 2  # One camera alone cannot fix a point's depth.
GRAZING_COSINE = 0.17  # 80 degrees.
OWN_SURFACE = 1e-4  # A hit within this share of a ray's end is the point's own surface.
BATCH = 65_536


class MeshScene:
    """A mesh in Open3D's ray caster. That works in float32, so it is given coordinates about the centre."""

    def __init__(self, mesh: Surface) -> None:
        assert mesh.faces is not None
        self._centre = np.median(mesh.points[:: len(mesh.points) // 1000 + 1], axis=0)
        self._scene = require_open3d().t.geometry.RaycastingScene()
        self._scene.add_triangles(self._local(mesh.points), np.ascontiguousarray(mesh.faces, np.uint32))

    def distances(self, points: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n"]:
        distances = np.empty(len(points))
        for start in range(0, len(points), BATCH):
            batch = slice(start, start + BATCH)
            distances[batch] = self._scene.compute_distance(self._local(points[batch])).numpy()
        return distances

    def nearest(self, points: Float[np.ndarray, "n 3"]) -> Surface:
        """The nearest point of the mesh to each point, with its face's unit normal."""
        found = self._scene.compute_closest_points(self._local(points))
        return Surface(found["points"].numpy() + self._centre, normals=found["primitive_normals"].numpy())

    def view(
        self, camera: Camera
    ) -> tuple[Float[np.ndarray, "height width"], Float[np.ndarray, "height width 3"]]:
        """Each pixel's z-depth and world normal, both 0 where it misses the mesh."""
        # These directions have z = 1 in the camera's frame, so the ray parameter is z-depth.
        directions = camera.intrinsics.unproject(camera.intrinsics.pixel_grid()) @ camera.rotation.T
        hits = self._scene.cast_rays(self._rays(camera, directions))
        return np.nan_to_num(hits["t_hit"].numpy(), posinf=0), hits["primitive_normals"].numpy()

    def seen(self, samples: Surface, cameras: Sequence[Camera]) -> Bool[np.ndarray, "n"]:
        """Which points on this mesh two cameras see: in frame, unoccluded, and at under 80 degrees."""
        assert samples.normals is not None
        batches = (slice(start, start + BATCH) for start in range(0, len(samples.points), BATCH))
        return np.concatenate([self._seen(samples.points[b], samples.normals[b], cameras) for b in batches])

    def _seen(
        self, points: Float[np.ndarray, "n 3"], normals: Float[np.ndarray, "n 3"], cameras: Sequence[Camera]
    ) -> Bool[np.ndarray, "n"]:
        positions = np.array([camera.position for camera in cameras])
        heights = (positions - self._centre).astype(np.float32) @ normals.T
        heights -= np.einsum("ij,ij->i", self._local(points), normals)
        votes = np.zeros(len(points), np.uint8)
        # Either side of a face counts. Its front nearly always settles it, so trying that first saves rays.
        for side in (1, -1):
            for camera, height in zip(cameras, side * heights, strict=True):
                asked = np.flatnonzero((votes < SEEN_BY) & (height > 0))
                targets = points.take(asked, axis=0)
                directions = targets - camera.position
                in_view = height[asked] > GRAZING_COSINE * lengths(directions)
                in_view &= camera.intrinsics.contains(camera.project(targets)[0])
                if in_view.any():
                    rays = self._rays(camera, directions.compress(in_view, axis=0))
                    votes[asked[in_view]] += ~self._scene.test_occlusions(rays, tfar=1 - OWN_SURFACE).numpy()
        return votes >= SEEN_BY

    def _rays(
        self, camera: Camera, directions: Float[np.ndarray, "*batch 3"]
    ) -> Float[np.ndarray, "*batch 6"]:
        rays = np.empty((*directions.shape[:-1], 6), np.float32)
        rays[..., :3], rays[..., 3:] = self._local(camera.position), directions
        return rays

    def _local(self, points: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3"]:
        return (points - self._centre).astype(np.float32, order="C")
