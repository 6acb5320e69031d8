"""The visual hull: all the space that no mask rules out. It gives the bounds and the first shape."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float

from anerf.capture.types import View
from anerf.errors import require
from anerf.geometry.bounds import Bounds, nearest_point_to_lines
from anerf.geometry.voxels import Voxels, look_up

_SEARCH_SHAPE = (40, 40, 40)
_MARGIN = 0.04  # Of the longest half side, so that the surface never touches the box.


class VisualHull:
    def __init__(self, views: Sequence[View]) -> None:
        masked = [view for view in views if view.mask is not None]
        self._cameras = [view.camera for view in masked]
        self._outlines = [view.outline_distance for view in masked]

    def signed_distance(
        self, bounds: Bounds, shape: Sequence[int], framed_by: int = 2
    ) -> Float[np.ndarray, "x y z"]:
        """Metres to the hull at a grid's cells: the largest distance to any view's cone.

        What fewer views than `framed_by` have in their frame is outside, though no mask rules it out.
        """
        return self.distance_at(Voxels(bounds, shape), framed_by)

    def distance_at(self, voxels: Voxels, framed_by: int = 2) -> Float[np.ndarray, "*voxels"]:
        distance, times_framed = np.full(voxels.shape, -np.inf, np.float32), np.zeros(voxels.shape, np.int32)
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
        return distance.clip(-voxels.bounds.scale, voxels.bounds.scale)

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


def _touches_border(outline: Float[np.ndarray, "height width"]) -> bool:
    return bool(min(outline[[0, -1]].min(), outline[:, [0, -1]].min()) < 0.5)
