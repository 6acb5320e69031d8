"""Tells whether the projector is two emitters side by side, as a stock D415's is, and how far apart they are.

Each has a pattern of its own, and the two slide against each other with depth. So two layers, fitted to some
views, predict the others better than one layer does, and best at the true gap.
"""

import numpy as np
from jaxtyping import Float
from scipy.sparse import csr_array
from scipy.sparse.linalg import lsqr

_GAPS = np.array(
    [0, 0.6, 1.2, 1.8, 2.4, 3.2, 4.2, 5.5, 7]
)  # Pixels by which they slide, over the usual depths.
_MOST_POINTS = 150_000
_DAMPING, _ITERATIONS = 1.0, 8
_BETTER = 1.04  # One emitter gains about 1.01, and two 1.1.


def emitter_gap(
    points: Float[np.ndarray, "n 3"],
    contrast: Float[np.ndarray, "n"],
    is_held_out: Float[np.ndarray, "n"],
    focal: float,
) -> float:
    """Metres along x, or 0 if there is one. The lit `points` are in the projector's frame."""
    x, y, nearness = points[:, 0], points[:, 1], focal / points[:, 2]
    rows = np.rint(y * nearness).astype(int)
    # Rows are independent, and each needs all its views.
    rows, in_row = np.divmod(rows - rows.min(), len(rows) // _MOST_POINTS + 1)
    x, nearness, contrast, is_held_out, rows = (
        each[in_row == 0] for each in (x, nearness, contrast, is_held_out, rows)
    )
    gaps = _GAPS / float(nearness.std())

    def explained(gap: float) -> float:
        columns = (x[:, None] + [-gap / 2, gap / 2]) * nearness[:, None]
        cells, shares = np.divmod(columns - columns.min(), 1)
        width = int(cells.max()) + 2
        cells = cells.astype(int) + width * (2 * rows[:, None] + [0, 1])
        weights, places = np.hstack([1 - shares, shares]), np.hstack([cells, cells + 1])
        layers = csr_array((weights.ravel(), places.ravel(), 4 * np.arange(len(x) + 1)))
        patterns = lsqr(layers[~is_held_out], contrast[~is_held_out], _DAMPING, iter_lim=_ITERATIONS)[0]
        predicted, seen = layers[is_held_out] @ patterns, contrast[is_held_out]
        return float((predicted @ seen) ** 2 / (predicted @ predicted + 1e-9))

    scores = np.array([explained(gap) for gap in gaps])
    best = int(scores.argmax())
    if scores[best] <= _BETTER * scores[0] or best == len(gaps) - 1:
        return 0.0
    curve = np.polyfit(gaps[best - 1 : best + 2], scores[best - 1 : best + 2], 2)
    return float(-curve[1] / curve[0] / 2)
