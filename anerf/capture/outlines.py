"""Measures masks: how far each pixel lies from the outline, and how thin their parts are."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Bool, Float

_DEEPEST = 512  # Pixels. Up to here, float32 holds a distance well enough to round its square.
_THIN_WIDTHS = (5, 7, 9)  # Pixels. A wider part has an inside of its own, clear of the outline.
_THIN_SHARE = 0.02  # Of the masks' area. Corners and tips make up far less.


def outline_distance(coverage: Float[np.ndarray, "height width"]) -> Float[np.ndarray, "height width"]:
    """Signed distance to the mask's outline in pixels, negative inside. The image's border is no outline."""
    inside = coverage >= 0.5
    depth_inside, depth_outside = _depth_within(inside), _depth_within(~inside)
    distance = np.where(inside, 0.5 - depth_inside, depth_outside - 0.5)
    return np.where((coverage > 0) & (coverage < 1), 0.5 - coverage, distance).astype(np.float32)


def thin_width(masks: Sequence[Float[np.ndarray, "height width"]]) -> int | None:
    """In pixels: the least of a few widths that a good part of the object falls short of, if any."""
    insides = [(mask >= 0.5).astype(np.uint8) for mask in masks]
    area = sum(map(cv2.countNonZero, insides))
    for width in _THIN_WIDTHS:
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width))
        thin = sum(cv2.countNonZero(cv2.morphologyEx(inside, cv2.MORPH_TOPHAT, disc)) for inside in insides)
        if thin > _THIN_SHARE * area:
            return width
    return None


def _depth_within(region: Bool[np.ndarray, "height width"]) -> Float[np.ndarray, "height width"]:
    depth = cv2.distanceTransform(region.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    # OpenCV's last bit depends on where its buffer lies, and runs must repeat. The square is a whole number.
    return np.sqrt(np.rint(np.square(np.minimum(depth, _DEEPEST))))
