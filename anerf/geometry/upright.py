"""The frame in which an object stands upright."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from anerf.geometry.camera import Camera

_MOST_POINTS = 50_000  # For the turns. The height takes every point.
_IMAGE_UP = 0.2  # How much a picture's top says about up, beside the camera's looking down.


def standing_frame(
    seen: Float[np.ndarray, "n 3"], cameras: Sequence[Camera], table: Float[np.ndarray, "4"] | None
) -> Float[np.ndarray, "4 4"]:
    """`upright_from_world`, in which the object stands on z = 0, centred, with its sides along x and y.

    `table` is (normal, offset). Without one, the object stands on the lowest of the `seen` points.
    """
    centre = seen.mean(0)
    some = seen[:: len(seen) // _MOST_POINTS + 1] - centre
    up = _resting_normal(some, *_up_from(cameras)) if table is None else table[:3]
    tilt = Rotation.align_vectors([0, 0, 1], up)[0]
    degrees = cv2.minAreaRect(tilt.apply(some)[:, :2].astype(np.float32))[2]
    rotation = (Rotation.from_euler("z", 45 - (degrees + 45) % 90, degrees=True) * tilt).as_matrix()
    x, y, z = rotation @ seen.T
    base = z.min() if table is None else -table[3]
    upright_from_world = np.eye(4)
    upright_from_world[:3, :3] = rotation
    upright_from_world[:3, 3] = -(x.min() + x.max()) / 2, -(y.min() + y.max()) / 2, -base
    return upright_from_world


def _up_from(cameras: Sequence[Camera]) -> tuple[Float[np.ndarray, "3"], float]:
    """The direction to which the cameras are most nearly level, and the sine of their typical roll."""
    right, down, forward = np.array([camera.rotation for camera in cameras]).transpose(2, 0, 1)
    roughly = -(forward + _IMAGE_UP * down).mean(0)
    up = np.linalg.solve(right.T @ right / len(right) + 1e-4 * np.eye(3), roughly)
    up /= np.linalg.norm(up)
    return up, float(np.sqrt(np.mean((right @ up) ** 2)))


def _resting_normal(
    offsets: Float[np.ndarray, "n 3"], up: Float[np.ndarray, "3"], leeway: float
) -> Float[np.ndarray, "3"]:
    """Leans `up`, by at most `leeway`, to the face of the convex hull that lies under the points' mean."""
    if len(offsets) <= 3:
        return up
    faces = ConvexHull(offsets, qhull_options="QJ").equations
    lean = -faces[np.argmax(faces[:, :3] @ up / faces[:, 3]), :3] - up
    leaning = up + lean * leeway / max(float(np.linalg.norm(lean)), leeway, 1e-12)
    return leaning / np.linalg.norm(leaning)
