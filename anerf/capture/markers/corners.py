"""Markers as evidence: each corner must be where it was seen.

That markers are equal squares, in one plane, and of their stated size, are priors like any other. So those
that are true come to hold firmly, and a curled or raised marker lets go.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy.linalg import null_space
from scipy.spatial.transform import Rotation

from anerf.adjustment.estimate import Estimate, Unknowns
from anerf.adjustment.optics import by_optics
from anerf.adjustment.solver import Misses
from anerf.capture.markers.bundle import Bundle, Sighting
from anerf.capture.markers.detection import SQUARE

Corners = Float[np.ndarray, "markers 4 3"]

_FLAT = np.column_stack([SQUARE, np.zeros(4)])
_RIGID = np.vstack([np.tile(np.eye(3), 4), np.cross(np.eye(3)[:, None], _FLAT).reshape(3, 12)])
_WARPS = null_space(_RIGID).T
_KINDS = "places", "tilts", "warps"
_CORNER_FLOOR = 0.03  # Pixels. No lens is a pinhole to better than this.
_LOOSE, _FIRMEST = 0.02, 1e-4  # A prior's spread at first and at least, as shares of a marker's side.
_STATED = 1e-3  # Of a size: the error of a printer, or of a good ruler.
_REDUNDANCY = 4.0  # A marker's corners are misjudged alike in neighbouring views.
_NUDGE = 1e-6


class Markers:
    """`places` are along z = 0, `tilts` out of it, and `warps` away from a square of the common `size`."""

    def __init__(self, first: Bundle, sightings: Sequence[Sighting], stated_size: float | None) -> None:
        self.sightings, self._numbers = list(filter(first.knows, sightings)), list(first.corners)
        self._view = np.searchsorted(list(first.world_from_view), [each.view for each in self.sightings])
        self._marker = np.searchsorted(self._numbers, [each.marker for each in self.sightings])
        self._seen = np.reshape([each.rays for each in self.sightings], (-1, 4, 2))
        self._arms = np.reshape([each.imager.position for each in self.sightings], (-1, 1, 3))
        lenses = [each.imager.intrinsics for each in self.sightings]
        self._focals = np.reshape([(lens.fx, lens.fy) for lens in lenses], (-1, 1, 2))
        covariances = np.reshape([each.outline.covariance for each in self.sightings], (-1, 8, 8))
        self._weights = 1 / np.diagonal(
            covariances, 0, 1, 2
        )  # Corners that were out of sight count for little.
        self._whiten = np.linalg.inv(np.linalg.cholesky(covariances + _CORNER_FLOOR**2 * np.eye(8)))

        self._unit, self._side = first.size, stated_size or first.size
        corners = np.array(list(first.corners.values()))
        self._middles = corners.mean(1) * [1, 1, 0]
        frames = [Rotation.align_vectors(each - each.mean(0), _FLAT)[0] for each in corners]
        tilts = Rotation.concatenate(
            [Rotation.align_vectors(one.apply([0, 0, 1]), [0, 0, 1])[0] for one in frames]
        )
        self._headings = (tilts.inv() * Rotation.concatenate(frames)).as_rotvec()[:, 2]
        out_of_plane = np.column_stack([tilts.as_rotvec()[:, :2], corners[..., 2].mean(1) / first.size])
        size = np.log([[first.size / self._side]])
        self.unknowns = {
            "places": Unknowns.free(np.zeros((len(corners), 3)), 10),
            "tilts": Unknowns(out_of_plane, 10, least=_FIRMEST, first=_LOOSE),
            "warps": Unknowns(np.zeros((len(corners), 6)), 1, least=_FIRMEST, first=_LOOSE),
            "size": Unknowns(size, 1, usual=_STATED, first=10 * _STATED)
            if stated_size
            else Unknowns.free(size, 1),
        }

    def __call__(self, estimate: Estimate) -> list[Misses]:
        own = self._own(estimate)
        corners = self._corners(own)
        by_own = np.stack([self._corners(own + step) - corners for step in _NUDGE * np.eye(13)], -1) / _NUDGE
        pixels, by_point, in_view, moving = self._misses(estimate, corners)

        is_right = np.any(self._arms[..., None, None], axis=2)
        seen, focals = self._seen[:, :, None], -np.eye(2) * self._focals[:, :, None]
        rays = estimate.optics.left_rays(seen), estimate.optics.right_rays(seen)
        shared = by_optics(rays[0], focals * ~is_right, rays[1], focals * is_right)
        shared[..., -2] = -(by_point * moving[:, :, None]).sum(-1)
        of_marker = by_point @ estimate.poses[self._view, None, :3, :3].mT @ by_own[self._marker]
        parts = {
            "turns": (self._view[:, None], np.cross(by_point, in_view[:, :, None])),
            "shifts": (self._view[:, None], -by_point),
            "optics": (np.arange(shared.shape[-1])[None], shared),
            "size": (np.zeros((1, 1), int), of_marker[..., 12:]),
        }
        for kind, derivatives in zip(_KINDS, np.split(of_marker[..., :12], [3, 6], -1), strict=True):
            parts[kind] = self._marker[:, None], derivatives
        by = {
            name: (rows, self._whiten @ values.reshape(-1, 8, values.shape[-1]))
            for name, (rows, values) in parts.items()
        }
        return [
            Misses(
                (self._whiten @ pixels.reshape(-1, 8, 1))[..., 0], self._view[:, None], by, 0.1, _REDUNDANCY
            )
        ]

    def pixels(self, estimate: Estimate) -> Float[np.ndarray, "sightings"]:
        """Between where each marker should be and where it was seen."""
        misses = self._misses(estimate, np.array(list(self.corners(estimate).values())))[0].reshape(-1, 8)
        return np.sqrt(np.average(misses**2, 1, self._weights))

    def size(self, estimate: Estimate) -> float:
        return self._side * float(np.exp(estimate["size"].item()))

    def corners(self, estimate: Estimate) -> dict[int, Float[np.ndarray, "4 3"]]:
        own = self._own(estimate)
        return dict(zip(self._numbers, self._corners(own), strict=True))

    def _own(self, estimate: Estimate) -> Float[np.ndarray, "markers 13"]:
        return np.hstack(
            [*(estimate[kind] for kind in _KINDS), estimate["size"].repeat(len(self._numbers), 0)]
        )

    def _corners(self, own: Float[np.ndarray, "markers 13"]) -> Corners:
        x, y, heading, *tilt, height = own[:, :6].T
        frames = Rotation.from_rotvec(np.column_stack([*tilt, 0 * x]))
        frames = frames * Rotation.from_rotvec(np.outer(self._headings + heading, [0, 0, 1]))
        shapes = (_FLAT + (own[:, 6:12] @ _WARPS).reshape(-1, 4, 3)) * self._side * np.exp(own[:, 12:, None])
        middles = self._middles + self._unit * np.column_stack([x, y, height])
        return shapes @ frames.as_matrix().mT + middles[:, None]

    def _misses(self, estimate: Estimate, corners: Corners) -> tuple[np.ndarray, ...]:
        """In pixels; their derivatives by the corners in each view's frame; those; and their sweep."""
        poses, optics, velocities = (
            estimate.poses[self._view],
            estimate.optics,
            estimate.velocities[self._view],
        )
        in_view = (corners[self._marker] - poses[:, None, :3, 3]) @ poses[:, :3, :3]
        moving = self._seen[..., 1:] * (np.cross(velocities[:, None, :3], in_view) + velocities[:, None, 3:])
        points = in_view - optics.readout * moving - self._arms
        depth = points[..., 2:].clip(min=1e-3 * self._unit)
        tangents = points[..., :2] / depth
        seen = np.where(
            self._arms.any(-1, keepdims=True), optics.right_rays(self._seen), optics.left_rays(self._seen)
        )
        by_point = (np.eye(2, 3) - tangents[..., None] * [0, 0, 1]) * (self._focals / depth)[..., None]
        return (tangents - seen) * self._focals, by_point, in_view, moving
