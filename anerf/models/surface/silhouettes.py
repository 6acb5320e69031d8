"""Where each image says that the object's silhouette is: its mask's outline, and its own edges.

Dots alone say little about how fat the whole surface is, and a real material misleads them by half a
millimetre. A ray through the silhouette must just graze the surface, which settles it.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from jaxtyping import Float
from scipy.ndimage import map_coordinates
from torch import Tensor

from anerf.capture.outlines import outline_distance, outline_points
from anerf.capture.types import View
from anerf.rendering.scene import Scene
from anerf.training.pixels import PixelTable

Image = Float[np.ndarray, "height width"]

_BAND = 6.0  # Pixels either side of the rough outline.
_LEAST_SLOPE = 0.05  # Of the ambient level, per pixel.


class Silhouettes:
    def __init__(self, views: Sequence[View], scene: Scene, device: torch.device) -> None:
        self.distances = [
            outline_distance(scene.silhouette(view)) if view.mask is None else view.outline_distance
            for view in views
        ]
        edges = [
            find_edges(view.room_light / scene.ambient_level, distance)
            for view, distance in zip(views, self.distances, strict=True)
        ]
        self.edges = PixelTable.of_positions(edges, device)
        self.outlines = PixelTable.of_positions(
            [np.empty((0, 2)) if view.mask is None else outline_points(view.mask) for view in views], device
        )
        biases = [_mask_bias(view, found) for view, found in zip(views, edges, strict=True)]
        self._biases = torch.tensor(biases, device=device)

    def confidence(self, misfit: Float[Tensor, "views"], exact: float) -> Float[Tensor, "imagers"]:
        """In each imager's mask, from 0 to 1, by its `misfit` to the surface and its bias, in pixels.

        A mask's errors run along its outline and do not average out, so this falls faster than a variance.
        """
        squared = misfit.repeat(len(self._biases) // len(misfit)).square() + self._biases.square()
        return 1 / (1 + (squared / exact**2).square())


def _mask_bias(view: View, edges: Float[np.ndarray, "n 2"]) -> float:
    """Masks that are all too fat agree with each other and with a fat surface, but not with the images."""
    if view.mask is None:
        return np.inf
    return (
        float(np.median(map_coordinates(view.outline_distance, edges.T[::-1], order=1)))
        if len(edges)
        else 0.0
    )


def find_edges(image: Image, outline_distance: Image) -> Float[np.ndarray, "n 2"]:
    """Sub-pixel (u, v) of the strongest edges that run beside the outline."""
    left, top, width, height = cv2.boundingRect((outline_distance < 2 * _BAND).astype(np.uint8))
    if min(width, height) < 3:
        return np.empty((0, 2))
    crop = np.s_[top : top + height, left : left + width]
    image, outline_distance = image[crop], outline_distance[crop]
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
    return (np.stack(at[::-1], 1) + offset[:, None] * step + [left, top])[keep]


def _gradient(image: Image) -> tuple[Image, Image]:
    return cv2.Scharr(image, -1, 1, 0, scale=1 / 32), cv2.Scharr(image, -1, 0, 1, scale=1 / 32)
