"""Measures the scene from its training views: nothing is set by hand."""

from collections.abc import Sequence

import numpy as np

from anerf.capture.types import View
from anerf.errors import require
from anerf.geometry.bounds import Bounds
from anerf.geometry.solid import Solid
from anerf.light.pattern import pattern_window
from anerf.rendering.scene import Scene

_LEAST_SHARE = 0.1  # Of the on image, for either light: keeps relative errors finite in a dark room.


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
    require(on > 0, "the images are black where the object is: capture it with a longer exposure")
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
    )
