"""Depth from two pictures taken side by side: by two imagers, or by one imager and the projector.

Semi-global matching picks the right dot: a wrong one fits a patch, but not its neighbours, nor the way back
from the other picture. Gauss-Newton steps then give the fraction of a pixel.
"""

import cv2
import numpy as np
from jaxtyping import Float

from anerf.capture.types import View
from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera
from anerf.geometry.images import Image, blurred, correlation, homography, ramp, standardised, turned, window

DISPARITY_ERROR = 0.1  # Pixels: typical of one match on a curved surface.

_WIDEST_DISPARITY = 0.35  # Of the focal length: three baselines away, or 16 cm for a D415.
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


def stereo_depth(view: View, within: Bounds | None = None, active: bool = True) -> Image:
    """The z-depth in metres of each pixel of a view that has a right imager; 0 where nothing matches.

    It compares the on images, or the off images if not `active`. See `matched_depth` for `within`.
    """
    assert view.right is not None
    left, right = (standardised(eye.on if active else eye.off) for eye in (view, view.right))
    return matched_depth(view.camera, left, view.right.camera, right, within)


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
    lens = camera.intrinsics
    baseline = other.position - camera.position
    rectified = _rectified(camera, baseline)
    focal_baseline = lens.fx * float(np.linalg.norm(baseline))
    frame = np.array([[[0, 0], [lens.width, 0], [0, lens.height], [lens.width, lens.height]]]) - 0.5
    frame = cv2.perspectiveTransform(frame, homography(camera, rectified))[0]
    low, high, widest = frame.min(0), frame.max(0), _WIDEST_DISPARITY * lens.fx
    least = 0
    if within is not None:
        pixels, depths = rectified.project(within.corners)
        if depths.min() > 0:
            low, high = np.maximum(low, pixels.min(0) - _MARGIN), np.minimum(high, pixels.max(0) + _MARGIN)
            widest = min(widest, focal_baseline / depths.min())
            least = int(min(widest, focal_baseline / depths.max()) - 1) * ends
    (left, top), (width, height) = np.rint(low + 0.5).astype(int), np.rint(high - low).astype(int)
    if min(width, height) < _MARGIN:
        return np.zeros(image.shape, np.float32)

    count = 16 * int((widest - least) // 16 + 1)
    # The matcher leaves out as many columns on the left as it tries disparities.
    wide = window(rectified, left - count, top, width + count, height)
    shifted = window(wide, -least, 0, width + count, height)
    disparity = _disparity(turned(image, camera, wide), turned(other_image, other, shifted), count)
    depth = np.divide(focal_baseline, disparity + least, out=np.zeros_like(disparity), where=disparity > 0)
    cut = window(rectified, left, top, width, height)
    depth *= ramp(homography(cut, camera)[2], cut)
    return turned(depth, cut, camera, cv2.INTER_NEAREST)


def _rectified(camera: Camera, baseline: Float[np.ndarray, "3"]) -> Camera:
    """The camera turned so that its rows run along the baseline."""
    right = baseline / np.linalg.norm(baseline)
    down = np.cross(camera.rotation[:, 2], right)
    down /= np.linalg.norm(down)
    pose = camera.world_from_camera.copy()
    pose[:3, :3] = np.stack([right, down, np.cross(right, down)], 1)
    return Camera(camera.intrinsics, pose)


def _disparity(left: Image, right: Image, count: int) -> Image:
    """Of all but the first `count` columns of a rectified pair; 0 where it is unknown."""
    matcher = cv2.StereoSGBM.create(
        numDisparities=count,
        blockSize=_BLOCK,
        P1=_STEP_COST,
        P2=_JUMP_COST,
        disp12MaxDiff=1,
        preFilterCap=63,
        uniquenessRatio=5,
        speckleWindowSize=_LEAST_PATCH,
        speckleRange=1,
        mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
    )
    grey = [cv2.convertScaleAbs(image, alpha=_GREY_LEVELS, beta=128) for image in (left, right)]
    disparity: Image = matcher.compute(*grey)[:, count:].astype(np.float32) / 16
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
