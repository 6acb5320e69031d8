"""Bundle adjustment of the views' poses and the markers' corners.

That markers are equal squares, and that they lie in one plane, are priors whose strength is measured. Each
sighting, square and height has a variance of its own, drawn from its miss and from the typical miss of its
kind. So true priors come to hold firmly, and a curled or raised marker or a false sighting lets go.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from anerf.capture.markers.bundle import Bundle, Sighting
from anerf.capture.markers.detection import SQUARE

_FIRST, _SECOND = np.array(list(combinations(range(4), 2))).T
_LENGTHS = np.linalg.norm(SQUARE[_FIRST] - SQUARE[_SECOND], axis=1)  # Of the sides and diagonals.
_CORNER_FLOOR = 0.03  # Pixels. No lens is a pinhole to better than this.
_LOOSEST, _FIRMEST = 0.02, 1e-4  # A prior's spread at first and at least, as shares of a marker's side.
_TRUST = 4  # How many measurements the typical miss counts for, in each one's own variance.
_MOST_STEPS = 30
_SETTLED = 2e-5  # Of a marker's side.


@dataclass(frozen=True, eq=False)
class _Terms:
    """Blocks of residuals of one kind. Each block depends on a few of the unknowns."""

    residuals: Float[np.ndarray, "blocks rows"]
    derivatives: Float[np.ndarray, "blocks rows few"]
    unknowns: Int[np.ndarray, "blocks few"]

    @property
    def squares(self) -> Float[np.ndarray, "blocks"]:
        return np.square(self.residuals).sum(1)

    def jacobian(self, variances: Float[np.ndarray, "blocks"], columns: int) -> sparse.csr_array:
        blocks, rows, few = self.derivatives.shape
        values = self.derivatives / np.sqrt(variances)[:, None, None]
        indices = np.broadcast_to(self.unknowns[:, None], values.shape)
        starts = few * np.arange(blocks * rows + 1)
        return sparse.csr_array((values.ravel(), indices.ravel(), starts), (blocks * rows, columns))


def adjust(bundle: Bundle, sightings: Sequence[Sighting], size_is_known: bool) -> Bundle:
    """Unless the size is known, the distance between the imagers gives the scale."""
    problem = _Problem(bundle, [sighting for sighting in sightings if bundle.knows(sighting)], size_is_known)
    poses, corners = (np.array(list(each.values())) for each in (bundle.world_from_view, bundle.corners))
    size, damping = bundle.size, 1e-6
    terms = problem.terms(poses, corners, size)
    priors = [np.full(len(corners), _LOOSEST**2)] * 2
    for _ in range(_MOST_STEPS):
        variances = [_variances(terms[0].squares, np.full(len(terms[0].squares), 8.0), floor=1e-2), *priors]
        parts = [kind.jacobian(own, problem.columns) for kind, own in zip(terms, variances, strict=True)]
        jacobian = sparse.vstack(parts)
        normal = jacobian.T @ jacobian
        # Damping also holds what nothing fixes: the world's place and heading within the plane.
        damped = normal + sparse.diags_array(damping * normal.diagonal() + 1e-6)
        solver = splu(damped.tocsc(), permc_spec="NATURAL", diag_pivot_thresh=0)
        residuals = _whitened(terms, variances)
        step = solver.solve(-(jacobian.T @ residuals))
        moved = problem.stepped(poses, corners, size, step)
        tried = problem.terms(*moved)
        if not np.linalg.norm(_whitened(tried, variances)) <= np.linalg.norm(residuals) * (1 + 1e-9):
            damping *= 100
            continue
        (poses, corners, size), terms, damping = moved, tried, max(damping / 100, 1e-10)
        if np.abs(step).max() < _SETTLED * size:
            break
        priors = []
        for kind, part in zip(terms[1:], parts[1:], strict=True):
            # Only as far as the images could contradict a prior does its small miss show that it is true.
            rows = part.toarray()
            free = 1 - np.einsum("ij,ji->i", rows, solver.solve(rows.T))
            priors.append(_variances(kind.squares, free.reshape(len(corners), -1).sum(1), _FIRMEST**2))
    return Bundle(
        dict(zip(bundle.world_from_view, poses, strict=True)),
        dict(zip(bundle.corners, corners, strict=True)),
        size,
    )


def _variances(
    squares: Float[np.ndarray, "blocks"], freedom: Float[np.ndarray, "blocks"], floor: float
) -> Float[np.ndarray, "blocks"]:
    typical = max(float(np.median(squares / freedom.clip(min=1e-6))), floor)
    return (_TRUST * typical + squares) / (_TRUST + freedom)


def _whitened(
    terms: Sequence[_Terms], variances: Sequence[Float[np.ndarray, "blocks"]]
) -> Float[np.ndarray, "residuals"]:
    pairs = zip(terms, variances, strict=True)
    return np.concatenate([(kind.residuals / np.sqrt(own)[:, None]).ravel() for kind, own in pairs])


class _Problem:
    """The unknowns are each view's turn and shift in its own frame, each marker's corners, and the size."""

    def __init__(self, bundle: Bundle, sightings: Sequence[Sighting], size_is_known: bool) -> None:
        views, markers = list(bundle.world_from_view), list(bundle.corners)
        self._view = np.searchsorted(views, [sighting.view for sighting in sightings])
        self._marker = np.searchsorted(markers, [sighting.marker for sighting in sightings])
        self._seen = np.array([sighting.outline.corners for sighting in sightings])
        covariances = np.array([sighting.outline.covariance for sighting in sightings])
        self._whiten = np.linalg.inv(np.linalg.cholesky(covariances + _CORNER_FLOOR**2 * np.eye(8)))
        imagers = [sighting.imager for sighting in sightings]
        self._lenses = np.array([imager.intrinsics.matrix @ imager.rotation.T for imager in imagers])
        self._offsets = np.array([imager.position for imager in imagers])
        self._of_view = np.arange(6 * len(views)).reshape(-1, 6)
        self._of_marker = self._of_view.size + np.arange(12 * len(markers)).reshape(-1, 12)
        self.columns = self._of_view.size + self._of_marker.size + 1
        self._size_is_known, self._unit = size_is_known, bundle.size

    def terms(
        self, poses: Float[np.ndarray, "views 4 4"], corners: Float[np.ndarray, "markers 4 3"], size: float
    ) -> list[_Terms]:
        heights = np.broadcast_to(np.eye(4) / self._unit, (len(corners), 4, 4))
        level = _Terms(corners[..., 2] / self._unit, heights, self._of_marker[:, 2::3])
        return [
            self._sightings(poses[self._view], corners[self._marker]),
            self._squares(corners, size),
            level,
        ]

    def stepped(
        self,
        poses: Float[np.ndarray, "views 4 4"],
        corners: Float[np.ndarray, "markers 4 3"],
        size: float,
        step: Float[np.ndarray, "columns"],
    ) -> tuple[Float[np.ndarray, "views 4 4"], Float[np.ndarray, "markers 4 3"], float]:
        motions = np.tile(np.eye(4), (len(poses), 1, 1))
        motions[:, :3, :3] = Rotation.from_rotvec(step[self._of_view[:, :3]]).as_matrix()
        motions[:, :3, 3] = step[self._of_view[:, 3:]]
        return poses @ motions, corners + step[self._of_marker].reshape(-1, 4, 3), size + float(step[-1])

    def _sightings(
        self, poses: Float[np.ndarray, "sightings 4 4"], corners: Float[np.ndarray, "sightings 4 3"]
    ) -> _Terms:
        in_view = (corners - poses[:, None, :3, 3]) @ poses[:, :3, :3]
        mapped = (in_view - self._offsets[:, None]) @ self._lenses.swapaxes(1, 2)
        depth = mapped[..., 2:].clip(min=1e-3 * self._unit)
        pixels = mapped[..., :2] / depth
        by_point = (self._lenses[:, None, :2] - pixels[..., None] * self._lenses[:, None, 2:]) / depth[
            ..., None
        ]
        by_turn = np.cross(by_point, in_view[:, :, None])
        by_corner = np.einsum("scij,skj,cd->scidk", by_point, poses[:, :3, :3], np.eye(4), optimize=True)
        derivatives = np.concatenate([by_turn, -by_point, by_corner.reshape(-1, 4, 2, 12)], -1)
        return _Terms(
            (self._whiten @ (pixels - self._seen).reshape(-1, 8, 1))[..., 0],
            self._whiten @ derivatives.reshape(-1, 8, 18),
            np.hstack([self._of_view[self._view], self._of_marker[self._marker]]),
        )

    def _squares(self, corners: Float[np.ndarray, "markers 4 3"], size: float) -> _Terms:
        spans = corners[:, _FIRST] - corners[:, _SECOND]
        lengths = np.linalg.norm(spans, axis=-1)
        ends = np.eye(4)[_FIRST] - np.eye(4)[_SECOND]
        by_corner = (ends[..., None] * (spans / lengths[..., None])[:, :, None]).reshape(-1, 6, 12)
        # Misses are shares of the size, or shrinking the whole world would lessen them.
        by_size = -lengths[..., None] / size * (not self._size_is_known)
        return _Terms(
            lengths / size - _LENGTHS,
            np.concatenate([by_corner, by_size], -1) / size,
            np.column_stack([self._of_marker, np.full(len(corners), self.columns - 1)]),
        )
