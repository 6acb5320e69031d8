"""Rough depth maps of a solid, and how well the images agree through them."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float
from scipy.ndimage import binary_erosion, map_coordinates

from anerf.capture.types import View
from anerf.geometry.camera import Camera
from anerf.geometry.images import Image, blurred, each
from anerf.geometry.solid import Solid
from anerf.preflight.shape.background import table_depths

_BIN = 1.5  # Cells across a bin of the z-buffer: in any less, far cells would show through the near ones.
_NEIGHBOURS, _LEAST_POINTS = 3, 30
_LEAST_BLUR = 1.5  # Pixels.


class Shell:
    """The surface cells of a solid."""

    def __init__(self, solid: Solid) -> None:
        self.points, self.cell = solid.centres(solid.filled & ~binary_erosion(solid.filled)), solid.cell
        self.centre = solid.bounds.centre

    def pixels_per_cell(self, camera: Camera) -> float:
        return float(camera.intrinsics.focal * self.cell / np.linalg.norm(self.centre - camera.position))

    def depth(self, camera: Camera) -> Image:
        """0 beside the solid, and along its outline."""
        lens, size = camera.intrinsics, max(1, _BIN * self.pixels_per_cell(camera))
        width, height = int(np.ceil(lens.width / size)), int(np.ceil(lens.height / size))
        pixels, depths = camera.project(self.points)
        framed = lens.contains(pixels)
        columns, rows = ((pixels[framed] + 0.5) * [width / lens.width, height / lens.height]).astype(int).T
        nearest = np.full(height * width, np.inf, np.float32)
        np.minimum.at(nearest, rows * width + columns, depths[framed].astype(np.float32))
        nearest[np.isinf(nearest)] = np.nan
        return np.nan_to_num(
            cv2.resize(nearest.reshape(height, width), (lens.width, lens.height)), copy=False
        )


def rough_depths(solid: Solid, cameras: Sequence[Camera]) -> list[Image]:
    """With its table, whose texture places it even where a wrong projector has spoiled the solid."""
    depths, table = each(Shell(solid).depth, cameras), solid.table
    if table is None:
        return depths
    return [
        np.where(own > 0, own, table_depths(camera, table))
        for own, camera in zip(depths, cameras, strict=True)
    ]


class Likeness:
    """How much a view's image looks like its neighbours', where both show the same part of the shell."""

    def __init__(self, shell: Shell, views: Sequence[View]) -> None:
        self._shell, self._views = shell, views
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
        shell = self._shell
        pixels, depths = view.camera.project(shell.points)
        image = view.off if view.has_off else view.on
        smooth = blurred(image, max(0.5 * shell.pixels_per_cell(view.camera), _LEAST_BLUR))
        nearest, brightness = (
            map_coordinates(of, pixels.T[::-1], order=0) for of in (shell.depth(view.camera), smooth)
        )
        return np.where(
            (nearest > 0) & (depths < nearest + 3 * shell.cell), np.sqrt(brightness.clip(0)), np.nan
        )
