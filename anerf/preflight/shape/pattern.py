"""Depth with one imager. The projector is the second camera, once its pattern is known.

The table shows the pattern, except in the middle, where every view has the object. There a rough solid does.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Bool

from anerf.capture.types import View
from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera
from anerf.geometry.images import (
    Image,
    blurred,
    each,
    plane_image,
    reprojected,
    standardised,
    summed,
    window,
)
from anerf.geometry.matching import matched_depth
from anerf.geometry.planes import Plane
from anerf.geometry.solid import Solid

_DOT_BLUR, _DOT_SPACING = 0.6, 2.0  # Pixels. Detail between these two blurs is mostly dots.
_TEXTURE_BLUR = 2.5  # Enough to wipe the dots out.
_ON_SOLID = 0.1  # A view's say in the pattern, against 1 on the table, whose depth is exact.


def dots_of(image: Image) -> Image:
    return standardised(blurred(image, _DOT_BLUR), _DOT_SPACING)


class OneImager:
    """The views' dots and textures, and cameras in the projector's place that frame what the views do."""

    def __init__(self, views: Sequence[View], target: Bounds, has_dots: bool) -> None:
        self.cameras = [view.camera for view in views]
        self.dots = each(
            lambda view: dots_of((view.on - view.off) * has_dots),
            views,
        )
        self.textures = each(
            lambda view: standardised(
                blurred(view.off if view.has_off else view.on, _TEXTURE_BLUR), 2 * _TEXTURE_BLUR
            ),
            views,
        )
        first, turn = views[0].camera, np.eye(4)
        turn[:3, :3] = views[0].projector.rotation.T @ first.rotation
        projectors = [Camera(first.intrinsics, view.projector.world_from_camera @ turn) for view in views]
        left, top = np.rint(projectors[0].project(target.centre)[0] - first.project(target.centre)[0])
        size = first.intrinsics.width, first.intrinsics.height
        self.projectors = [window(projector, left, top, *size) for projector in projectors]


class Pattern:
    """The views' dots as the projector sees them on the table and on `solid`, and their mean."""

    def __init__(
        self,
        rig: OneImager,
        table: Plane,
        shows_table: Sequence[Bool[np.ndarray, "height width"]],
        solid: Solid | None,
    ) -> None:
        def cast_back(i: int) -> tuple[Image, Image]:
            camera, projector = rig.cameras[i], rig.projectors[i]
            of_table = plane_image(projector, table)
            of_solid = solid.nearness(projector) if solid else np.zeros_like(of_table)
            # What lies just beside a rough solid is likelier more of it. So a flat part grows from its rim.
            of_solid = cv2.dilate(of_solid, np.ones((7, 7)))
            near = np.maximum(of_solid, of_table)
            on_table = reprojected(
                shows_table[i].astype(np.float32), camera, projector, near, cv2.INTER_NEAREST
            )
            weight = np.where(of_solid > 0, np.float32(_ON_SOLID), on_table)
            return reprojected(rig.dots[i], camera, projector, near), weight

        def weighed(seen: tuple[Image, Image]) -> Image:
            """Where a view's dots are faint, or the solid is wrong, it disagrees with the others."""
            image, weight = seen
            others = standardised(total - weight * image, _DOT_SPACING)
            return image * weight * blurred(image * others, 2 * _DOT_SPACING).clip(min=0.1) ** 2

        seen = each(cast_back, range(len(rig.cameras)))
        total = summed(image * weight for image, weight in seen)
        self.rig, self.parts = rig, each(weighed, seen)
        self.total = summed(self.parts)

    def depth(self, i: int, within: Bounds) -> Image:
        # Without the view itself, which would match its own noise and the solid's mistakes.
        pattern = standardised(self.total - self.parts[i], _DOT_SPACING)
        return matched_depth(self.rig.cameras[i], self.rig.dots[i], self.rig.projectors[i], pattern, within)
