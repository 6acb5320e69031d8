"""A robust Gauss-Newton adjustment, under priors whose widths it measures as it goes.

Each kind of unknown has a spread, with heavy tails. A spread that the evidence does not call for shrinks to
nothing. So what was given rightly stays as it is, and holds what no evidence can tell, such as the world's
frame; and the one thing that was given wrongly lets go.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int
from scipy.linalg import cho_factor, cho_solve, lapack

from anerf.adjustment.estimate import Estimate, Unknowns

CAUCHY = 2.4  # Standard deviations at which a miss has half its weight.
_TAILS = 4.0  # Student's degrees of freedom.
_MOST_STEPS, _ROUNDS = 30, 3  # Of measuring the misses; and then of measuring the spreads.
_NARROWING = (
    3.0  # Of a known spread, a round. It waits for those that are measured, or they would take its part.
)
_LEAST_ROUNDS = 12  # Enough for that.
_SETTLED = 0.3  # Standard deviations, root mean square.

Vector = Float[np.ndarray, "columns"]
# For some rows of one kind of unknown, the derivatives by each of those rows' values.
Derivatives = tuple[Int[np.ndarray, "#blocks few"], Float[np.ndarray, "blocks misses few*size"]]


@dataclass(frozen=True, eq=False)
class Misses:
    """Of one kind, in blocks that each depend on a few of the unknowns."""

    values: Float[np.ndarray, "blocks misses"]  # NaN where there is none.
    views: Int[np.ndarray, "blocks few"]
    by: dict[str, Derivatives]
    least_noise: float
    redundancy: float = 1.0  # How many of them share their errors, and so count as one.


Evidence = Callable[[Estimate], list[Misses]]


@dataclass(frozen=True, eq=False)
class Fit:
    """What is left of one kind of miss."""

    noise: float
    counts: Int[np.ndarray, "views"]
    misses: Float[np.ndarray, "views"]  # Each view's median.


@dataclass(frozen=True, eq=False)
class Adjustment:
    estimate: Estimate
    fits: list[Fit]  # In the order of the evidence.
    covariances: dict[str, Float[np.ndarray, "values values"]]  # Within each kind of unknown.


def adjust(estimate: Estimate, evidence: Sequence[Evidence], most_steps: int = _MOST_STEPS) -> Adjustment:
    priors = {name: _Prior(kind) for name, kind in estimate.unknowns.items()}
    ends = np.cumsum([kind.values.size for kind in estimate.unknowns.values()])
    columns = dict(zip(priors, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
    values = np.concatenate([kind.values.ravel() for kind in estimate.unknowns.values()])
    free = np.flatnonzero(np.concatenate([prior.per_value() for prior in priors.values()]))
    rounds, fitted, leniencies, inverse = 0, 0.0, dict[int, float](), np.zeros((len(values), len(free)))
    for _ in range(most_steps):
        kinds = [misses for measure in evidence for misses in measure(estimate)]
        count = sum(np.isfinite(kind.values).sum() for kind in kinds)
        normal, gradient, fits = np.zeros((len(values), len(values))), np.zeros(len(values)), []
        for index, kind in enumerate(kinds):
            fit, worst = _fit(kind, len(estimate.given), fitted / max(count, 1))
            # Until the worst view has had time to come in, its misses must not count as outliers.
            leniencies[index] = min(leniencies.get(index, np.inf) / 2, worst / 3)
            _add(normal, gradient, kind, max(fit.noise, leniencies[index]), columns, estimate)
            fits.append(fit)
        if not len(free):
            break
        is_lenient = any(leniencies[index] > fit.noise for index, fit in enumerate(fits))

        normal, measured = normal[np.ix_(free, free)], np.zeros(len(values))
        for _ in range(1 if is_lenient else _ROUNDS):
            variances = np.concatenate([prior.per_value() for prior in priors.values()])[free]
            factor = cho_factor(normal + np.diag(1 / variances), check_finite=False)
            step = cho_solve(factor, -gradient[free] - values[free] / variances, check_finite=False)
            inverse[free] = np.triu(lapack.dtrtri(factor[0])[0])
            doubts = np.einsum("ij,ij->i", inverse, inverse)[free]
            measured[free] = (1 - doubts / variances).clip(min=0)  # How far the evidence decides each.
            stepped = values.copy()
            stepped[free] += step
            for name, prior in priors.items() if not is_lenient else ():
                prior.learn(
                    stepped[columns[name]], measured[columns[name]], priors.get(prior.kind.like or "")
                )
        rounds += _ROUNDS * (not is_lenient)
        values, fitted = stepped, float(measured.sum())
        unknowns = {
            name: replace(kind, values=values[columns[name]].reshape(kind.values.shape))
            for name, kind in estimate.unknowns.items()
        }
        estimate = replace(estimate, unknowns=unknowns)
        if not is_lenient and rounds >= _LEAST_ROUNDS and _is_settled(step, doubts, free, columns):
            break
    return Adjustment(estimate, fits, {name: inverse[own] @ inverse[own].T for name, own in columns.items()})


class _Prior:
    def __init__(self, kind: Unknowns) -> None:
        self.kind, self._widest = kind, np.broadcast_to(np.square(kind.widest), len(kind.values))
        self.spread = np.minimum(np.square(kind.first), self._widest.max(initial=0))
        self._variances = np.minimum(np.maximum(self.spread, np.square(kind.values).sum(1)), self._widest)

    def per_value(self) -> Vector:
        return self._variances.repeat(self.kind.values.shape[1])

    def learn(self, values: Vector, measured: Vector, like: "_Prior | None") -> None:
        """MacKay's rule for the spread, with a variance of its own for a row that lies far out."""
        kind, is_free = self.kind, self._widest > 0
        squares, counts = (each.reshape(kind.values.shape).sum(1) for each in (values**2, measured))
        if like is not None:
            self.spread, squares, counts = like.spread, 0 * squares, 0 * counts
        elif kind.usual is not None:
            self.spread = np.maximum(np.square(kind.usual), self.spread / _NARROWING)
        elif is_free.any():
            spread = (squares[is_free] * self.spread / self._variances[is_free]).sum() / (counts.sum() + 1e-9)
            self.spread = np.clip(spread, kind.least**2, self._widest.max())
        self._variances = np.minimum((_TAILS * self.spread + squares) / (_TAILS + counts), self._widest)


def _fit(kind: Misses, views: int, fitted: float) -> tuple[Fit, float]:
    """And the upper quartile of the worst view. `fitted` is the share of the misses that unknowns absorb."""
    sizes, counts = np.sort(np.abs(kind.values)), np.isfinite(kind.values).sum(1)
    if not counts.any():
        return Fit(kind.least_noise, np.zeros(views, int), np.zeros(views)), 0.0
    noise = 1.48 * float(np.median(sizes[np.isfinite(sizes)])) / np.sqrt(max(1 - fitted, 0.05))
    blocks = np.flatnonzero(counts)
    owners, medians = (
        kind.views[blocks].ravel(),
        sizes[blocks, counts[blocks] // 2].repeat(kind.views.shape[1]),
    )
    owned = np.bincount(owners, minlength=views)
    ordered, starts = np.append(medians[np.lexsort((medians, owners))], 0), np.cumsum(owned) - owned
    middle, upper = (ordered[starts + owned * quarters // 4] * (owned > 0) for quarters in (2, 3))
    taken = np.bincount(owners, counts[blocks].repeat(kind.views.shape[1]), views).astype(int)
    return Fit(max(noise, kind.least_noise), taken, middle), float(upper.max())


def _add(
    normal: Float[np.ndarray, "columns columns"],
    gradient: Vector,
    kind: Misses,
    noise: float,
    columns: dict[str, Int[np.ndarray, "own"]],
    estimate: Estimate,
) -> None:
    if not kind.values.size:
        return
    is_known, blocks = np.isfinite(kind.values), len(kind.values)
    misses = np.where(is_known, kind.values, 0).astype(float)
    roots = is_known / np.sqrt(kind.redundancy * (noise**2 + (misses / CAUCHY) ** 2))
    parts = (columns[name].reshape(estimate[name].shape)[rows] for name, (rows, _) in kind.by.items())
    at = np.hstack([np.broadcast_to(part, (blocks, *part.shape[1:])).reshape(blocks, -1) for part in parts])
    jacobian = np.concatenate([derivatives for _, derivatives in kind.by.values()], -1, dtype=float)
    jacobian[~is_known] = 0
    jacobian *= roots[..., None]
    places = (at[:, :, None] * len(normal) + at[:, None]).ravel()
    np.add.at(normal.ravel(), places, (jacobian.mT @ jacobian).ravel())
    np.add.at(gradient, at.ravel(), ((roots * misses)[:, None] @ jacobian).ravel())


def _is_settled(
    step: Vector, doubts: Vector, free: Int[np.ndarray, "free"], columns: dict[str, Int[np.ndarray, "own"]]
) -> bool:
    """Each kind for itself, as a few shared unknowns would not show among many poses."""
    squares = step**2 / doubts
    owned = (squares[np.isin(free, own)] for own in columns.values())
    return all(own.mean() < _SETTLED**2 for own in owned if len(own))
