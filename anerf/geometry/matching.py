"""Depth from two pictures taken side by side: by two imagers, or by one imager and the projector.

Semi-global matching picks the right dot: a wrong one fits a patch, but not its neighbours, nor the way back
from the other picture. Gauss-Newton steps then give the fraction of a pixel.
"""

import cv2
import numpy as np
from jaxtyping import Float

from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera
from anerf.geometry.images import (
    Image,
    blurred,
    correlation,
    depth_from,
    homography,
    ramp,
    turned,
    window,
)

DISPARITY_ERROR = 0.1  # Pixels: typical of one match on a curved surface.
WIDEST_DISPARITY = 0.35  # Of the focal length: three baselines away, or 16 cm for a D415.
MOST_PIXELS = 640 * 400  # That are worth matching. A depth camera's dots are then about six pixels apart.

_BLOCK = 3  # Pixels. A larger one fails on slanted surfaces.
_STEP_COST, _JUMP_COST = 50, 400  # For neighbours whose disparities differ by one, and by more.
_GREY_LEVELS = 12  # To a standard deviation, so that the matcher's own filter does not clip.
_LEAST_PATCH = 40  # Pixels of smooth depth. Chance matches make smaller ones.
_FIT_SIGMA = 1.5  # Pixels.
_LEAST_CORRELATION = 0.6
_MARGIN = 8  # Pixels around the box, for the filters.


def depth_error(camera: Camera, other: Camera, distance: float) -> float:
    """Of one match, in metres. Infinite unless `other` stands beside `camera`, as rows must be compared."""
    *across, along = (other.position - camera.position) @ camera.rotation
    baseline = float(np.hypot(*across))
    if baseline <= 2 * abs(along):
        return np.inf
    return DISPARITY_ERROR * distance**2 / (camera.intrinsics.focal * baseline)


def matched_depth(
    camera: Camera,
    image: Image,
    other: Camera,
    other_image: Image,
    within: Bounds | None = None,
    ends: bool = False,
) -> Image:
    """The z-depth of each pixel of `image`, or 0. Both images are standardised.

    Only the pixels that look into `within` are matched: from its near side to infinity, or to its far
    side if all that is to be matched `ends` there.
    """
    baseline = other.position - camera.position
    least, most, corners = 0.0, WIDEST_DISPARITY / float(np.linalg.norm(baseline)), None
    if within is not None and (depths := _rectified(camera, baseline).project(within.corners)[1]).min() > 0:
        most, corners = min(most, 1 / depths.min()), within.corners
        least = min(most, 1 / depths.max()) * ends
    return depth_from(matched_nearness(camera, image, other, other_image, (least, most), corners))


def matched_nearness(
    camera: Camera,
    image: Image,
    other: Camera,
    other_image: Image,
    span: tuple[float, float],
    corners: Float[np.ndarray, "n 3"] | None = None,
    every: int = 1,
) -> Image:
    """One over each pixel's z-depth, within `span`, or NaN. With `corners`, only of the pixels among those.

    The search takes most of the time. It is made in one row of `every` so many, and refined in all.
    """
    lens, baseline = camera.intrinsics, other.position - camera.position
    rectified = _rectified(camera, baseline)
    focal_baseline = lens.fx * float(np.linalg.norm(baseline))
    frame = np.array([[[0, 0], [lens.width, 0], [0, lens.height], [lens.width, lens.height]]]) - 0.5
    frame = cv2.perspectiveTransform(frame, homography(camera, rectified))[0]
    low, high = frame.min(0), frame.max(0)
    if corners is not None:
        pixels = rectified.project(corners)[0]
        low, high = np.maximum(low, pixels.min(0) - _MARGIN), np.minimum(high, pixels.max(0) + _MARGIN)
    (left, top), (width, height) = np.rint(low + 0.5).astype(int), np.rint(high - low).astype(int)
    if min(width, height) < _MARGIN:
        return np.full(image.shape, np.nan, np.float32)

    least = int(focal_baseline * span[0] - 1) if span[0] else 0
    count = 16 * int((focal_baseline * span[1] - least) // 16 + 1)
    # The matcher leaves out as many columns on the left as it tries disparities.
    wide = window(rectified, left - count, top, width + count, height)
    shifted = window(wide, -least, 0, width + count, height)
    disparity = _disparity(turned(image, camera, wide), turned(other_image, other, shifted), count, every)
    cut = window(rectified, left, top, width, height)
    disparity = turned(disparity, cut, camera, cv2.INTER_NEAREST)
    nearness = (disparity + least) * ramp(homography(camera, cut)[2] / focal_baseline, camera)
    return np.where(disparity > 0, nearness, np.nan)


def _rectified(camera: Camera, baseline: Float[np.ndarray, "3"]) -> Camera:
    """The camera turned so that its rows run along the baseline."""
    right = baseline / np.linalg.norm(baseline)
    down = np.cross(camera.rotation[:, 2], right)
    down /= np.linalg.norm(down)
    pose = camera.world_from_camera.copy()
    pose[:3, :3] = np.stack([right, down, np.cross(right, down)], 1)
    return Camera(camera.intrinsics, pose)


def _disparity(left: Image, right: Image, count: int, every: int) -> Image:
    """Of all but the first `count` columns of a rectified pair; 0 where it is unknown."""
    matcher = cv2.StereoSGBM.create(
        numDisparities=count,
        blockSize=_BLOCK,
        P1=_STEP_COST,
        P2=_JUMP_COST,
        disp12MaxDiff=1,
        preFilterCap=63,
        uniquenessRatio=5,
        speckleWindowSize=_LEAST_PATCH // every,
        speckleRange=1,
        mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
    )
    grey = [cv2.convertScaleAbs(image[::every], alpha=_GREY_LEVELS, beta=128) for image in (left, right)]
    disparity: Image = matcher.compute(*grey)[:, count:].repeat(every, 0)[: len(left)].astype(np.float32) / 16
    left, found = np.ascontiguousarray(left[:, count:]), disparity > 0
    height, width = left.shape
    columns, rows = np.meshgrid(
        np.arange(count, count + width, dtype=np.float32), np.arange(height, dtype=np.float32)
    )
    slope = cv2.Sobel(left, -1, 1, 0, ksize=1, scale=0.5)
    weight = blurred(slope * slope * found, _FIT_SIGMA) + 1e-2
    for _ in range(2):
        # Each pixel is warped by its own disparity, so a slanted surface matches as well as any.
        disparity = cv2.bilateralFilter(disparity, 5, 1.5, 3)
        warped = cv2.remap(right, columns - disparity, rows, cv2.INTER_LINEAR)
        disparity += (blurred((warped - left) * slope * found, _FIT_SIGMA) / weight).clip(-0.5, 0.5)
    return disparity * (found & (correlation(left, warped, _FIT_SIGMA) > _LEAST_CORRELATION))
