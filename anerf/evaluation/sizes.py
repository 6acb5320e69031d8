"""How large a surface is, and the check that two surfaces are in the same units."""

import logging

import numpy as np

from anerf.errors import require
from anerf.evaluation.regions import thinned
from anerf.geometry.surface import Surface

logger = logging.getLogger(__name__)

REFUSED_RATIO = 300
DOUBTED_RATIO = 20


def robust_size(surface: Surface) -> float:
    """The diagonal of the bounding box, leaving out the farthest 2% at each end, which may be strays."""
    points = thinned(Surface(surface.points), 20_000).points
    least, greatest = np.percentile(points, [2, 98], axis=0, method="nearest")
    return float(np.linalg.norm(greatest - least))


def check_same_units(prediction: Surface, truth: Surface) -> None:
    sizes = {"pred": robust_size(prediction), "truth": robust_size(truth)}
    smaller, larger = sorted(sizes, key=lambda key: sizes[key])
    ratio = sizes[larger] / sizes[smaller] if sizes[smaller] > 0 else 1
    fact = f"the prediction spans {sizes['pred']:.3g} m and the truth {sizes['truth']:.3g} m"
    require(
        ratio < REFUSED_RATIO,
        f"{fact}, {ratio:.0f} times apart: if the larger is in millimetres, pass {larger}_units=mm "
        "(or protocol.check_units=false, if the sizes are right)",
    )
    if ratio > DOUBTED_RATIO:
        logger.warning("%s: check pred_units and truth_units", fact)
