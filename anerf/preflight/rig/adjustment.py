"""A robust Gauss-Newton adjustment of the cameras, under priors whose widths it estimates as it goes.

Each kind of error (of turn, of place, of a mask's size, and so on) has a spread over the views, with heavy
tails. A spread that the measurements do not call for shrinks to nothing. So sound poses stay where they are,
and they hold the world's frame and scale, which no measurement between two views can tell.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.linalg import cho_factor, cho_solve, lapack
from scipy.sparse import csr_array
from scipy.spatial.transform import Rotation

from anerf.geometry.camera import Camera

# A view's unknowns, in pixels at the object: turn and shift; then its mask's growth, offset and ovality.
_SIZES = np.array([3, 3, 1, 2, 2])
_GROWTH, _OFFSET = 2, 3
_STARTS = np.cumsum(_SIZES) - _SIZES
_WIDEST = np.array([30.0, 30.0, 3.0, 3.0, 1.0])  # Where each spread starts, and the most that it may be.
_NARROWEST = 3e-3
PER_VIEW, OF_POSE = int(_SIZES.sum()), 6
_SHARED_SPREAD = 0.05  # Of the focal length, and of the scale.
_TAILS = 4.0  # Student's degrees of freedom.
_CAUCHY = 2.4  # Standard deviations at which a miss has half its weight.
_LEAST_NOISE = 0.02  # Pixels.
_MOST_STEPS, _SETTLED = 40, 0.02


@dataclass(frozen=True, eq=False)
class Misses:
    """By how much pairs of views disagree, and how that would change."""

    pairs: Int[np.ndarray, "n 2"]
    pixels: Float[np.ndarray, "n"]
    by_turn: Float[np.ndarray, "n 2 3"]  # Of each camera about its own centre, in the world's axes.
    by_shift: Float[np.ndarray, "n 2 3"]
    by_mask: Float[np.ndarray, "n 2 5"]
    by_shared: Float[np.ndarray, "n 2"]  # By the logarithms of the focal length, and of measured depths.


# Of the cameras, and the factor on measured depths.
Measure = Callable[[Sequence[Camera], float], Misses]


@dataclass(frozen=True, eq=False)
class Adjustment:
    cameras: list[Camera]
    shared: Float[np.ndarray, "2"]  # Logarithms of the factors on the focal length, and on measured depths.
    shared_doubt: Float[np.ndarray, "2"]  # Their standard deviations.
    counts: Int[np.ndarray, "views"]  # Of each view's measurements.
    misses: Float[np.ndarray, "views"]  # The median that is left in each view, in pixels.
    noise: Float[
        np.ndarray, "views"
    ]  # Of one measurement, in pixels, with all that was put down to the mask.


def adjust(
    given: Sequence[Camera],
    measure: Measure,
    distance: float,
    is_free: Bool[np.ndarray, "views"],
    frees_shared: Sequence[bool],
) -> Adjustment:
    """`distance` is from the cameras to the object."""
    count, focal = len(given), float(np.median([camera.intrinsics.focal for camera in given]))
    units = np.repeat([1 / focal, distance / focal, 1, 1, 1], _SIZES)
    unknowns = np.zeros(count * PER_VIEW + 2)
    own, shared = unknowns[:-2].reshape(count, PER_VIEW), unknowns[-2:]
    widest = np.tile(_WIDEST**2, (count, 1))
    widest[~is_free, :2] = _NARROWEST**2
    variances, spreads = widest, _WIDEST**2
    shared_variances = np.where(frees_shared, _SHARED_SPREAD**2, 1e-20)
    cameras, fitted, leniency = list(given), 0.0, np.inf
    posteriors = np.zeros_like(unknowns)  # Variances, as the priors are.
    left, noise = np.zeros(count), 0.0
    for _ in range(_MOST_STEPS):
        found = measure(cameras, float(np.exp(shared[1])))
        if not len(found.pixels):
            break
        pixels = found.pixels + np.einsum("nvk,nvk->n", found.by_mask, own[found.pairs, OF_POSE:])
        sizes = np.abs(pixels)
        noise = max(1.48 * np.median(sizes) / np.sqrt(max(1 - fitted / len(sizes), 0.05)), _LEAST_NOISE)
        left = _medians(found.pairs, sizes, count)
        # Until the worst view has had time to come in, its misses must not count as outliers.
        leniency = min(leniency / 2, left.max() / 2)
        weights = 1 / (max(noise, leniency) ** 2 + (pixels / _CAUCHY) ** 2)

        jacobian = _jacobian(found, units, count)
        weighted = jacobian.T * weights
        priors = np.append(np.repeat(variances, _SIZES, axis=1), shared_variances)
        factor = cho_factor((weighted @ jacobian).toarray() + np.diag(1 / priors), check_finite=False)
        step = cho_solve(factor, -(weighted @ pixels) - unknowns / priors, check_finite=False)
        unknowns += step
        cameras = _moved(given, own[:, :OF_POSE] * units[:OF_POSE], float(np.exp(shared[0])))
        posteriors = np.square(np.triu(lapack.dtrtri(factor[0])[0])).sum(1)
        measured = (1 - posteriors / priors).clip(min=0)  # How far the misses decide each, not its prior.
        fitted = float(measured.sum())
        if leniency > noise:
            continue
        # MacKay's rule for each spread, with a variance of its own for a view that lies far out.
        squares = np.add.reduceat(own**2, _STARTS, axis=1)
        counts = np.add.reduceat(measured[:-2].reshape(own.shape), _STARTS, axis=1)
        before = spreads
        spreads = (squares * spreads / variances * (widest > _NARROWEST**2)).sum(0) / (counts.sum(0) + 1e-9)
        spreads = spreads.clip(_NARROWEST**2, _WIDEST**2)
        variances = np.minimum((_TAILS * spreads + squares) / (_TAILS + counts), widest)
        # An offset looks just like a turn, so masks are taken to be as far off in place as in size.
        variances[:, _OFFSET] = spreads[_OFFSET] = spreads[_GROWTH]
        changes = [step[:-2], focal / 4 * step[-2:], spreads**0.5 - before**0.5]
        if np.abs(np.concatenate(changes)).max() < _SETTLED:
            break
    taken = np.bincount(found.pairs.ravel(), minlength=count)
    of_masks = np.square(own[:, OF_POSE:]).sum(1)
    return Adjustment(cameras, shared, np.sqrt(posteriors[-2:]), taken, left, np.sqrt(noise**2 + of_masks))


def _jacobian(found: Misses, units: Float[np.ndarray, "per_view"], count: int) -> csr_array:
    rows = len(found.pixels)
    by_view = np.concatenate([found.by_turn, found.by_shift, found.by_mask], -1) * units
    values = np.hstack([by_view.reshape(rows, -1), found.by_shared])
    own_columns = (found.pairs[..., None] * PER_VIEW + np.arange(PER_VIEW)).reshape(rows, -1)
    columns = np.hstack([own_columns, np.tile(count * PER_VIEW + np.arange(2), (rows, 1))])
    starts = np.arange(rows + 1) * values.shape[1]
    return csr_array((values.ravel(), columns.ravel(), starts), shape=(rows, count * PER_VIEW + 2))


def _moved(given: Sequence[Camera], errors: Float[np.ndarray, "views 6"], focal: float) -> list[Camera]:
    poses = np.array([camera.world_from_camera for camera in given])
    poses[:, :3, :3] = Rotation.from_rotvec(errors[:, :3]).as_matrix() @ poses[:, :3, :3]
    poses[:, :3, 3] += errors[:, 3:]
    return [Camera(camera.intrinsics.zoomed(focal), pose) for camera, pose in zip(given, poses, strict=True)]


def _medians(
    pairs: Int[np.ndarray, "n 2"], values: Float[np.ndarray, "n"], count: int
) -> Float[np.ndarray, "views"]:
    """Over each view's pairs; 0 for a view in none."""
    views, twice = pairs.ravel(), np.repeat(values, 2)
    sizes = np.bincount(views, minlength=count)
    ordered = np.append(twice[np.lexsort((twice, views))], 0)
    return ordered[np.cumsum(sizes) - sizes + sizes // 2] * (sizes > 0)
