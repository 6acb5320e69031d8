"""Epipolar tangents: the outermost planes through two cameras that touch the object touch both silhouettes.

That holds whatever the object's shape, so it measures poses and focal length before there is a surface.
"""

from collections.abc import Mapping
from itertools import product

import cv2
import numpy as np
from jaxtyping import Float

from anerf.adjustment.estimate import Estimate, Unknowns
from anerf.adjustment.solver import Misses
from anerf.geometry.camera import BORDER, Intrinsics
from anerf.geometry.sampling import unit

_LEAST_BASELINE = 0.03  # Of the longest. Two cameras in one place share no plane in particular.
_LEAST_NOISE, _NARROWEST = 0.02, 3e-3  # Pixels.


class Tangents:
    """A mask has unknowns of its own, in pixels, so that a rough one is not taken for a wrong pose."""

    def __init__(self, outlines: Mapping[int, tuple[Intrinsics, Float[np.ndarray, "_ 2"]]]) -> None:
        """By the estimate's views."""
        self._views, lenses = np.array(list(outlines)), [lens for lens, _ in outlines.values()]
        longest = max(len(outline) for _, outline in outlines.values())
        corners = np.array([np.resize(outline, (longest, 2)) for _, outline in outlines.values()], float)
        self._tangents = np.array(
            [lens.unproject(own)[:, :2] for lens, own in zip(lenses, corners, strict=True)]
        )
        self._focals = np.array([lens.focal for lens in lenses])
        sizes = np.array([[[lens.width, lens.height]] for lens in lenses])
        self._is_cut = ((corners < 0.5) | (corners > sizes - 1.5)).any(-1)
        self.unknowns = {
            "growth": Unknowns(np.zeros((len(lenses), 1)), 3, least=_NARROWEST),
            # A slide looks just like a turn, so masks are taken to be as far off in place as in size.
            "slides": Unknowns(np.zeros((len(lenses), 2)), 3, like="growth"),
            "ovality": Unknowns(np.zeros((len(lenses), 2)), 1, least=_NARROWEST),
        }

    def __call__(self, estimate: Estimate) -> list[Misses]:
        poses, is_cut = estimate.poses[self._views], self._is_cut
        positions, rotations, focals = (
            poses[:, :3, 3],
            poses[:, :3, :3],
            self._focals * np.exp(estimate.optics.focal),
        )
        rays = estimate.optics.left_rays(self._tangents) @ rotations.mT[:, :2] + rotations.mT[:, 2:]

        pairs = np.column_stack(np.triu_indices(len(poses), 1))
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
        by_mask = (signs * per_pixel)[..., None] * np.stack(
            [np.ones_like(x), x, y, x * x - y * y, 2 * x * y], -1
        )
        by_pose = gains[..., None] * np.cross(touching, normals), np.stack([-by_second, by_second], 1)
        by_focal = (gains * in_camera[..., 2]).sum(1) + pixels

        by = {"optics": (np.zeros((1, 1), int), by_focal[:, None, None])}
        for name, derivatives in zip(("turns", "shifts"), by_pose, strict=True):
            by[name] = self._views[views], (derivatives[:, :, None] @ rotations[views]).reshape(-1, 1, 6)
        for name, derivatives in zip(self.unknowns, np.split(by_mask, [1, 3], -1), strict=True):
            pixels = pixels + (derivatives * estimate[name][views]).sum((1, 2))
            by[name] = views, derivatives.reshape(-1, 1, 2 * derivatives.shape[-1])
        return [Misses(pixels[:, None], self._views[views], by, _LEAST_NOISE)]

    def roughness(self, estimate: Estimate) -> Float[np.ndarray, "views"]:
        """Pixels that were put down to each view's mask."""
        pixels = np.zeros(len(estimate.given))
        pixels[self._views] = np.linalg.norm(np.hstack([estimate[name] for name in self.unknowns]), axis=1)
        return pixels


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
