"""The outline and edge losses."""

import math
from typing import Any, NamedTuple

import numpy as np

from anerf.kernels.launch import device_function, record_kernel
from anerf.kernels.source import single
from anerf.kernels.spline import HALF, ZERO
from anerf.kernels.triples import ONE
from anerf.models.surface import outline
from anerf.training.fused.columns import (
    COVERAGE,
    D_INFLATION,
    EDGES_LOSS,
    GAP,
    GAP_BY_POSE,
    MISFIT_CHANGE,
    MISFIT_RAYS,
    OUTLINE_DISTANCE,
    OUTLINE_LOSS,
    VIEW,
)

_SLACK, _STEEPNESS, _SHARPNESS = map(single, (outline.SLACK, outline.STEEPNESS, outline.SHARPNESS))


class Silhouette(NamedTuple):
    pixels: np.ndarray
    found: np.ndarray
    hits: np.ndarray
    d_hits: np.ndarray
    terms: np.ndarray
    misfit: np.ndarray
    doubt: np.ndarray
    first_rim: int  # The aimed rays come first, then those of the masks' rims, and last those of the edges.
    first_edge: int
    pixel_size: Any
    edge_reach: Any
    hole_weight: Any  # Each weight is that of one ray.
    rim_weight: Any
    edge_weight: Any


@record_kernel
def compare_silhouettes(n: int, s: Silhouette) -> None:
    view, gap = int(s.pixels[n, VIEW]), s.hits[n, GAP] / s.pixel_size
    slack = _SLACK * s.doubt[view]
    if n >= s.first_edge:
        weight, levelling = s.edge_weight * s.doubt[view], ONE + gap * gap / (s.edge_reach * s.edge_reach)
        s.terms[n, EDGES_LOSS] = weight * gap * gap / levelling
        s.d_hits[n, GAP_BY_POSE] = weight * gap / (HALF * levelling * levelling * s.pixel_size)
        s.terms[n, D_INFLATION] = -s.d_hits[n, GAP_BY_POSE]
    elif n >= s.first_rim:
        too_thin, d_thin = _softplus(_SHARPNESS * (gap - slack))
        too_fat, d_fat = _softplus(-_SHARPNESS * (gap + slack))
        coverage = min(max(HALF + _STEEPNESS * (s.pixels[n, COVERAGE] - HALF), ZERO), ONE)
        inside, outside = s.rim_weight / _STEEPNESS * coverage, s.rim_weight / _STEEPNESS * (ONE - coverage)
        s.terms[n, OUTLINE_LOSS] = inside * too_thin + outside * too_fat
        s.d_hits[n, GAP] = (inside * d_thin - outside * d_fat) * _SHARPNESS / s.pixel_size
        s.d_hits[n, GAP_BY_POSE] = s.d_hits[n, GAP]
        s.terms[n, MISFIT_RAYS] = ONE
        if ZERO <= s.pixels[n, OUTLINE_DISTANCE] < ONE:
            s.terms[n, MISFIT_CHANGE] = min(abs(gap - s.pixels[n, OUTLINE_DISTANCE]), ONE) - s.misfit[view]
    elif not s.found[n] and s.pixels[n, COVERAGE] > ZERO and gap > slack:
        s.terms[n, OUTLINE_LOSS] = s.hole_weight * (gap - slack)
        s.d_hits[n, GAP] = s.hole_weight / s.pixel_size


@device_function
def _softplus(x: Any) -> tuple[Any, Any]:
    """Its value and its slope, without overflow."""
    small = np.float32(math.exp(-abs(x)))
    return max(x, ZERO) + np.float32(math.log1p(small)), (ONE if x > ZERO else small) / (ONE + small)
