"""Which pixels show the table, with one imager: those that agree with the other views through its plane."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Bool

from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera, Intrinsics, look_at
from anerf.geometry.images import Image, blurred, each, summed, through_plane
from anerf.geometry.planes import Plane, heights, level_axes
from anerf.preflight.shape.pattern import OneImager

_SHRINK = 4  # Pixels each way to one verdict.
_WINDOW = 2.0  # Of those: a few dots.
_MAP_SIDE, _MAP_REACH = 400, 3.5  # Of the table's picture: pixels, and the target's radii from its middle.
_ROUNDS = 3


def shows_table(rig: OneImager, table: Plane, target: Bounds) -> list[Bool[np.ndarray, "height width"]]:
    foot, up = target.centre - heights(table, target.centre) * table[:3], table[:3]
    lens = Intrinsics.from_fov(np.pi / 2, _MAP_SIDE, _MAP_SIDE)
    overhead = Camera(lens, look_at(foot + _MAP_REACH * target.scale * up, foot, tuple(level_axes(up)[0])))
    cues = [
        _Cue(rig.dots, rig.cameras, rig.projectors, table),
        _Cue(rig.textures, rig.cameras, [overhead] * len(rig.cameras), table),
    ]
    evidence: list[Image] = [np.ones(np.array(image.shape) // _SHRINK, np.float32) for image in rig.dots]
    for _ in range(_ROUNDS):
        trusted = [(image > 0).astype(np.float32) for image in evidence]
        evidence = [summed(parts) for parts in zip(*(cue.evidence(trusted) for cue in cues), strict=True)]
    return [cv2.resize(small, image.shape[::-1]) > 0 for small, image in zip(evidence, rig.dots, strict=True)]


class _Cue:
    """Images that would be alike on the table, were each seen from its `common` camera."""

    def __init__(
        self, images: Sequence[Image], cameras: Sequence[Camera], common: Sequence[Camera], table: Plane
    ) -> None:
        self.images, self.cameras, self.common, self.table = images, cameras, common, table
        self.aligned = each(
            lambda i: through_plane(images[i], cameras[i], common[i], table), range(len(images))
        )
        # A face of the object shifts the dots alike in views from one height. So high judge low, and back.
        self.halves = np.array_split(np.argsort([heights(table, camera.position) for camera in cameras]), 2)

    def evidence(self, trusted: Sequence[Image]) -> list[Image]:
        """For the table, given where it is thought to show. A cue counts as far as it is usually right."""

        def mean(half: np.ndarray) -> Image:
            weights = [
                through_plane(trusted[i], self.cameras[i].downscaled(_SHRINK), self.common[i], self.table)
                for i in half
            ]
            return summed(weight * self.aligned[i] for i, weight in zip(half, weights, strict=True)) / (
                summed(weights) + 1
            )

        def likeness(i: int) -> Image:
            expected = through_plane(
                high if i in self.halves[0] else low, self.common[i], self.cameras[i], self.table
            )
            products = cv2.resize(
                expected * self.images[i], trusted[i].shape[::-1], interpolation=cv2.INTER_AREA
            )
            return blurred(products, _WINDOW)

        low, high = each(mean, self.halves)
        found = each(likeness, range(len(trusted)))
        usual = max(float(np.median([np.percentile(image, 70) for image in found])), 0)
        return [usual * (image - usual / 2) for image in found]
