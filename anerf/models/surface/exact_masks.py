"""Whether the masks and poses are exact enough to be trusted before any surface exists.

Masks that are exact agree with each other, and with the edges in the images. Rough masks or rough poses fail
the first test, and masks that are all too fat or too thin fail the second.
"""

from collections.abc import Sequence
from itertools import combinations

import cv2
import numpy as np
from jaxtyping import Float
from scipy.ndimage import map_coordinates
from skimage.measure import find_contours

from anerf.capture.selection import spread_order
from anerf.capture.types import View
from anerf.geometry.sampling import unit

_MOST_VIEWS, _LEAST_TANGENTS, _LEAST_EDGES = 12, 6, 100
_MOST_MISS, _MOST_OFFSET = 0.2, 0.3  # Pixels. Rendered masks give about 0.1 and 0.05.


def masks_are_exact(views: Sequence[View], edges: Sequence[Float[np.ndarray, "_ 2"]]) -> bool:
    """`edges` are each view's, as (u, v)."""
    if any(view.mask is None for view in views):
        return False
    chosen = spread_order([view.camera for view in views])[:_MOST_VIEWS]
    misses = tangent_misses([views[i] for i in chosen])
    offsets = np.concatenate(
        [map_coordinates(views[i].outline_distance, edges[i].T[::-1], order=1) for i in chosen]
    )
    if len(misses) < _LEAST_TANGENTS or len(offsets) < _LEAST_EDGES:
        return False
    return bool(np.median(misses) < _MOST_MISS and abs(np.median(offsets)) < _MOST_OFFSET)


def tangent_misses(views: Sequence[View]) -> list[float]:
    """Of the planes through two cameras, the outermost that touch the object touch both its silhouettes.

    These are the pixels by which they fail to, for every pair of views.
    """
    misses = []
    for pair in combinations([(view.camera, *_convex_outline(view)) for view in views], 2):
        (first, rays, _), (second, _, _) = pair
        axis = unit((second.position - first.position)[None])[0]
        up = unit(np.cross(axis, rays.mean(0))[None])[0]
        forward = np.cross(up, axis)
        if min((rays @ forward).min() for _, rays, _ in pair) <= 0:
            continue  # The line through the cameras passes through the object, or nearly.
        for side in (up, -up):
            angles, reaches, is_cut = [], [], False
            for camera, rays, on_border in pair:
                outermost = (rays @ side / (rays @ forward)).argmax()
                height, depth = rays[outermost] @ side, rays[outermost] @ forward
                angles.append(np.arctan2(height, depth))
                reaches.append(np.hypot(height, depth) * camera.intrinsics.focal)
                is_cut |= on_border[outermost]
            if not is_cut:
                misses.append(abs(angles[0] - angles[1]) * float(np.mean(reaches)))
    return misses


def _convex_outline(view: View) -> tuple[Float[np.ndarray, "n 3"], np.ndarray]:
    """Unit rays through the corners of the mask's convex hull, and which of them the frame has cut."""
    assert view.mask is not None
    contours = find_contours(np.pad(view.mask, 1), 0.499)
    corners = cv2.convexHull(np.concatenate(contours)[:, ::-1].astype(np.float32) - 1)[:, 0]
    on_border = ((corners < 0.5) | (corners > np.array(view.mask.shape[::-1]) - 1.5)).any(1)
    return unit(view.camera.intrinsics.unproject(corners) @ view.camera.rotation.T), on_border
