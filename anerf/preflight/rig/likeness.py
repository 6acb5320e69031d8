"""How well the images agree through a solid. That tells a wrong pose from a wrong mask."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float
from scipy.ndimage import map_coordinates

from anerf.capture.types import View
from anerf.geometry.images import blurred
from anerf.geometry.solid import Solid

_NEIGHBOURS, _LEAST_POINTS = 3, 30
_LEAST_BLUR = 1.5  # Pixels.


class Likeness:
    """How much a view's image looks like its neighbours', where both show the same part of a solid."""

    def __init__(self, solid: Solid, views: Sequence[View]) -> None:
        self._solid, self._views = solid, views
        self._seen = np.array([self._brightness(view) for view in views])
        self.usual = np.array([self._of(*pair) for pair in zip(views, self._seen, strict=True)])

    def of(self, view: View) -> float:
        """The mean correlation with the views that face most nearly its way."""
        return self._of(view, self._brightness(view))

    def _of(self, view: View, own: Float[np.ndarray, "points"]) -> float:
        others = np.array([other.name != view.name for other in self._views])
        ways = np.array([other.camera.rotation[:, 2] for other in self._views])[others]
        found = []
        for theirs in self._seen[others][np.argsort(-ways @ view.camera.rotation[:, 2])[:_NEIGHBOURS]]:
            both = np.isfinite(own + theirs)
            if both.sum() >= _LEAST_POINTS:
                a, b = (values[both] - values[both].mean() for values in (own, theirs))
                found.append(a @ b / np.sqrt((a @ a) * (b @ b) + 1e-30))
        return float(np.mean(found)) if found else 0.0

    def _brightness(self, view: View) -> Float[np.ndarray, "points"]:
        """NaN where the view does not see the point."""
        solid = self._solid
        pixels, depths = view.camera.project(solid.skin)
        image = view.off if view.has_off else view.on
        width = solid.cell * view.camera.intrinsics.focal / np.abs(depths).mean()
        smooth = blurred(image, max(0.5 * width, _LEAST_BLUR))
        depth = cv2.erode(solid.depth(view.camera), np.ones((int(width) + 1,) * 2, np.uint8))  # Not its rim.
        nearest, brightness = (map_coordinates(of, pixels.T[::-1], order=0) for of in (depth, smooth))
        return np.where(
            (nearest > 0) & (depths < nearest + 3 * solid.cell), np.sqrt(brightness.clip(0)), np.nan
        )
