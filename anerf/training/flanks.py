"""Which pixels tell depth: those on the dots' flanks."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Bool, Float

from anerf.capture.types import View
from anerf.matching.images import blurred, each, image_gradient
from anerf.training.pixels import PixelTable

Chosen = Bool[np.ndarray, "height width"]

_STEEPEST = 4  # Of the mean slope: a steeper pixel gets no more rays.
_NEARBY = 13  # Pixels: two dots or more.
_LEVELLING, _DIMMEST = 0.7, 0.2  # How far rays even out between bright and dim dots; down to this share.


def favour_flanks(table: PixelTable, views: Sequence[View], chosen: Sequence[Chosen], share: float) -> float:
    """Sends that share of the rays where the dots are steep. Gives their mean slope, per pixel."""
    flanks, nearby = np.concatenate(
        each(lambda part: _flanks(*part), list(zip(views, chosen, strict=True))), 1
    )
    mean = flanks.mean()
    # Dim dots, as in a hollow, need their rays as much as bright ones do.
    flanks /= (nearby + _DIMMEST * mean + 1e-12) ** _LEVELLING
    steepness = (flanks / (flanks.mean() + 1e-12)).clip(max=_STEEPEST)
    table.favour(1 - share + share * steepness)
    return mean


def around(chosen: Chosen) -> tuple[slice, slice]:
    left, top, width, height = cv2.boundingRect(chosen.view(np.uint8))
    return np.s_[
        max(top - _NEARBY, 0) : top + height + _NEARBY, max(left - _NEARBY, 0) : left + width + _NEARBY
    ]


def _flanks(view: View, chosen: Chosen) -> Float[np.ndarray, "2 n"]:
    """The slope of the projector's light along the baseline, and its mean nearby. Only slopes tell depth."""
    chosen = chosen if view.valid is None else chosen & view.valid
    x, y, _ = (view.projector.position - view.camera.position) @ view.camera.rotation
    crop, angle = around(chosen), math.atan2(y, x)
    dx, dy = image_gradient(blurred(view.on[crop] - view.room_light[crop], 0.7))
    slope = np.abs(math.cos(angle) * dx + math.sin(angle) * dy)
    return np.stack([slope[chosen[crop]], cv2.blur(slope, (_NEARBY, _NEARBY))[chosen[crop]]])
