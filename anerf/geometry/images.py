"""Images as other cameras would see them, made ready for comparing, and their likeness."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import reduce
from typing import TypeVar

import cv2
import numpy as np
from jaxtyping import Float

from anerf.geometry.camera import Camera, Intrinsics

Image = Float[np.ndarray, "height width"]
T = TypeVar("T")
R = TypeVar("R")

_FAINTEST = 2e-4  # Of full scale: far under any sensor's noise, so that only a blank stays blank.


def each(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """In order, on as many threads as OpenCV may use."""
    with ThreadPoolExecutor(cv2.getNumThreads()) as pool:
        return list(pool.map(work, items))


def summed(images: Iterable[Image]) -> Image:
    return reduce(np.add, images)


def blurred(image: Image, sigma: float) -> Image:
    width = 2 * round(2 * sigma) + 1
    return cv2.GaussianBlur(image, (width, width), sigma)


def standardised(image: Image, sigma: float = 1.5) -> Image:
    """Detail finer than about `sigma` pixels, at unit contrast: without shading, albedo and gain."""
    image = image.astype(np.float32, copy=False)
    detail = image - blurred(image, sigma)
    return detail / cv2.sqrt(blurred(detail * detail, 1.5 * sigma) + _FAINTEST**2)


def correlation(first: Image, second: Image, sigma: float) -> Image:
    """Of two standardised images, about each pixel: 1 only if they are equal there, contrast and all."""
    return 2 * blurred(first * second, sigma) / (blurred(first * first + second * second, sigma) + 1e-3)


def shrunk(camera: Camera, image: Image, factor: float) -> tuple[Camera, Image]:
    image = cv2.resize(image.astype(np.float32, copy=False), None, None, factor, factor, cv2.INTER_AREA)
    return replace(camera, intrinsics=camera.intrinsics.resized(factor)), image


def window(camera: Camera, left: int, top: int, width: int, height: int) -> Camera:
    """The camera that takes this rectangle of the picture, which may reach beyond it."""
    lens = camera.intrinsics
    cut = Intrinsics(lens.fx, lens.fy, lens.cx - left, lens.cy - top, width, height)
    return Camera(cut, camera.world_from_camera)


def homography(source: Camera, target: Camera) -> Float[np.ndarray, "3 3"]:
    """From `source`'s pixels to `target`'s, for what is infinitely far, or if both stand in one place."""
    turn = target.rotation.T @ source.rotation
    return target.intrinsics.matrix @ turn @ np.linalg.inv(source.intrinsics.matrix)


def turned(image: Image, source: Camera, target: Camera, interpolation: int = cv2.INTER_LINEAR) -> Image:
    """What `target` sees from the place where `source` took `image`; 0 beyond that picture."""
    return reprojected(image, source, target, np.zeros(3), interpolation)


def through_plane(image: Image, source: Camera, target: Camera, plane: Float[np.ndarray, "4"]) -> Image:
    return reprojected(image, source, target, plane_nearness(target, plane))


def reprojected(
    image: Image,
    source: Camera,
    target: Camera,
    nearness: Image | Float[np.ndarray, "3"],
    interpolation: int = cv2.INTER_LINEAR,
) -> Image:
    """What `target` would see if `source`'s image lay on a surface; 0 beyond that picture.

    `nearness` is one over that surface's depth in `target`: for each pixel, or as a plane's three terms.
    """
    epipole = source.intrinsics.matrix @ source.rotation.T @ (target.position - source.position)
    # The last bit of `cv2.warpPerspective` depends on how many threads are free, and runs must repeat.
    x, y, z = (
        ramp(row + shift * nearness, target) if nearness.ndim == 1 else ramp(row, target) + shift * nearness
        for row, shift in zip(homography(target, source), epipole.tolist(), strict=True)
    )
    np.maximum(z, 1e-12, out=z)
    return cv2.remap(image, np.divide(x, z, out=x), np.divide(y, z, out=y), interpolation)


def plane_nearness(camera: Camera, plane: Float[np.ndarray, "4"]) -> Float[np.ndarray, "3"]:
    """Its product with (column, row, 1) is one over the plane's z-depth there."""
    towards = -plane[:3] @ camera.rotation @ np.linalg.inv(camera.intrinsics.matrix)
    return towards / (plane[:3] @ camera.position + plane[3])


def plane_image(camera: Camera, plane: Float[np.ndarray, "4"]) -> Image:
    """One over the plane's z-depth, at each pixel."""
    return ramp(plane_nearness(camera, plane), camera)


def depth_from(nearness: Image) -> Image:
    """0 where there is no surface ahead."""
    return np.divide(1, nearness, out=np.zeros_like(nearness), where=nearness > 0)


def ramp(terms: Float[np.ndarray, "3"], camera: Camera) -> Image:
    """The product of `terms` with each pixel's (column, row, 1)."""
    rows, columns = np.indices((camera.intrinsics.height, camera.intrinsics.width), np.float32, sparse=True)
    across, down, constant = terms.astype(np.float32)
    return across * columns + (down * rows + constant)


def image_gradient(image: Image) -> tuple[Image, Image]:
    return cv2.Scharr(image, -1, 1, 0, scale=1 / 32), cv2.Scharr(image, -1, 0, 1, scale=1 / 32)
