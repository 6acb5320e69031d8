"""Measures the scene from its training views: nothing is set by hand."""

from collections.abc import Sequence

import cv2
import numpy as np

from anerf.capture.types import View
from anerf.errors import require
from anerf.geometry.bounds import Bounds
from anerf.geometry.images import Image, blurred
from anerf.geometry.solid import Solid
from anerf.light.pattern import pattern_window
from anerf.rendering.scene import Scene

_LEAST_SHARE = 0.1  # Of the on image, for either light: keeps relative errors finite in a dark room.
_VIEWS_LOOKED_AT = 8
# From none to full intricacy: the median relief, and its correlation between on and off.
_RELIEF, _SHARED = (0.028, 0.04), (0.1, 0.25)


def survey_scene(views: Sequence[View], solid: Solid, box: Bounds | None = None) -> Scene:
    """`solid` is the first shape. The bounds are its own, unless the user gave a `box`."""
    cameras, projectors = [view.camera for view in views], [view.projector for view in views]
    masked, bounds = [view for view in views if view.mask is not None], box or solid.tight_bounds()
    require(
        any(
            camera.intrinsics.contains(camera.project(bounds.cell_centres((5, 5, 5)))[0]).any()
            for camera in cameras
        ),
        "no camera sees data.box: give it in metres, in the poses' world frame",
    )

    regions = [solid.silhouette(view.camera) if view.mask is None else view.mask for view in views]
    weighted = [(view, region) for view, region in zip(views, regions, strict=True) if region.any()]
    off, on = np.mean(
        [[np.average(image, weights=w) for image in (view.room_light, view.on)] for view, w in weighted], 0
    )
    return Scene(
        bounds,
        [view.name for view in views],
        cameras,
        projectors,
        pattern_window(cameras, projectors, bounds),
        float(max(off, _LEAST_SHARE * on)),
        float(max(on - off, _LEAST_SHARE * on)),
        solid,
        right_cameras=[view.right.camera for view in views if view.right],
        has_off=views[0].has_off,
        unmasked=1 - len(masked) / len(views),
        intricacy=_intricacy(weighted[:: len(weighted) // _VIEWS_LOOKED_AT + 1], off),
    )


def relief(image: Image, level: float) -> Image:
    """Its contrast at the scale of a few pixels. `level` is its mean."""
    shading = np.log(image.clip(0) + 0.1 * level + 1e-9)
    return blurred(shading, 1) - blurred(shading, 2)


def _intricacy(regions: Sequence[tuple[View, Image]], level: float) -> float:
    """By the relief in the room's light. The on images must show it too, or it is only noise."""
    if not regions[0][0].has_off:
        return 0.0
    parts = []
    for view, region in regions:
        inside = cv2.erode((region > 0.5).astype(np.uint8), np.ones((7, 7), np.uint8)) > 0
        parts.append([relief(image, level)[inside] for image in (view.off, view.on)])
    off, on = np.concatenate(parts, 1)
    if not len(off):
        return 0.0
    shared = off @ on / np.sqrt((off @ off) * (on @ on) + 1e-30)
    return float(np.interp(np.median(np.abs(off)), _RELIEF, (0, 1)) * np.interp(shared, _SHARED, (0, 1)))
