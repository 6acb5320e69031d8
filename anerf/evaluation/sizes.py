"""How large a surface is, and the checks on its units."""

import logging
from collections.abc import Mapping

import numpy as np

from anerf.errors import AnerfError, require
from anerf.evaluation.regions import thinned
from anerf.formats.parts import METRES_PER_UNIT
from anerf.geometry.surface import Surface

logger = logging.getLogger(__name__)


def robust_size(surface: Surface) -> float:
    """The diagonal of the bounding box, leaving out the farthest 2% at each end, which may be strays."""
    points = thinned(Surface(surface.points), 20_000).points
    least, greatest = np.percentile(points, [2, 98], axis=0, method="nearest")
    return float(np.linalg.norm(greatest - least))


def check_same_units(
    prediction: Surface, truth: Surface, units: Mapping[str, str] | None = None, most_ratio: float = 300
) -> None:
    """`units` are those that each was read in, if they are open to doubt. The likelier mistake is first."""
    sizes = {"pred": robust_size(prediction), "truth": robust_size(truth)}
    smaller, larger = sorted(sizes, key=sizes.__getitem__)
    ratio = sizes[larger] / sizes[smaller] if sizes[smaller] > 0 else 1
    if ratio < min(20, most_ratio / 3):
        return
    excess = {larger: ratio, smaller: 1 / ratio}
    misfits = {
        f"{role}_units={other}": abs(np.log(excess[role] * metres / METRES_PER_UNIT[unit]))
        for role, unit in (units or {larger: "m"}).items()
        for other, metres in METRES_PER_UNIT.items()
    }
    message = (
        f"the prediction spans {sizes['pred']:.3g} m and the truth {sizes['truth']:.3g} m, {ratio:.0f} times "
        f"apart: pass {min(misfits, key=lambda key: round(misfits[key], 6))} if that is its unit"
    )
    require(ratio < most_ratio, f"{message}, or protocol.check_units=false if the sizes are right")
    logger.warning("%s", message)


def check_is_in_metres(truth: Surface, is_stl: bool) -> None:
    """Where nothing tells the units. Few STL files are in metres, and a part is a few inches long."""
    size = robust_size(truth)
    message = (
        f"nothing says in what units they are, and in metres the truth spans {size:.3g} m: pass "
        f"pred_units= and truth_units=, each one of {', '.join(METRES_PER_UNIT)}"
    )
    if size > (0.5 if is_stl else 10):
        raise AnerfError(message)
    if size > 1:
        logger.warning("%s", message)
