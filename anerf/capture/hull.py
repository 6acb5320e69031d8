"""The visual hull: all the space that no mask rules out. It gives the bounds and the first shape."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Bool, Float

from anerf.capture.types import View
from anerf.errors import require
from anerf.geometry.bounds import Bounds, nearest_point_to_lines
from anerf.geometry.voxels import Voxels, look_up

_SEARCH_SHAPE = (40, 40, 40)
_DEEPEST = 512  # Pixels. Up to here, float32 holds a distance well enough to round its square.
_MARGIN = 0.04  # Of the longest half side, so that the surface never touches the box.


def outline_distance(coverage: Float[np.ndarray, "height width"]) -> Float[np.ndarray, "height width"]:
    """Signed distance to the mask's outline in pixels, negative inside. The image's border is no outline."""
    inside = coverage >= 0.5
    depth_inside, depth_outside = _depth_within(inside), _depth_within(~inside)
    distance = np.where(inside, 0.5 - depth_inside, depth_outside - 0.5)
    return np.where((coverage > 0) & (coverage < 1), 0.5 - coverage, distance).astype(np.float32)


class VisualHull:
    def __init__(self, views: Sequence[View]) -> None:
        masked = [(view.camera, view.mask) for view in views if view.mask is not None]
        self._cameras = [camera for camera, _ in masked]
        self._outlines = [outline_distance(mask) for _, mask in masked]

    def signed_distance(
        self, bounds: Bounds, shape: Sequence[int], framed_by: int = 2
    ) -> Float[np.ndarray, "x y z"]:
        """Metres to the hull at a grid's cells: the largest distance to any view's cone.

        What fewer views than `framed_by` have in their frame is outside, though no mask rules it out.
        """
        voxels = Voxels(bounds, shape)
        distance, times_framed = np.full(shape, -np.inf, np.float32), np.zeros(shape, np.int32)
        for camera, outline in zip(self._cameras, self._outlines, strict=True):
            lens = camera.intrinsics
            u, v, depth = voxels.project(camera)
            beyond = np.maximum(np.maximum(-u, u - (lens.width - 1)), np.maximum(-v, v - (lens.height - 1)))
            framed = beyond <= 0.5
            pixels = look_up(outline, u.clip(0, lens.width - 1), v.clip(0, lens.height - 1), cv2.INTER_LINEAR)
            # Where the frame cuts the object, this view knows nothing of what lies beyond it.
            unframed = -np.inf if _touches_border(outline) else pixels + beyond
            np.maximum(distance, np.where(framed, pixels, unframed) * depth / lens.focal, out=distance)
            times_framed += framed
        unobserved = times_framed < min(framed_by, len(self._cameras))
        distance[unobserved] = np.maximum(distance[unobserved], 2 * voxels.cell)
        return distance.clip(-bounds.scale, bounds.scale)

    def bounds(self) -> Bounds:
        """Shrinks a box that reaches to the cameras onto the hull."""
        bounds = self._search_box()
        # Neighbouring close-ups overlap far from the object too, and the more so the more there are.
        framed_by = max(2, len(self._cameras) // 12)
        for _ in range(4):
            cell = 2 * bounds.half_size / _SEARCH_SHAPE
            # A part thinner than a cell still passes within half a diagonal of some cell's centre.
            near = self.signed_distance(bounds, _SEARCH_SHAPE, framed_by) < np.linalg.norm(cell) / 2
            require(
                near.any(),
                "no point lies inside every mask: check that poses are camera-to-world, in the layout's "
                "axes and units, and that the masks are white on the object",
            )
            occupied = bounds.cell_centres(_SEARCH_SHAPE)[near]
            bounds = Bounds.between(occupied.min(0) - cell / 2, occupied.max(0) + cell / 2)
        return Bounds(bounds.centre, bounds.half_size + _MARGIN * bounds.scale)

    def _search_box(self) -> Bounds:
        positions = np.array([camera.position for camera in self._cameras])
        towards_object = [
            camera.rotation @ camera.intrinsics.unproject(np.argwhere(outline < 0.5).mean(0)[::-1])
            for camera, outline in zip(self._cameras, self._outlines, strict=True)
        ]
        centre = nearest_point_to_lines(positions, np.array(towards_object))
        return Bounds(centre, np.full(3, 0.8 * np.median(np.linalg.norm(positions - centre, axis=1))))


def _depth_within(region: Bool[np.ndarray, "height width"]) -> Float[np.ndarray, "height width"]:
    depth = cv2.distanceTransform(region.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    # OpenCV's last bit depends on where its buffer lies, and runs must repeat. The square is a whole number.
    return np.sqrt(np.rint(np.square(np.minimum(depth, _DEEPEST))))


def _touches_border(outline: Float[np.ndarray, "height width"]) -> bool:
    return bool(min(outline[[0, -1]].min(), outline[:, [0, -1]].min()) < 0.5)
