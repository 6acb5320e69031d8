"""Finds the projector: the position from which the light that all views show is one and the same pattern."""

from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np
from jaxtyping import Float
from scipy.optimize import minimize

from anerf.capture.projector import projector_position
from anerf.capture.types import View
from anerf.geometry.images import Image, each, standardised
from anerf.preflight.rig.emitters import emitter_gap

Position = Float[np.ndarray, "3"]

_REACH = 0.3  # Of the object's distance, each way across the camera's axis.
_GRID, _FINALISTS = 15, 30  # Positions tried each way from the middle; and of all those, tried again.
_PAIRS, _FINE_PAIRS = 8e3, 2e5  # Of pixels on one spot of the pattern: noise is 0.01 and 0.002.
_MOST_POINTS = 400_000
_CLEAR, _LEAST = 0.25, 0.1  # Agreements: what no wrong position reaches, and what the right one must.
_NEAR = 0.18  # A guess that reaches it lies on the slope of the right position.
_BETTER = 1.15  # More than noise makes of two equal agreements.
_AT_CAMERA = 0.25  # Of the given baseline.
_HULL_ERROR = 0.35  # Of it too. A hull lacks the hollows, and a longer baseline makes up for their parallax.
_THRIFT = 0.4  # Agreement lost over the whole reach, so that a projector does not slide along its stripes.


def find_projector(
    views: Sequence[View], depths: Sequence[Image], gain: float, are_measured: bool
) -> Position | None:
    """In the camera's frame; None unless the views agree `gain` times better than at the given position.

    `depths` are 0 where unknown. Unless they `are_measured`, they are those of a hull or a first shape.
    """
    if sum(depth.any() for depth in depths) < 2:
        return None
    lit = _LitPoints(views, depths)
    given, is_known = projector_position(views[0].camera, views[0].projector), views[0].projector_is_known
    beside = 0.6 * lit.step * np.array([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]])
    of_given = lit.agreement(given)
    if (
        is_known
        and of_given > _CLEAR
        and all(lit.agreement(given + way) < _BETTER * of_given for way in beside)
    ):
        return None

    reach = max(_REACH * lit.distance, 1.5 * float(np.abs(given[:2]).max()))

    def merit(points: _LitPoints, position: Position, fine: bool) -> float:
        return points.agreement(position, fine) * (1 - _THRIFT * float(np.linalg.norm(position)) / reach)

    def climbed(start: Position, axes: int) -> Position:
        def at(steps: Float[np.ndarray, "axes"]) -> Position:
            return start + lit.step * np.pad(steps, (0, 3 - axes)) * [1, 1, 3]

        simplex = np.vstack([np.zeros(axes), 0.5 * np.eye(axes)])
        options = {"initial_simplex": simplex, "xatol": 0.02, "fatol": 1, "maxfev": 120}
        result = minimize(
            lambda x: -merit(lit, at(x), True), simplex[0], method="Nelder-Mead", options=options
        )
        return at(result.x)

    def searched() -> Position:
        # Points at nearly one depth move nearly together, so a coarse grid cannot step over their peak.
        shallow = _LitPoints(views, depths, least_step=reach / _GRID)
        across = np.linspace(-reach, reach, 2 * min(int(reach / shallow.step) + 1, _GRID) + 1)
        along = given[2] if abs(given[2]) <= np.abs(given[:2]).max() else 0  # No rig has it straight ahead.
        grid = [given * [1, 1, along != 0], *(np.array([x, y, along]) for x, y in product(across, across))]
        best = sorted(grid, key=lambda position: -merit(shallow, position, False))[:_FINALISTS]
        return max(best, key=lambda position: merit(shallow, position, True))

    found = climbed(given if not is_known and of_given > _NEAR else searched(), axes=2)
    if is_known and _depths_could_explain(found, given, are_measured):
        return None
    freed = climbed(found, axes=3)
    # A move along the axis shifts the dots little, and a hull's errors would pass for millimetres of it.
    if lit.agreement(freed, True) > max(gain**0.5, _BETTER) * lit.agreement(found, True):
        found = freed
    return (
        found
        if lit.agreement(found, True) > max(_LEAST, gain * is_known * lit.agreement(given, True))
        else None
    )


def find_gap(views: Sequence[View], depths: Sequence[Image], position: Position) -> float:
    """Between two emitters either side of `position`, along the projector's x; 0 if there is only one."""
    first = projector_position(views[0].camera, views[0].projector)
    table = np.concatenate(
        each(lambda i: _lit_points(views[i], depths[i], first, i % 4 == 1), range(len(views))), 1
    )
    table = table[:, table[2] < 2 * np.median(table[2])]
    points = table[:3].T - views[0].projector.rotation.T @ views[0].camera.rotation @ position
    return emitter_gap(points, table[3], table[4] > 0, views[0].camera.intrinsics.focal)


def _depths_could_explain(found: Position, given: Position, are_measured: bool) -> bool:
    baseline = np.linalg.norm(given)
    # At the camera itself the depths' errors cease to count, so a vase that is centred agrees best there.
    is_at_camera = np.linalg.norm(found) < _AT_CAMERA * baseline
    return bool(is_at_camera or (not are_measured and np.linalg.norm(found - given) < _HULL_ERROR * baseline))


class _LitPoints:
    """The pixels of known depth, in random order, with the pattern's contrast on each."""

    def __init__(self, views: Sequence[View], depths: Sequence[Image], least_step: float = 0) -> None:
        self._turn = (views[0].projector.rotation.T @ views[0].camera.rotation).astype(np.float32)
        self._focal = views[0].camera.intrinsics.focal
        first = projector_position(views[0].camera, views[0].projector)
        parts = each(lambda i: _lit_points(views[i], depths[i], first, i % 2), range(len(views)))
        table: Float[np.ndarray, "5 n"] = np.concatenate(parts, 1)
        nearness = 1 / table[2].clip(min=1e-9)
        usual = float(np.median(nearness[::16]))
        is_near = np.abs(nearness - usual) < min(usual / 2, 3**0.5 / (self._focal * least_step + 1e-30))
        chosen = np.flatnonzero(is_near)
        chosen = np.random.default_rng(0).choice(chosen, min(len(chosen), _MOST_POINTS), replace=False)
        self._table, self.distance = table.take(chosen, axis=1), 1 / usual
        # The projector's move that slides the views' dots a pixel apart.
        self.step = min(1 / (self._focal * float(nearness[chosen].std()) + 1e-30), self.distance / 10)
        spans = np.ptp(self._table[:2, :5000] * nearness[chosen[:5000]], axis=1) * self._focal
        self._bits = np.ceil(np.log2(1.1 * spans + 8)).clip(max=11).astype(int).tolist()
        self._area = len(is_near) * is_near.mean() / len(views)

    def agreement(self, position: Position, fine: bool = False) -> float:
        """The correlation between the even views' pattern and the odd views'."""
        count = int(2 * np.sqrt((_FINE_PAIRS if fine else _PAIRS) * self._area))
        *point, contrast, is_odd = self._table[:, :count]
        x, y, z = (
            part - own for part, own in zip(point, self._turn @ position.astype(np.float32), strict=True)
        )
        scale = self._focal / np.maximum(z, 0.1 * self.distance)
        width, height = (1 << bits for bits in self._bits)
        # The pattern's image wraps around, and so needs no bounds.
        columns, rows = (
            np.floor(x * scale).astype(int) & (width - 1),
            np.floor(y * scale).astype(int) & (height - 1),
        )
        bins = rows * width + columns
        sums = np.bincount(bins, contrast * is_odd, width * height)[bins]
        counts = np.bincount(bins, is_odd, width * height)[bins]
        return float((sums * contrast) @ (1 - is_odd) / (counts @ (1 - is_odd) + 1))


def _lit_points(view: View, depth: Image, first: Position, half: int) -> Float[np.ndarray, "5 n"]:
    """x, y and z in the projector's axes, from where it would be if `first` were 0; contrast; and `half`."""
    left, top, width, height = cv2.boundingRect((depth > 0).view(np.uint8))
    crop, lens = np.s_[top : top + max(height, 1), left : left + max(width, 1)], view.camera.intrinsics
    rows, columns = np.nonzero(depth[crop])
    rays = np.stack(
        [(columns + (left - lens.cx)) / lens.fx, (rows + (top - lens.cy)) / lens.fy, np.ones(len(rows))]
    )
    points = (
        rays * depth[crop][rows, columns] - (projector_position(view.camera, view.projector) - first)[:, None]
    )
    contrast = standardised(view.on[crop] - view.off[crop], 2.5)[rows, columns]
    turned = view.projector.rotation.T @ view.camera.rotation @ points
    return np.vstack([turned, contrast, np.full(len(rows), half)], dtype=np.float32)
