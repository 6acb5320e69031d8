"""How much more the on image was exposed than the off image, from the room's light that both hold."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from anerf.capture.images import block_mean
from anerf.capture.types import View

_TILE = 8  # Pixels: a few dots.
_FEWEST_PIXELS, _FEWEST_TILES = 100, 12
_STEEPEST = 0.25  # Of a pixel's brightness, across its neighbours. Edges would confuse it with movement.
_LEAST_ERROR = 0.03  # A response curve alone gives this.


@dataclass(frozen=True)
class Exposure:
    """On is `ratio` × off, plus the projector's light. Its bounced light makes the ratio err upwards."""

    ratio: float = 1.0
    error: float = math.inf  # As a share of the ratio. Infinite where off shows nothing to go by.


def on_off_exposure(view: View) -> Exposure:
    """Of one imager: from the pixels between the dots, and from how tiles darken as their dots fade."""
    off = cv2.blur(view.off, (3, 3))
    lit = off > 0.1 * np.percentile(off[::2, ::2], 99.5)
    if not lit.any():
        return Exposure()
    noise = 1.5 * float(np.median(np.abs(view.off - off)[lit]))
    is_flat = cv2.morphologyEx(off, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) < _STEEPEST * off
    usable = lit & is_flat & (off > 8 * noise) & ~view.saturated
    if np.count_nonzero(usable) < _FEWEST_PIXELS:
        return Exposure()
    # Over the blurred off image, the dark pixels of a fine texture would pass for a lower exposure.
    ratios = np.where(usable, view.on / np.minimum(off, view.off).clip(min=1e-6), 0)
    ratio = float(np.quantile(ratios[usable], 0.02) * (1 + 2 * noise / np.median(off[usable])))
    share = block_mean(usable, _TILE)
    tiles = share > 0.9
    if ratio <= 0 or np.count_nonzero(tiles) < _FEWEST_TILES:
        return Exposure(ratio, 0.5) if ratio > 0 else Exposure()
    means, squares = (block_mean(each, _TILE)[tiles] / share[tiles] for each in (ratios, ratios**2))
    dots = np.sqrt(
        (squares - means**2 - np.square(means * noise / block_mean(off, _TILE)[tiles])).clip(min=0)
    )
    line, weights = np.column_stack([np.ones_like(dots), dots]), np.ones_like(dots)
    for _ in range(8):
        fit = np.linalg.lstsq(line * weights[:, None], means * weights)[0]
        misses = np.abs(means - line @ fit)
        weights = 1 / np.hypot(1, misses / (2 * np.median(misses) + 1e-6))
    ratio = float(np.clip(fit[0], 0.8 * ratio, ratio))
    return Exposure(ratio, _LEAST_ERROR + abs(float(np.quantile(means, 0.02)) / ratio - 1))
