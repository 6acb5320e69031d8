"""Exact geometric queries on a mesh: nearest points, what cameras see, and depth images."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, UInt8

from anerf.geometry.camera import Camera
from anerf.geometry.open3d_import import require_open3d
from anerf.geometry.sampling import lengths
from anerf.geometry.surface import Surface

SEEN_BY = 2  # One camera alone cannot fix a point's depth.
GRAZING_COSINE = 0.17  # 80 degrees.
OWN_SURFACE = 1e-4  # A hit within this share of a ray's end is the point's own surface.
BATCH = 65_536
SAMPLE_EVERY, FEW_RAYS = 16, 100_000


class MeshScene:
    """A mesh in Open3D's ray caster. That works in float32, so it is given coordinates about the centre."""

    def __init__(self, mesh: Surface) -> None:
        assert mesh.faces is not None
        self._centre = np.median(mesh.points[:: len(mesh.points) // 1000 + 1], axis=0)
        self._scene = require_open3d().t.geometry.RaycastingScene()
        self._scene.add_triangles(self._local(mesh.points), np.ascontiguousarray(mesh.faces, np.uint32))
        self.distances(
            self._centre[None]
        )  # The first query builds the tree, which two threads must not both do.

    def distances(self, points: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n"]:
        distances = np.empty(len(points))
        for start in range(0, len(points), BATCH):
            batch = slice(start, start + BATCH)
            distances[batch] = self._scene.compute_distance(self._local(points[batch])).numpy()
        return distances

    def signed_distances(self, points: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n"]:
        """Positive in front of the nearest face, so that the mesh need not be closed."""
        distances = np.empty(len(points))
        for start in range(0, len(points), BATCH):
            batch = slice(start, start + BATCH)
            nearest = self.nearest(points[batch])
            offsets = points[batch] - nearest.points
            distances[batch] = np.copysign(lengths(offsets), (offsets * nearest.normals).sum(1))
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
        # Either side of a face counts, and its front nearly always settles it.
        votes = self._votes(points, normals, cameras, np.zeros(len(points), np.uint8))
        unseen = np.flatnonzero(votes < SEEN_BY)
        # An underside costs a ray for every camera, only to be hidden by its own solid. A sample goes first.
        sample = unseen[::SAMPLE_EVERY]
        has_backs = len(unseen) * len(cameras) < FEW_RAYS or (
            self._votes(points[sample], -normals[sample], cameras, np.zeros(len(sample), np.uint8)).any()
        )
        if has_backs:
            votes[unseen] = self._votes(points[unseen], -normals[unseen], cameras, votes[unseen])
        return votes >= SEEN_BY

    def _votes(
        self,
        points: Float[np.ndarray, "n 3"],
        normals: Float[np.ndarray, "n 3"],
        cameras: Sequence[Camera],
        votes: UInt8[np.ndarray, "n"],
    ) -> UInt8[np.ndarray, "n"]:
        """Adds the cameras that see each point from its normal's side, until it has enough."""
        waiting, offsets = np.arange(len(points)), np.einsum("ij,ij->i", self._local(points), normals)
        for camera in cameras:
            heights = normals @ self._local(camera.position) - offsets
            facing = np.flatnonzero(heights > 0)
            targets = points.take(waiting[facing], axis=0)
            directions = targets - camera.position
            in_view = heights[facing] > GRAZING_COSINE * lengths(directions)
            in_view &= camera.intrinsics.contains(camera.project(targets)[0])
            if in_view.any():
                rays = self._rays(camera, directions.compress(in_view, axis=0))
                votes[waiting[facing[in_view]]] += ~self._scene.test_occlusions(
                    rays, tfar=1 - OWN_SURFACE
                ).numpy()
                short = np.flatnonzero(votes[waiting] < SEEN_BY)
                waiting, normals, offsets = waiting[short], normals.take(short, axis=0), offsets[short]
        return votes

    def _rays(
        self, camera: Camera, directions: Float[np.ndarray, "*batch 3"]
    ) -> Float[np.ndarray, "*batch 6"]:
        rays = np.empty((*directions.shape[:-1], 6), np.float32)
        rays[..., :3], rays[..., 3:] = self._local(camera.position), directions
        return rays

    def _local(self, points: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3"]:
        return np.ascontiguousarray(points - self._centre, np.float32)
