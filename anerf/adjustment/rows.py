"""A point lies in the same row of both imagers. How far it does not, across the picture, shows their turn.

That tells a turned imager from a wrong scale or focal length, which move depths in much the same way.
"""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np
from jaxtyping import Float

from anerf.adjustment.depths import Depths, Pair, spread_over
from anerf.adjustment.estimate import Estimate
from anerf.adjustment.optics import by_optics
from anerf.adjustment.solver import Misses
from anerf.geometry.camera import Camera
from anerf.geometry.images import Image, blurred, each, ramp, reprojected, standardised, turned

_VIEWS = 36
_TILES = 16, 9
_DERIVATIVE = np.array([[-1, 9, -45, 0, 45, -9, 1]], np.float32) / 60
_LEAST_MATCHED = 0.5  # Of a tile.
_LEAST_NOISE, _REDUNDANCY = 0.01, 12.0  # A tile errs alike in many views.


class Rows:
    def __init__(self, depths: Depths, pair: Callable[[int], Pair]) -> None:
        self._depths = depths
        views = spread_over(len(depths.cells), _VIEWS)
        self._left, self._right = np.split(
            np.array(each(lambda view: self._tiles(view, pair(view)), views)), 2, -1
        )

    def __call__(self, estimate: Estimate) -> list[Misses]:
        optics, baseline = estimate.optics, self._depths.baseline
        left, right = optics.left_rays(self._left), optics.right_rays(self._right)
        along = baseline[:2] - right * baseline[2]
        normals = along[..., ::-1] * [-1, 1] / np.linalg.norm(along, axis=-1, keepdims=True)
        apart, across = ((left - right) * normals).sum(-1), self._depths.focal * normals
        # Derivatives are taken within the row, or a longer focal length would pay by shrinking the noise.
        slopes = by_optics(left, across, right + apart[..., None] * normals, -across)
        by = {"optics": (np.arange(len(estimate["optics"]))[None], slopes)}
        nobody = np.zeros((len(left), 0), int)
        return [Misses(self._depths.focal * apart, nobody, by, _LEAST_NOISE, _REDUNDANCY)]

    def _tiles(self, view: int, pair: Pair) -> Float[np.ndarray, "tiles 4"]:
        """The tangents of a point of each in the left picture and in the right one; NaN if it has none."""
        (left, image), (right, other) = pair
        lens, coarse = left.intrinsics, replace(left, intrinsics=self._depths.lens)
        nearness = turned(self._depths.cells[view, ..., 2].copy(), coarse, left)
        is_known = cv2.erode(
            (np.isfinite(nearness) & (nearness != 0)).view(np.uint8), np.ones((7, 7), np.uint8)
        )
        nearness, size = np.nan_to_num(nearness), lens.focal / self._depths.focal
        own, theirs = (standardised(blurred(each, 0.6 * size), 1.5 * size) for each in (image, other))
        theirs = reprojected(theirs, right, Camera(lens, left.world_from_camera), nearness)

        def tiled(values: Image) -> Float[np.ndarray, "tiles"]:
            return cv2.resize(values * is_known, _TILES, interpolation=cv2.INTER_AREA).ravel().astype(float)

        # One step of Lucas and Kanade. Each imager has its own noise, which so drops out of the products.
        mine, yours = (
            [cv2.filter2D(each, -1, k) for k in (_DERIVATIVE, _DERIVATIVE.T)] for each in (own, theirs)
        )
        products = np.array([[tiled(a * b) for a in mine] for b in yours]).T
        pulls = np.array([tiled((own - theirs) * (a + b)) for a, b in zip(mine, yours, strict=True)]).T
        shifts = np.linalg.solve(products + products.mT + 1e-9 * np.eye(2), pulls[..., None])[..., 0]
        share = tiled(np.ones_like(own))
        share[share < _LEAST_MATCHED] = np.nan
        pixels = np.stack([tiled(ramp(axis, left)) for axis in np.eye(2, 3)], 1)
        tangents, near = lens.unproject(pixels / share[:, None])[:, :2], (tiled(nearness) / share)[:, None]
        return np.hstack([tangents, self._depths.in_right(tangents + shifts / [lens.fx, lens.fy], near)])
