"""Measures the scene from its training views: nothing is set by hand."""

from collections.abc import Sequence

import numpy as np

from anerf.capture.hull import VisualHull
from anerf.capture.types import View
from anerf.errors import require
from anerf.geometry.bounds import bounds_from_cameras
from anerf.light.pattern import pattern_window
from anerf.rendering.scene import Scene

_DARKEST_LEVEL = 1 / 255  # Keeps relative errors finite in a dark room.


def survey_scene(views: Sequence[View]) -> Scene:
    cameras, projectors = [view.camera for view in views], [view.projector for view in views]
    masked = [view for view in views if view.mask is not None]
    bounds = VisualHull(masked).bounds() if len(masked) >= 2 else bounds_from_cameras(cameras)
    ambient = np.mean([np.average(view.off, weights=view.mask) for view in masked or views])
    active = np.mean([np.average(view.on - view.off, weights=view.mask) for view in masked or views])
    require(active > -_DARKEST_LEVEL, "the on images are darker than the off images: swap their names")
    return Scene(
        bounds,
        [view.name for view in views],
        cameras,
        projectors,
        pattern_window(cameras, projectors, bounds),
        max(float(ambient), _DARKEST_LEVEL),
        max(float(active), _DARKEST_LEVEL),
    )
