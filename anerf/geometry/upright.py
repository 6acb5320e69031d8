"""The frame in which an object stands upright."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from anerf.geometry.camera import Camera
from anerf.geometry.planes import level_axes
from anerf.geometry.surface import Surface

_MOST_POINTS = 50_000  # For the turns. The height takes every point.
_IMAGE_UP = 0.2  # How much a picture's top says about up, beside the camera's looking down.
_OVERHANG = 0.5  # The sine of the angle by which a wall may face down, and still be no underside.
_GLIMPSED = 0.003  # The share of the seen surface that may lie under the base.


def standing_frame(
    seen: Surface, cameras: Sequence[Camera], table: Float[np.ndarray, "4"] | None
) -> Float[np.ndarray, "4 4"]:
    """`upright_from_world`, in which the object stands on z = 0, centred, with its sides along x and y.

    `table` is (normal, offset). Without one, the object stands where the `seen` surface ends.
    """
    up, base = _support(seen, cameras) if table is None else (table[:3], -table[3])
    some = _thinned(seen.points) - seen.points[0]
    tilt = Rotation.align_vectors([0, 0, 1], up)[0]
    degrees = cv2.minAreaRect(tilt.apply(some)[:, :2].astype(np.float32))[2]
    rotation = (Rotation.from_euler("z", 45 - (degrees + 45) % 90, degrees=True) * tilt).as_matrix()
    x, y = rotation[:2] @ seen.points.T
    upright_from_world = np.eye(4)
    upright_from_world[:3, :3] = rotation
    upright_from_world[:3, 3] = -(x.min() + x.max()) / 2, -(y.min() + y.max()) / 2, -base
    return upright_from_world


def _support(seen: Surface, cameras: Sequence[Camera]) -> tuple[Float[np.ndarray, "3"], float]:
    """Up, and the height of the base.

    Under an object a model is free, and cameras glimpse its bumps there. Those must not prop the object up.
    """
    assert seen.normals is not None
    up, error = up_from(cameras)
    firm = seen.points[seen.normals @ up > -_OVERHANG]
    if len(firm) > 3:
        # The face of the convex hull that lies under the middle, unless the cameras rule that out.
        faces = ConvexHull(_thinned(firm) - firm.mean(0), qhull_options="QJ").equations
        resting = -faces[np.argmax(faces[:, :3] @ up / faces[:, 3]), :3]
        up = resting if np.linalg.norm(resting - up) < 2 * error else up
    heights = seen.points @ up
    is_seen_from_below = any(camera.position @ up < heights.min() for camera in cameras)
    return up, float((firm @ up).min(initial=np.quantile(heights, 0 if is_seen_from_below else _GLIMPSED)))


def up_from(cameras: Sequence[Camera]) -> tuple[Float[np.ndarray, "3"], float]:
    """The direction to which the cameras are most nearly level, and its standard error in radians."""
    right, down, forward = np.array([camera.rotation for camera in cameras]).transpose(2, 0, 1)
    roughly = -(forward + _IMAGE_UP * down).mean(0)
    up = np.linalg.solve(right.T @ right / len(right) + 1e-4 * np.eye(3), roughly)
    up /= np.linalg.norm(up)
    return up, float(2 * np.sqrt(np.mean((right @ up) ** 2) / len(right)))


def widest_gap(cameras: Sequence[Camera], centre: Float[np.ndarray, "3"]) -> float:
    """The widest angle round `centre` from which no camera looks."""
    ways = (np.array([camera.position for camera in cameras]) - centre) @ level_axes(up_from(cameras)[0]).T
    headings = np.sort(np.arctan2(*ways.T))
    return float(np.diff(headings, append=headings[0] + 2 * np.pi).max())


def _thinned(points: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "m 3"]:
    return points[:: len(points) // _MOST_POINTS + 1]
