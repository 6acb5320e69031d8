"""The part of an image that is worth tracing."""

import numpy as np
from jaxtyping import Float

from anerf.geometry.camera import Camera

Window = tuple[slice, slice]  # Rows, columns.


def object_window(camera: Camera, points: Float[np.ndarray, "n 3"]) -> Window:
    """The rectangle around `points`, with a pixel to spare. Never empty."""
    pixels, depth = camera.project(points)
    if depth.min() <= 0:
        return whole_window(camera)
    size = np.array([camera.intrinsics.width, camera.intrinsics.height])
    start = np.clip(np.floor(pixels.min(0)) - 1, 0, size - 1)
    stop = np.clip(np.ceil(pixels.max(0)) + 2, start + 1, size)
    return slice(int(start[1]), int(stop[1])), slice(int(start[0]), int(stop[0]))


def whole_window(camera: Camera) -> Window:
    return slice(0, camera.intrinsics.height), slice(0, camera.intrinsics.width)
