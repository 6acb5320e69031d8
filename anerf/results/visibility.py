"""Which cameras see a point of a surface, and how squarely."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Bool, Float

from anerf.geometry.camera import Camera
from anerf.geometry.open3d_import import require_open3d
from anerf.geometry.sampling import unit
from anerf.geometry.surface import Surface

EDGE_ON = 0.17  # The cosine of 80 degrees. Beyond it a camera sees only an outline, and trains on no pixel.

Vectors = Float[np.ndarray, "n 3"]
# Whether something stands between a camera and each of some world points, which have these normals.
Occlusion = Callable[[Camera, Vectors, Vectors], Bool[np.ndarray, "n"]]


def incidence(
    camera: Camera, points: Vectors, normals: Vectors, is_occluded: Occlusion
) -> Float[np.ndarray, "n"]:
    """The cosine at which `camera` sees each point; 0 where that is edge-on, out of frame or occluded."""
    cosines = np.einsum("ij,ij->i", unit(camera.position - points), normals)
    asked = np.flatnonzero(cosines > EDGE_ON)
    asked = asked[camera.intrinsics.contains(camera.project(points.take(asked, 0))[0])]
    seen = np.zeros(len(points), bool)
    if len(asked):
        seen[asked] = ~is_occluded(camera, points.take(asked, 0), normals.take(asked, 0))
    return cosines * seen


def view_support(
    cameras: Sequence[Camera], points: Vectors, normals: Vectors, is_occluded: Occlusion, enough: float = 0.0
) -> Float[np.ndarray, "n"]:
    """The sum of the amounts by which incidences exceed edge-on. It stops once it is over `enough`."""
    support, asked = np.zeros(len(points)), np.arange(len(points))
    for camera in cameras:
        asked = asked[support[asked] <= enough]
        cosines = incidence(camera, points.take(asked, 0), normals.take(asked, 0), is_occluded)
        support[asked] += (cosines - EDGE_ON).clip(min=0)
    return support


class MeshOcclusion:
    """By a mesh. Lines of sight start `lift` metres along the normals, to clear the points' own faces."""

    def __init__(self, mesh: Surface, lift: float) -> None:
        assert mesh.faces is not None
        self._lift, self._origin = lift, mesh.points.mean(0)  # Open3D works in float32.
        self._scene = require_open3d().t.geometry.RaycastingScene()
        self._scene.add_triangles(
            (mesh.points - self._origin).astype(np.float32), mesh.faces.astype(np.uint32)
        )

    def __call__(
        self, camera: Camera, points: Vectors, normals: Vectors | float = 0
    ) -> Bool[np.ndarray, "n"]:
        points = points + self._lift * normals
        rays = np.hstack([points - self._origin, camera.position - points])
        return self._scene.test_occlusions(rays.astype(np.float32), tfar=1.0).numpy()

    def is_in_sight(self, cameras: Sequence[Camera], points: Vectors) -> Bool[np.ndarray, "n"]:
        """Which points in empty space some camera has a clear line to."""
        hidden = np.ones(len(points), bool)
        for camera in cameras:
            if hidden.any():
                hidden[hidden] = self(camera, points[hidden])
        return ~hidden
