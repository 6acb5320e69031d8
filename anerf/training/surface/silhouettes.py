"""Where each image says that the object's silhouette is: its mask's outline, and its own edges.

Dots alone say little about how fat the whole surface is, and a real material misleads them by half a
millimetre. A ray through the silhouette must just graze the surface, which settles it.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from jaxtyping import Float
from scipy.ndimage import gaussian_filter1d, map_coordinates
from torch import Tensor

from anerf.capture.outlines import outline_distance, outline_points
from anerf.capture.types import View
from anerf.fields.distance import DistanceField
from anerf.geometry.images import each, image_gradient
from anerf.geometry.vectors import TETRAHEDRON, constant, unit
from anerf.kernels.fusing import fused
from anerf.rendering.scene import Scene
from anerf.training.losses import PerRay
from anerf.training.pixels import PixelTable

Image = Float[np.ndarray, "height width"]
Positions = Float[np.ndarray, "n 2"]

_BAND = 6.0  # Pixels either side of the rough outline.
_BESIDE = 8.0  # Pixels outside a mask in which stray matter is looked for.
_EDGE_ERROR = 0.2  # Pixels by which shading at the rim moves an image's edge.
_LEAST_SLOPE = 0.2  # Of the ambient level, per pixel.
_SHARP = 0.15  # Of the blur: the bulge of a square edge.
_BEHIND, _DEPTH_BEHIND_EDGE = 4, 0.6  # Blurs behind an edge, the field falls by this share of that distance.


class Silhouettes:
    def __init__(self, views: Sequence[View], scene: Scene, device: torch.device) -> None:
        def found_in(view: View) -> tuple[Image, Positions, Positions, Positions]:
            shape = scene.silhouette(view)
            distance = outline_distance(shape) if view.mask is None else view.outline_distance
            beside = np.argwhere((distance > 1) & (distance < _BESIDE))[:, ::-1].astype(np.float32)
            is_sought = scene.measured < 1 or view.mask is not None
            edges = find_edges(view.room_light / scene.ambient_level, distance) if is_sought else beside[:0]
            kept = distance.astype(np.float16) if view.mask is None else distance
            return kept, outline_points(shape), beside, edges

        self.distances, outlines, beside, edges = zip(*each(found_in, views), strict=True)
        # Shading at the rim moves an edge a little, and measured depth can do without it.
        self.edges = PixelTable.of_positions(edges if scene.measured < 1 else [edges[0][:0]], device)
        self.outlines = PixelTable.of_positions(outlines, device)
        self.background = PixelTable.of_positions(beside, device)
        offsets = [
            map_coordinates(view.outline_distance, found.T[::-1], order=1)
            for view, found in zip(views, edges, strict=True)
            if view.mask is not None and len(found)
        ]
        # Masks that are all too fat agree with each other and with a fat surface, but not with the images.
        bias = 2 * max(abs(_commonest(np.concatenate(offsets))) - _EDGE_ERROR, 0) if offsets else 0
        self._biases = torch.tensor(
            [np.inf if view.mask is None else float(bias) for view in views], device=device
        )

    def confidence(self, log_misfit: Float[Tensor, "imagers"], exact: float) -> Float[Tensor, "imagers"]:
        """In each imager's mask, from 0 to 1, by its misfit to the surface and its bias, in pixels.

        A mask's errors run along its outline and do not average out, so this falls faster than a variance.
        """
        return _confidence(log_misfit, self._biases, exact)


@fused
def _confidence(log_misfit: PerRay, bias: PerRay, exact: float) -> PerRay:
    return 1 / (1 + (((2 * log_misfit).exp() + bias.square()) / exact**2).square())


@torch.no_grad()
def rounding(
    field: DistanceField,
    points: Float[Tensor, "n 3"],
    values: Float[Tensor, "n"],
    gradients: Float[Tensor, "n 3"],
    blur: float,
) -> Float[Tensor, "n"]:
    """How far inside a sharp edge a copy of it lies that is blurred by `blur`.

    The images and the grid can teach only such a copy. If it had to reach the silhouette itself, a block
    would grow until its rounded edges did. A gentle curve loses nothing, and nor does a twig, which is as
    curved as an edge but has no depth behind it.
    """
    probes = _probes(points, gradients, blur, corners=constant(TETRAHEDRON, points))
    return _bulge(field(probes.permute(1, 2, 0).flatten(1).T)[0].view(5, len(points)).T, values, blur)


@fused
def _probes(points: Tensor, gradients: Tensor, blur: float, *, corners: Tensor) -> Float[Tensor, "n 3 5"]:
    """Four around each point, and one behind it."""
    behind = points - _BEHIND * blur * unit(gradients)
    return torch.cat([points[..., None] + blur * corners.T, behind[..., None]], 2)


@fused
def _bulge(at_probes: Float[Tensor, "n 5"], values: PerRay, blur: float) -> PerRay:
    bulge, depth = at_probes[:, :4].sum(1) / 4 - values, values - at_probes[:, 4]
    is_sharp, is_solid = bulge / (_SHARP * blur), depth / (_DEPTH_BEHIND_EDGE * _BEHIND * blur)
    return bulge * is_sharp.clamp(0, 1) * is_solid.clamp(0, 1).square()


def _commonest(offsets: Float[np.ndarray, "n"]) -> float:
    """Unlike their median, this is not drawn inwards by the edges of texture and dots."""
    counts, bounds = np.histogram(offsets, np.arange(-_BAND, _BAND, 0.05))
    return float(bounds[gaussian_filter1d(counts.astype(float), 5).argmax()] + 0.025)


def find_edges(image: Image, outline_distance: Image) -> Float[np.ndarray, "n 2"]:
    """Sub-pixel (u, v) of the strongest edges that run beside the outline."""
    left, top, width, height = cv2.boundingRect((outline_distance < 2 * _BAND).astype(np.uint8))
    if min(width, height) < 3:
        return np.empty((0, 2))
    crop = np.s_[top : top + height, left : left + width]
    image, outline_distance = image[crop], outline_distance[crop]
    dx, dy = image_gradient(cv2.GaussianBlur(image.astype(np.float32), (0, 0), 0.6))
    slope = np.sqrt(dx * dx + dy * dy)  # cv2.magnitude's last bit depends on where its buffers lie.
    is_strong = (slope > _LEAST_SLOPE) & (slope > 0.6 * cv2.dilate(slope, np.ones((7, 7), np.uint8)))
    rows, columns = np.nonzero((is_strong & (np.abs(outline_distance) < 3))[1:-1, 1:-1])
    at = rows + 1, columns + 1
    across = np.stack([dx[at], dy[at]], 1) / slope[at][:, None]
    outwards = np.stack(
        [part[at] for part in image_gradient(cv2.GaussianBlur(outline_distance, (0, 0), 2))], 1
    )

    # The peak of a Gaussian through three slopes, along the image axis that crosses the edge best.
    step = np.where(np.abs(across[:, :1]) > np.abs(across[:, 1:]), [1, 0], [0, 1])
    before, peak, after = (
        np.log(slope[at[0] + k * step[:, 1], at[1] + k * step[:, 0]] + 1e-9) for k in (-1, 0, 1)
    )
    offset = (after - before) / np.maximum(2 * (2 * peak - before - after), 1e-9)
    keep = (peak > before) & (peak >= after) & (np.abs((across * outwards).sum(1)) > 0.6)
    return (np.stack(at[::-1], 1) + offset[:, None] * step + [left, top])[keep]
