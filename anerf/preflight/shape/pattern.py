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
    homography,
    nearness,
    ramp,
    standardised,
    summed,
    window,
)
from anerf.geometry.solid import Plane, Solid, heights
from anerf.preflight.shape.stereo import matched_depth

_DOT_BLUR, _DOT_SPACING = 0.6, 2.0  # Pixels. Detail between these two blurs is mostly dots.
_TEXTURE_BLUR = 2.5  # Enough to wipe the dots out.
_ON_SOLID = 0.1  # A view's say in the pattern, against 1 on the table, whose depth is exact.


class OneImager:
    """The views' dots and textures, and cameras in the projector's place that frame what the views do."""

    def __init__(self, views: Sequence[View], target: Bounds, has_dots: bool) -> None:
        self.cameras = [view.camera for view in views]
        self.dots = each(
            lambda view: standardised(blurred((view.on - view.off) * has_dots, _DOT_BLUR), _DOT_SPACING),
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
        skin, cell = np.empty((0, 3)), 0.0
        if solid is not None and solid.distances is not None:
            skin, cell = solid.centres(np.abs(solid.distances) < 0.75), solid.cell
            skin = skin[heights(table, skin) > 0]

        def cast_back(i: int) -> tuple[Image, Image]:
            camera, projector = rig.cameras[i], rig.projectors[i]
            on_solid, covered = _nearness_of(skin, cell, projector)
            near = np.where(covered > 0, on_solid, ramp(nearness(projector, table), projector))
            epipole = camera.intrinsics.matrix @ camera.rotation.T @ (projector.position - camera.position)
            x, y, z = (
                ramp(row, projector) + near * np.float32(shift)
                for row, shift in zip(homography(projector, camera), epipole, strict=True)
            )
            u, v = x / z, y / z
            on_table = cv2.remap(shows_table[i].astype(np.float32), u, v, cv2.INTER_NEAREST)
            weight = np.where(covered > 0, np.float32(_ON_SOLID) * (covered > 0.99), on_table)
            return cv2.remap(rig.dots[i], u, v, cv2.INTER_LINEAR), weight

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


def _nearness_of(skin: np.ndarray, cell: float, camera: Camera) -> tuple[Image, Image]:
    """One over the z-depth of the front of a cloud of cells, and how far it covers each pixel."""
    size = camera.intrinsics.width, camera.intrinsics.height
    distance = np.linalg.norm(skin - camera.position, axis=1).min(initial=np.inf)
    factor = int(1.8 * cell * camera.intrinsics.focal / distance) + 1
    small = camera.downscaled(factor)
    pixels, depths = small.project(skin)
    framed, shape = small.intrinsics.contains(pixels), (small.intrinsics.height, small.intrinsics.width)
    bins, depths = np.ravel_multi_index(np.rint(pixels[framed]).astype(int).T[::-1], shape), depths[framed]
    nearest = np.full(np.prod(shape), np.inf)
    np.minimum.at(nearest, bins, depths)
    front = depths < nearest[bins] + 5 * cell
    count, total = (
        np.bincount(bins[front], weights, len(nearest)).reshape(shape) for weights in (None, depths[front])
    )
    stretch = homography(small, camera)[:2]
    near, covered = (
        cv2.warpAffine(image.astype(np.float32), stretch, size)
        for image in (count / (total + 1e-30), count > 0)
    )
    return near / np.maximum(covered, 1e-6), covered
