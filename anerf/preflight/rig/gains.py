"""Finds the views whose on and off images were taken at different gains."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from jaxtyping import Bool, Float

from anerf.capture.exposure import on_off_exposure
from anerf.capture.types import View
from anerf.geometry.images import each
from anerf.preflight.shape.fusion import deviation

# The projector only adds light. So a ratio errs low by a fifth at most, but high by any amount.
_TOO_LOW, _TIMES_ERROR = (0.1, 0.26), 3
_GLANCE = 80  # Pixels each way from the object's middle.


def off_gains(views: Sequence[View]) -> dict[str, float]:
    """The factors that bring off images to their on images' gain, where that clearly is another."""
    views = [view for view in views if view.has_off]
    if not views or not _log_gains([_middle(view) for view in views]).any():
        return {}
    return {view.name: float(np.exp(log)) for view, log in zip(views, _log_gains(views), strict=True) if log}


def _log_gains(views: Sequence[View]) -> Float[np.ndarray, "views"]:
    """0, or else what most views share, unless a view's own clearly differs."""
    ratios, errors = np.array([(found.ratio, found.error) for found in each(on_off_exposure, views)]).T
    logs, is_known = np.log(ratios), np.isfinite(errors)
    if not is_known.any():
        return np.zeros(len(views))
    usual = np.median(logs[is_known])
    # Many views together are surer than one.
    shared = usual if usual < 0 and _is_clear(usual, 2 / 3 * np.median(errors[is_known])) else 0
    if usual > _TOO_LOW[0]:  # A floor of light between the dots looks just like a darker off image.
        logs = logs.clip(max=0)
    # Where it errs high, as in a hollow, it does so by another amount in each view.
    errors = np.hypot(errors, deviation(logs[is_known].clip(min=0)) * (logs > 0))
    return np.where(is_known & _is_clear(logs - shared, errors), logs * _is_clear(logs, errors), shared)


def _is_clear(
    logs: Float[np.ndarray, "*views"], errors: Float[np.ndarray, "*views"]
) -> Bool[np.ndarray, "*views"]:
    return (logs < -np.clip(1.5 * errors, *_TOO_LOW)) | (logs > _TIMES_ERROR * errors)


def _middle(view: View) -> View:
    height, width = view.on.shape
    left, top = 0, 0
    if view.mask is not None:
        left, top, width, height = cv2.boundingRect((view.mask >= 0.5).view(np.uint8))
    row, column = top + height // 2, left + width // 2
    crop = np.s_[max(row - _GLANCE, 0) : row + _GLANCE, max(column - _GLANCE, 0) : column + _GLANCE]
    return replace(view, on=view.on[crop], off=view.off[crop], saturated=view.saturated[crop])
