"""Edges of the off images that may be the object's silhouette: an outline where no mask can be trusted.

Dots alone say little about how fat the whole surface is, and a real material misleads them by half a
millimetre. A ray through the silhouette must just graze the surface, which settles it.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from anerf.training.pixels import PixelTable

Image = Float[np.ndarray, "height width"]

_BAND = 6.0  # Pixels either side of the rough outline.
_LEAST_SLOPE = 0.05  # Of the ambient level, per pixel.


def edge_table(found: Sequence[Float[np.ndarray, "_ 2"]], device: torch.device) -> PixelTable:
    """Of each view's edges. Only the views and the positions are filled in."""
    rows = np.full((sum(map(len, found)), 8), np.nan, np.float32)
    rows[:, 0], rows[:, 1:3] = np.repeat(np.arange(len(found)), list(map(len, found))), np.concatenate(found)
    return PixelTable(rows, device)


def edge_errors(gaps: Float[Tensor, "n"], reach: float) -> Float[Tensor, "n"]:
    """Squared pixels by which rays clear the surface or cut into it, levelling off beyond `reach`."""
    return gaps.square() / (1 + (gaps / reach).square())


def find_edges(image: Image, outline_distance: Image) -> Float[np.ndarray, "n 2"]:
    """Sub-pixel (u, v) of the strongest edges that run beside the outline."""
    dx, dy = _gradient(cv2.GaussianBlur(image.astype(np.float32), (0, 0), 0.6))
    slope = cv2.magnitude(dx, dy)
    is_strong = (slope > _LEAST_SLOPE) & (slope > 0.6 * cv2.dilate(slope, np.ones((7, 7), np.uint8)))
    rows, columns = np.nonzero((is_strong & (np.abs(outline_distance) < _BAND))[1:-1, 1:-1])
    at = rows + 1, columns + 1
    across = np.stack([dx[at], dy[at]], 1) / slope[at][:, None]
    outwards = np.stack([part[at] for part in _gradient(cv2.GaussianBlur(outline_distance, (0, 0), 2))], 1)

    # The peak of a Gaussian through three slopes, along the image axis that crosses the edge best.
    step = np.where(np.abs(across[:, :1]) > np.abs(across[:, 1:]), [1, 0], [0, 1])
    before, peak, after = (
        np.log(slope[at[0] + k * step[:, 1], at[1] + k * step[:, 0]] + 1e-9) for k in (-1, 0, 1)
    )
    offset = (after - before) / np.maximum(2 * (2 * peak - before - after), 1e-9)
    keep = (peak > before) & (peak >= after) & (np.abs((across * outwards).sum(1)) > 0.6)
    return (np.stack(at[::-1], 1) + offset[:, None] * step)[keep]


def _gradient(image: Image) -> tuple[Image, Image]:
    return cv2.Scharr(image, -1, 1, 0, scale=1 / 32), cv2.Scharr(image, -1, 0, 1, scale=1 / 32)
