"""Measures masks: how far each pixel lies from the outline, and how thin their parts are."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Bool, Float

_DEEPEST = 512  # Pixels. Up to here, float32 holds a distance well enough to round its square.
_THIN_SHARE = 0.02  # Of the masks' area. Corners and tips make up far less.
_THIN_WIDTHS = (1, 3, 5, 7, 9, 11, 13)  # Pixels.


def outline_distance(coverage: Float[np.ndarray, "height width"]) -> Float[np.ndarray, "height width"]:
    """Signed distance to the mask's outline in pixels, negative inside. The image's border is no outline."""
    inside = coverage >= 0.5
    depth_inside, depth_outside = _depth_within(inside), _depth_within(~inside)
    distance = np.where(inside, 0.5 - depth_inside, depth_outside - 0.5)
    return np.where((coverage > 0) & (coverage < 1), 0.5 - coverage, distance).astype(np.float32)


def outline_points(coverage: Float[np.ndarray, "height width"]) -> Float[np.ndarray, "n 2"]:
    """The (u, v) at which coverage passes a half, between each two neighbouring pixels."""
    inside, found = coverage >= 0.5, []
    for down, right in ((0, 1), (1, 0)):
        v, u = np.nonzero(inside[down:, right:] != inside[: len(inside) - down, : inside.shape[1] - right])
        here, there = coverage[v, u], coverage[v + down, u + right]
        # The two pixels' coverages add up to the length that the object covers of them.
        along = np.where(here > there, here + there - 0.5, 1.5 - here - there).clip(0, 1)
        found.append(np.stack([u + right * along, v + down * along], 1))
    return np.concatenate(found)


def thin_width(masks: Sequence[Float[np.ndarray, "height width"]]) -> float:
    """In pixels: the width that the thinnest fiftieth of the object falls short of."""
    insides = [(mask >= 0.5).astype(np.uint8) for mask in masks]
    boxes = map(cv2.boundingRect, insides)
    insides = [np.pad(m[y : y + h, x : x + w], 1) for m, (x, y, w, h) in zip(insides, boxes, strict=True)]
    discs = [cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width)) for width in _THIN_WIDTHS]
    narrower = [
        sum(cv2.countNonZero(cv2.morphologyEx(m, cv2.MORPH_TOPHAT, disc)) for m in insides) for disc in discs
    ]
    wanted = _THIN_SHARE * sum(map(cv2.countNonZero, insides))
    return float(np.interp(wanted, narrower, _THIN_WIDTHS)) * max(1, wanted / max(narrower[-1], 1))


def _depth_within(region: Bool[np.ndarray, "height width"]) -> Float[np.ndarray, "height width"]:
    x, y, width, height = cv2.boundingRect(region.astype(np.uint8))
    box = np.s_[max(y - 1, 0) : y + height + 1, max(x - 1, 0) : x + width + 1]
    within = cv2.distanceTransform(region[box].astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    depth = np.zeros(region.shape, np.float32)
    # OpenCV's last bit depends on where its buffer lies, and runs must repeat. The square is a whole number.
    depth[box] = np.sqrt(np.rint(np.square(np.minimum(within, _DEEPEST))))
    return depth
