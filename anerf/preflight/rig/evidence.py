"""What a capture with poses offers the solver: its masks' outlines, and what both imagers measure."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from anerf.adjustment.depths import Depths, Pair
from anerf.adjustment.estimate import Estimate, Unknowns, unknown_optics
from anerf.adjustment.optics import Optics
from anerf.adjustment.overlaps import Overlaps
from anerf.adjustment.rows import Rows
from anerf.adjustment.solver import Evidence, adjust
from anerf.adjustment.tangents import Tangents, convex_outline
from anerf.capture.types import View
from anerf.geometry.camera import Camera
from anerf.geometry.images import each
from anerf.geometry.matching import DISPARITY_ERROR

LEAST_VIEWS = 6  # Fewer have hardly more measurements than unknowns, and no majority.
_WIDEST, _NARROWEST = 30.0, 3e-3  # Pixels at the object, by which poses may be off.
_TIMES_NOISE = 2.5
_ONLY_STEREO = "right_focal", "left_bend", "right_bend", "offset", "pitch", "yaw", "roll", "depths"


@dataclass(frozen=True, eq=False)
class Adjusted:
    """Each view is judged by its mask if it has one, or else by its depths. Misses are in pixels."""

    poses: Float[np.ndarray, "views 4 4"]
    optics: Optics
    doubts: Optics  # Their standard deviations.
    size_doubt: float
    counts: Int[np.ndarray, "views"]
    misses: Float[np.ndarray, "views"]  # The median that is left.
    noise: Float[np.ndarray, "views"]  # Of one measurement, with all that was put down to the mask.


class Witnesses:
    def __init__(self, views: Sequence[View], active: bool, by_depth: bool) -> None:
        self._views, self._active = views, active
        masks = {i: view.mask for i, view in enumerate(views) if view.mask is not None}
        self._outlines = dict(zip(masks, each(convex_outline, masks.values()), strict=True))
        self.by_depth = by_depth and all(view.right is not None for view in views)
        self.masked = list(masks) if len(masks) >= LEAST_VIEWS else []
        self.measured = list(range(len(views))) if self.by_depth else self.masked

    @cached_property
    def depths(self) -> Depths:
        return Depths.matched(len(self._views), self._pair)

    @property
    def most_noise(self) -> float:
        """In pixels at the object, between the depths of two views whose poses are right."""
        return (
            _TIMES_NOISE
            * DISPARITY_ERROR
            * self.depths.distance
            / float(np.linalg.norm(self.depths.baseline))
        )

    def adjusted(
        self,
        cameras: dict[int, Camera],
        distance: float,
        is_free: Bool[np.ndarray, "views"],
        optics: Optics,
        held: tuple[str, ...],
        wrong: tuple[str, ...] = (),
    ) -> Adjusted:
        """`distance` is from the cameras to the object. The fields of `optics` that are `held` stay."""
        poses = np.array([camera.world_from_camera for camera in cameras.values()])
        pixel = 1 / float(np.median([camera.intrinsics.focal for camera in cameras.values()]))
        unknowns = {
            name: Unknowns(np.zeros((len(poses), 3)), _WIDEST * unit * is_free, least=_NARROWEST * unit)
            for name, unit in (("turns", pixel), ("shifts", pixel * distance))
        }
        unknowns["optics"] = unknown_optics(
            ("readout", *held, *(() if self.by_depth else _ONLY_STEREO)), wrong=wrong
        )
        outlines = {
            place: (camera.intrinsics, self._outlines[view])
            for place, (view, camera) in enumerate(cameras.items())
            if view in self.masked
        }
        tangents = Tangents(outlines) if len(outlines) > 1 else None
        evidence: list[Evidence] = [tangents] if tangents else []
        evidence += [Overlaps(self.depths, list(cameras), poses), self._rows] if self.by_depth else []
        found = adjust(Estimate(poses, unknowns | (tangents.unknowns if tangents else {}), optics), evidence)

        counts, misses, noise = np.zeros(len(poses), int), np.zeros(len(poses)), np.zeros(len(poses))
        for fit in found.fits[: bool(tangents) + self.by_depth][::-1]:
            own = (fit.counts > 0) | (counts == 0)
            counts[own], misses[own], noise[own] = fit.counts[own], fit.misses[own], fit.noise
        estimate, covariance = found.estimate, found.covariances["optics"]
        return Adjusted(
            estimate.poses,
            estimate.optics,
            Optics(*np.sqrt(covariance.diagonal()).tolist()),
            self.depths.size_doubt(covariance) if self.by_depth else 0.0,
            counts,
            misses,
            np.hypot(noise, tangents.roughness(estimate) if tangents else 0),
        )

    @cached_property
    def _rows(self) -> Rows:
        return Rows(self.depths, self._pair)

    def _pair(self, view: int) -> Pair:
        left, right = ((eye.camera, eye.on if self._active else eye.off) for eye in self._views[view].imagers)
        return left, right
