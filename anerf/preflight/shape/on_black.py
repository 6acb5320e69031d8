"""An object on black needs no masks: it is all that is lit."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from jaxtyping import Bool

from anerf.capture.types import View
from anerf.geometry.images import blurred, each
from anerf.preflight.shape.carving import COARSE_CELLS
from anerf.preflight.shape.hull import VisualHull

_NOISES = 6  # Deviations above the black level. No pixel of a capture gets there by chance.
_FAINTEST = 0.5 / 255  # For a background without noise.
_LEAST_BLACK = 0.95  # Of a typical picture's border.
_GAP = 9  # Pixels. In a dark room, so much may be black between dots, or in the projector's shadow.
_LEAST_COVERED = 0.97


def is_on_black(views: Sequence[View], active: bool) -> bool:
    def is_black(view: View) -> bool:
        image = view.on if active else view.off
        level, noise = _black(image)
        is_plain = np.mean(_border(blurred(image, 1)) < level + noise) > _LEAST_BLACK
        # A plain wall that the projector does not reach is not black: the object may be as grey.
        return bool(is_plain and level + noise < 0.25 * np.percentile(image[::2, ::2], 99.8))

    return 2 * sum(map(is_black, views)) > len(views)


def lit_hull(views: Sequence[View], active: bool) -> VisualHull | None:
    """Of the masks, or else of all that is lit. None if a black part or a shadow makes them disagree."""

    def with_outline(view: View) -> View:
        if view.mask is not None or not (lit := _lit(view.on if active else view.off)).any():
            return view
        return replace(view, mask=lit.astype(np.float32))

    outlined = [view for view in each(with_outline, views) if view.mask is not None]
    if len(outlined) < 2:
        return None
    hull = VisualHull.of(outlined)
    solid = hull.cells(hull.bounds(), COARSE_CELLS)
    covered = [np.average(solid.silhouette(view.camera), weights=view.mask) for view in outlined]
    return hull if np.mean(covered) > _LEAST_COVERED else None


def _lit(image: np.ndarray) -> Bool[np.ndarray, "height width"]:
    lit = (image > sum(_black(image))).astype(np.uint8)
    lit &= cv2.boxFilter(lit, -1, (3, 3), normalize=False) > 1  # A hot pixel stands alone.
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_GAP, _GAP))
    # Unpadded, the gap to the frame would be closed too, and a view that the frame cuts bounds no hull.
    return cv2.morphologyEx(np.pad(lit, _GAP, "edge"), cv2.MORPH_CLOSE, disc)[_GAP:-_GAP, _GAP:-_GAP] > 0


def _black(image: np.ndarray) -> tuple[float, float]:
    """The border's level, and how far above it noise can reach."""
    border = _border(image)
    # From the differences of neighbours, which the shading of a lit background hardly adds to.
    noise = 0.9 * np.abs(np.diff(border)).mean()
    return float(np.median(border)), float(max(_NOISES * noise, _FAINTEST))


def _border(image: np.ndarray) -> np.ndarray:
    return np.concatenate([image[0], image[:, -1], image[-1, ::-1], image[::-1, 0]])
