"""A plane sweep against a known pattern, for a projector that may stand anywhere."""

import cv2
import numpy as np
from jaxtyping import Bool, Float

from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera, Intrinsics
from anerf.geometry.images import Image, homography, warped, window

_DOTS_A_PATCH, _LEAST_PATCH, _MOST_PATCH = 2.0, 11, 21  # Each way; in pixels.
_PIXELS_PER_DEPTH, _MOST_DEPTHS = 0.6, 160
_LEAST_SHIFT = 3  # Pixels over the whole box. With less there is no wrong dot to lock on to.
_LEAST_CORRELATION = 0.6
_LEAD = 0.15  # Over the nearest rival. Equal peaks can differ by 0.1, by where the depths fall on them.


def search_depths(
    active: Image,
    region: Bool[np.ndarray, "height width"],
    camera: Camera,
    projector: Camera,
    pattern: Image,
    pattern_lens: Intrinsics,
    bounds: Bounds,
    patch: tuple[int, int],
) -> Image:
    """The z-depth of each pixel of `region` in the on − off image, or 0 where no depth clearly wins."""
    depths = np.zeros(active.shape, np.float32)
    reach = camera.project(bounds.corners)[1]
    nearness = 1 / reach.max(), 1 / max(reach.min(), reach.mean() / 3)
    offset = projector.rotation.T @ (camera.position - projector.position)
    shift = camera.intrinsics.focal * np.linalg.norm(offset) * (nearness[1] - nearness[0])
    if shift < _LEAST_SHIFT or not region.any():
        return depths
    inverse_depths = np.linspace(*nearness, min(int(shift / _PIXELS_PER_DEPTH), _MOST_DEPTHS))

    left, top, width, height = cv2.boundingRect(region.astype(np.uint8))
    crop = np.s_[top : top + height, left : left + width]
    cropped = window(camera, left, top, width, height)
    at_infinity = homography(cropped, Camera(pattern_lens, projector.world_from_camera))
    observed = patch_standardised(active[crop].astype(np.float32), patch)
    scores = np.empty((len(inverse_depths), height, width), np.float32)
    for score, inverse_depth in zip(scores, inverse_depths, strict=True):
        cast = warped(
            pattern, at_infinity + np.outer(pattern_lens.matrix @ offset, [0, 0, inverse_depth]), cropped
        )
        score[:] = cv2.blur(observed * cast, patch) / np.sqrt(np.maximum(cv2.blur(cast * cast, patch), 1e-3))
    scores /= np.sqrt(np.maximum(cv2.blur(observed * observed, patch), 1e-3))

    position, is_clear = _clear_peaks(scores)
    found = 1 / np.interp(position, np.arange(len(inverse_depths)), inverse_depths)
    depths[crop] = found * (is_clear & region[crop])
    return depths


def patch_for(pattern: Image) -> tuple[int, int]:
    """A few dots each way, by the pattern's strongest wave. One dot alone would match any other."""
    power = np.abs(np.fft.rfft2(pattern - cv2.blur(pattern, (_MOST_PATCH, _MOST_PATCH)))) ** 2
    frequency = np.hypot(np.fft.fftfreq(len(pattern))[:, None], np.fft.rfftfreq(pattern.shape[1]))
    spectrum, edges = np.histogram(frequency, 100, (0.02, 0.52), weights=power)
    width = np.clip(_DOTS_A_PATCH / edges[spectrum.argmax() + 1], _LEAST_PATCH, _MOST_PATCH)
    return (int(width) | 1,) * 2


def patch_standardised(image: Image, patch: tuple[int, int]) -> Image:
    """Without the shading: zero mean and unit contrast, locally."""
    detail = image - cv2.blur(image, patch)
    power = cv2.blur(detail * detail, patch)
    return detail / np.sqrt(np.maximum(power, 0) + 1e-3 * power.mean() + 1e-20)


def _clear_peaks(
    scores: Float[np.ndarray, "depths height width"],
) -> tuple[Image, Bool[np.ndarray, "height width"]]:
    """Where each pixel's score peaks, between the samples, and whether that peak has no rival."""
    # Unlike argmax along the first axis, this reads the planes in order.
    highest, best = scores.max(0), np.zeros(scores.shape[1:], np.int64)
    for depth in reversed(range(len(scores))):
        best[scores[depth] == highest] = depth
    inner = best.clip(1, len(scores) - 2)
    before, peak, after = (np.take_along_axis(scores, inner[None] + step, 0)[0] for step in (-1, 0, 1))
    position = inner + (after - before) / np.maximum(2 * (2 * peak - before - after), 1e-6)
    for step in range(-2, 3):
        np.put_along_axis(scores, (best[None] + step).clip(0, len(scores) - 1), -1, 0)
    is_unique = peak > scores.max(0) + _LEAD
    return position, (best == inner) & (peak > _LEAST_CORRELATION) & is_unique
