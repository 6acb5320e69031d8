"""Epipolar tangents: the outermost planes through two cameras that touch the object touch both silhouettes.

That holds whatever the object's shape, so it measures poses and focal length before there is a surface.
"""

from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np
from jaxtyping import Float

from anerf.capture.types import View
from anerf.geometry.camera import Camera
from anerf.geometry.images import blurred
from anerf.geometry.sampling import unit
from anerf.preflight.rig.adjustment import Misses
from anerf.preflight.shape.hull import BORDER

_EDGE_WIDTH, _LEAST_CONTRAST = 1.5, 1.35  # Pixels; and of the slope at an outline to that beside it.
_LEAST_BASELINE = 0.03  # Of the longest. Two cameras in one place share no plane in particular.


class Tangents:
    def __init__(self, outlines: Sequence[Float[np.ndarray, "_ 2"]]) -> None:
        longest = max(map(len, outlines))
        self._corners = np.array([np.resize(outline, (longest, 2)) for outline in outlines], float)

    def __call__(self, cameras: Sequence[Camera], _depth_factor: float = 1.0) -> Misses:
        positions = np.array([camera.position for camera in cameras])
        rotations = np.array([camera.rotation for camera in cameras])
        focals = np.array([camera.intrinsics.focal for camera in cameras])
        at_depth_1 = np.array(
            [c.intrinsics.unproject(p) for c, p in zip(cameras, self._corners, strict=True)]
        )
        rays = at_depth_1 @ rotations.transpose(0, 2, 1)
        sizes = np.array([[[camera.intrinsics.width, camera.intrinsics.height]] for camera in cameras])
        is_cut = ((self._corners < 0.5) | (self._corners > sizes - 1.5)).any(-1)

        pairs = np.column_stack(np.triu_indices(len(cameras), 1))
        baselines = positions[pairs[:, 1]] - positions[pairs[:, 0]]
        lengths, along = np.linalg.norm(baselines, axis=1), unit(baselines)
        up = unit(np.cross(along, rays.mean(1)[pairs].sum(1)))
        forward = np.cross(up, along)
        heights, reaches = np.einsum("pvck,apk->apvc", rays[pairs], [up, forward], optimize=True)
        # Where the line through the cameras passes through the object, no plane touches it.
        has_tangents = (reaches.min((1, 2)) > 0) & (lengths > _LEAST_BASELINE * lengths.max())
        slopes = heights / np.maximum(reaches, 1e-9)
        corners = np.stack([slopes.argmax(-1), slopes.argmin(-1)])
        side, pair = np.nonzero(has_tangents & ~is_cut[pairs, corners].any(-1))

        views, corners = pairs[pair], corners[side, pair]
        outwards, along, forward = up[pair] * (1 - 2 * side[:, None]), along[pair], forward[pair]
        touching = rays[views, corners]
        height, reach, ahead = (np.einsum("nvk,nk->nv", touching, way) for way in (outwards, forward, along))
        angles, radii = np.arctan2(height, reach), np.hypot(height, reach)
        normals = np.cos(angles)[..., None] * outwards[:, None] - np.sin(angles)[..., None] * forward[:, None]
        in_camera = np.einsum("nvk,nvkj->nvj", normals, rotations[views])
        in_image = np.linalg.norm(in_camera[..., :2], axis=-1)
        x, y = in_camera[..., 0] / in_image, in_camera[..., 1] / in_image
        per_pixel = in_image / (focals[views] * radii)  # The plane's turn, as an outline moves outwards.
        signs = np.array([1, -1]) / np.linalg.norm(per_pixel, axis=1, keepdims=True)
        gains = signs / radii  # Pixels of miss, as a ray leaves its plane.
        by_second = -np.einsum("nv,nvk->nk", gains * ahead, normals) / lengths[pair, None]
        pixels = (signs * angles).sum(1)
        return Misses(
            views,
            pixels,
            gains[..., None] * np.cross(touching, normals),
            np.stack([-by_second, by_second], 1),
            (signs * per_pixel)[..., None] * np.stack([np.ones_like(x), x, y, x * x - y * y, 2 * x * y], -1),
            np.column_stack([(gains * in_camera[..., 2]).sum(1) + pixels, np.zeros(len(views))]),
        )


def convex_outline(mask: Float[np.ndarray, "height width"]) -> Float[np.ndarray, "corners 2"]:
    """As (u, v), from where the coverage crosses a half between two pixels."""
    left, top, width, height = cv2.boundingRect((mask >= 0.5).view(np.uint8))
    corner = np.maximum([left - 1, top - 1], 0)
    crop = np.pad(mask[corner[1] : top + height + 1, corner[0] : left + width + 1], 1) - 0.499
    crossings = []
    for image, order in ((crop, 1), (crop.T, -1)):
        rows, columns = np.nonzero((image[:, :-1] > 0) != (image[:, 1:] > 0))
        before, after = image[rows, columns], image[rows, columns + 1]
        crossings.append(np.column_stack([columns + before / (before - after), rows])[:, ::order])
    points = np.concatenate(crossings) + corner - 1
    # What the frame cuts off may reach far, and farther to the sides than what it shows.
    beyond, reach = [points], max(width, height)
    for axis, side in product(range(2), (-1, 1)):
        if (points[:, axis] if side < 0 else mask.shape[1 - axis] - 1 - points[:, axis]).min() < BORDER:
            beyond += [points + np.roll([side * (reach + BORDER), way * reach / 2], axis) for way in (-1, 1)]
    return cv2.convexHull(np.concatenate(beyond).astype(np.float32))[:, 0]


def are_silhouettes(views: Sequence[View]) -> bool:
    """Whether the masks' outlines run along edges in the images, as those of the object itself would."""
    contrasts = []
    for view in views:
        image = blurred(np.sqrt((view.off if view.has_off else view.on).clip(0)), _EDGE_WIDTH)
        slopes = np.hypot(*np.gradient(image))
        bands = np.abs(view.outline_distance) // (2 * _EDGE_WIDTH)
        near, beside = (slopes[bands == band].sum() / max((bands == band).sum(), 1) for band in (0, 2))
        contrasts.append(near / (beside + 1e-9))
    return bool(np.median(contrasts) > _LEAST_CONTRAST)
