"""Which empty space to believe. Nothing constrains a model where no camera saw, so it may be hollow there."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Int
from scipy.ndimage import binary_dilation, distance_transform_edt

from anerf.geometry.voxels import Volume

_WIDEST_BALL = 10  # Cells in radius.
_SLACK = 1.5  # Cells by which a ball reaches into the solid, so that it leaves the surface as it is.


def believed_space(
    empty: Bool[np.ndarray, "x y z"], is_seen: Callable[[Int[np.ndarray, "n 3"]], Bool[np.ndarray, "n"]]
) -> Volume:
    """Positive in every largest empty ball whose centre, or else whose nearest wall, a camera saw.

    Such balls fill a bore whose walls were seen, and none gets far into a tunnel or a cavity that was not.
    """
    skin = empty & binary_dilation(~empty)
    clearance, nearest = distance_transform_edt(~skin, return_indices=True)
    vouched = np.zeros_like(empty)
    vouched[skin] = is_seen(np.argwhere(skin))
    vouched = empty & vouched[tuple(nearest)]
    doubted = empty & ~vouched & ~skin
    vouched[doubted] = is_seen(np.argwhere(doubted))
    # The most of radius² − distance² over all the balls, which can be found one axis at a time.
    radii = clearance.clip(max=_WIDEST_BALL).astype(np.float32) + _SLACK
    power = np.where(vouched, radii**2, -np.float32(_WIDEST_BALL**2))
    for _ in range(3):
        before = np.ascontiguousarray(np.moveaxis(power, 0, -1))
        power = before.copy()
        for step in range(1, int(_WIDEST_BALL + _SLACK) + 3):
            np.maximum(power[step:], before[:-step] - step**2, out=power[step:])
            np.maximum(power[:-step], before[step:] - step**2, out=power[:-step])
    return power
