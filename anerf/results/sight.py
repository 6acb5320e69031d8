"""What the cameras can see, past a mesh."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from anerf.geometry.camera import Camera
from anerf.geometry.open3d_import import require_open3d
from anerf.geometry.sampling import lengths
from anerf.geometry.surface import Surface
from anerf.results.level_set import EDGE_ON


class Sight:
    def __init__(self, mesh: Surface, cameras: Sequence[Camera]) -> None:
        assert mesh.faces is not None
        self._cameras, self._origin = cameras, mesh.points.mean(0)  # Open3D works in float32.
        self._scene = require_open3d().t.geometry.RaycastingScene()
        self._scene.add_triangles(
            (mesh.points - self._origin).astype(np.float32), mesh.faces.astype(np.uint32)
        )

    def sees(
        self, points: Float[np.ndarray, "n 3"], normals: Float[np.ndarray, "n 3"] | None = None
    ) -> Bool[np.ndarray, "n"]:
        """Which points some camera has a clear line to. With `normals`, also in frame and not edge on."""
        seen = np.zeros(len(points), bool)
        for camera in self._cameras:
            asked = np.flatnonzero(~seen)
            if normals is not None:
                ways = camera.position - points[asked]
                asked = asked[np.einsum("ij,ij->i", ways, normals[asked]) > EDGE_ON * lengths(ways)]
                asked = asked[camera.intrinsics.contains(camera.project(points[asked])[0])]
            if len(asked):
                rays = np.hstack([points[asked] - self._origin, camera.position - points[asked]])
                seen[asked] = ~self._scene.test_occlusions(rays.astype(np.float32), tfar=1.0).numpy()
        return seen
