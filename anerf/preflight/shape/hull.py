"""The visual hull: all the space that no mask rules out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from jaxtyping import Bool, Float

from anerf.capture.types import View
from anerf.geometry.bounds import Bounds, nearest_point_to_lines
from anerf.geometry.camera import BORDER, Camera
from anerf.geometry.images import Image
from anerf.geometry.solid import Solid
from anerf.geometry.voxels import Voxels, look_up

HALF_DIAGONAL = 0.87  # Cells. Whatever is in a cell comes so near to its centre.
_SEARCH_CELLS = 28


@dataclass(frozen=True, eq=False)
class VisualHull:
    cameras: Sequence[Camera]
    outlines: Sequence[Image]  # Each pixel's signed distance from its mask's outline.

    @classmethod
    def of(cls, views: Sequence[View]) -> Self:
        masked = [view for view in views if view.mask is not None]
        return cls([view.camera for view in masked], [view.outline_distance for view in masked])

    def cones(
        self, voxels: Voxels
    ) -> Iterator[tuple[Float[np.ndarray, "*voxels"], Bool[np.ndarray, "*voxels"]]]:
        """For each mask: the metres by which voxels lie outside its cone, and which of them it can judge."""
        for camera, outline in zip(self.cameras, self.outlines, strict=True):
            lens = camera.intrinsics
            u, v, depth = voxels.project(camera)
            beyond = np.maximum(np.maximum(-u, u - (lens.width - 1)), np.maximum(-v, v - (lens.height - 1)))
            pixels = look_up(outline, u.clip(0, lens.width - 1), v.clip(0, lens.height - 1), cv2.INTER_LINEAR)
            # Where the frame cuts the object, this view knows nothing of what lies beyond it.
            border = min(BORDER, min(outline.shape) // 25)
            is_cut = min(outline[[0, -1]].min(), outline[:, [0, -1]].min()) < border + 0.5
            judged = beyond <= (-border if is_cut else np.inf)
            yield np.where(judged, (pixels + beyond.clip(min=0)) * depth / lens.focal, -np.inf), judged

    def distance_at(self, voxels: Voxels) -> Float[np.ndarray, "*voxels"]:
        """Metres to the hull: the largest distance to any view's cone."""
        distance = np.full(voxels.shape, -voxels.bounds.scale, np.float32)
        for cone, _ in self.cones(voxels):
            np.maximum(distance, cone, out=distance)
        return distance

    def vetoes(self, voxels: Voxels, slack: float = HALF_DIAGONAL) -> Bool[np.ndarray, "masks *voxels"]:
        """Which masks rule each cell out, by over `slack` cells. What hardly any can judge, they all do."""
        cones = [(cone > slack * voxels.cell, judged) for cone, judged in self.cones(voxels)]
        vetoes, judged = map(np.array, zip(*cones, strict=True))
        # Neighbouring close-ups overlap far from the object too, and the more so the more there are.
        return vetoes | (judged.sum(0) < max(2, len(judged) // 12))

    def cells(self, space: Bounds, count: int, slack: float = HALF_DIAGONAL, outvoted: int = 0) -> Solid:
        """On a grid of `count` cells along the longest side. So many masks may be `outvoted` in each."""
        voxels = Voxels.cubic(space, 2 * space.scale / count)
        return Solid(voxels.bounds, self.vetoes(voxels, slack).sum(0) <= outvoted)

    def bounds(self, outvoted: int = 0) -> Bounds:
        """Shrinks a box that reaches to the cameras onto the hull, if there is one."""
        positions = np.array([camera.position for camera in self.cameras])
        towards_object = [
            camera.rotation @ camera.intrinsics.unproject(_middle(outline < 0.5))
            for camera, outline in zip(self.cameras, self.outlines, strict=True)
        ]
        centre = nearest_point_to_lines(positions, np.array(towards_object))
        bounds = Bounds(centre, np.full(3, 0.8 * np.median(np.linalg.norm(positions - centre, axis=1))))
        for _ in range(3):
            if (solid := self.cells(bounds, _SEARCH_CELLS, outvoted=outvoted)).filled.any():
                bounds = solid.tight_bounds(margin=1)
        return bounds


def _middle(region: Bool[np.ndarray, "height width"]) -> Float[np.ndarray, "2"]:
    moments = cv2.moments(region.view(np.uint8))
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"]
