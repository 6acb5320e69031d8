"""From first poses, markers and matched depth to the rig, by the one solver."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from anerf.adjustment.depths import Depths, spread_over
from anerf.adjustment.estimate import Estimate, Unknowns, unknown_optics
from anerf.adjustment.optics import Optics, Velocity
from anerf.adjustment.overlaps import Overlaps
from anerf.adjustment.rows import Rows
from anerf.adjustment.solver import Adjustment, Evidence, adjust
from anerf.capture.markers.bundle import Bundle, Sighting
from anerf.capture.markers.corners import Markers

_AT_ONCE = 240  # Views. The solver's time goes as their cube.
_STEPS, _ROUGH_STEPS = 20, 5
_REACH = 0.2  # Radians, or of the cameras' spread, by which a first pose may be off.
_MOST_MISS = 0.003  # Radians: under three pixels of a D415's 1280.
_LEAST_SAMPLES, _TIMES_NOISE = 30, 3


@dataclass(frozen=True, eq=False)
class Solved:
    bundle: Bundle
    optics: Optics
    velocities: dict[int, Velocity]
    confirmed: set[int]  # The views whose markers or depths agree with the others'.
    miss: float  # Of the median sighting, in pixels.
    size_doubt: float  # The standard deviation of any length, as a share of it.


@dataclass(frozen=True, eq=False)
class Problem:
    sightings: Sequence[Sighting]
    stated_size: float | None
    optics: Optics  # As far as they were given.
    times: Float[np.ndarray, "views"] | None
    depths: Depths | None = None
    rows: Rows | None = None

    def solved(self, first: Bundle, optics: Optics, is_final: bool = True) -> Solved:
        """`optics` are those to start from. Depths count only if it `is_final`."""
        views = list(first.world_from_view)
        chosen = [views[index] for index in spread_over(len(views), _AT_ONCE)]
        found = self._solved(first, chosen, optics, is_final, holds_shared=False)
        rest, poses = sorted(set(views) - set(chosen)), found.bundle.world_from_view
        for start in range(0, len(rest), _AT_ONCE):
            guesses = _following(first.world_from_view, poses, rest[start : start + _AT_ONCE])
            bundle = replace(found.bundle, world_from_view=guesses)
            more = self._solved(bundle, list(guesses), found.optics, is_final=False, holds_shared=True)
            marked = {sighting.view for sighting in self.sightings}
            poses.update(more.bundle.world_from_view)
            found.velocities.update(more.velocities)
            found.confirmed.update(more.confirmed | (guesses.keys() - marked))
        return replace(found, bundle=replace(found.bundle, world_from_view=dict(sorted(poses.items()))))

    def _solved(
        self, first: Bundle, views: list[int], optics: Optics, is_final: bool, holds_shared: bool
    ) -> Solved:
        first = replace(first, world_from_view={view: first.world_from_view[view] for view in views})
        poses, still = np.array(list(first.world_from_view.values())), np.zeros((len(views), 3))
        markers = (
            Markers(first, self.sightings, self.stated_size)
            if any(map(first.knows, self.sightings))
            else None
        )
        shared = {
            "optics": unknown_optics(("depths",), optics - self.optics),
            **(markers.unknowns if markers else {}),
        }
        if holds_shared:
            shared = {name: replace(kind, widest=0) for name, kind in shared.items()}
        spread = (
            float(np.linalg.norm(poses[:, :3, 3].std(0)))
            + first.size
            + (self.depths.distance if self.depths else 0)
        )
        own = {"turns": Unknowns.free(still, _REACH), "shifts": Unknowns.free(still, _REACH * spread)}
        evidence: list[Evidence] = [each for each in (markers, self.rows) if each]
        if self.depths and is_final:
            evidence.insert(0, Overlaps(self.depths, views, poses))
        times = None if self.times is None else self.times[views]
        found = adjust(
            Estimate(poses, own | shared, self.optics, times), evidence, _STEPS if is_final else _ROUGH_STEPS
        )

        estimate, confirmed, miss = found.estimate, set[int](), 0.0
        if self.depths and is_final:
            fit = found.fits[0]
            agrees = (fit.counts > _LEAST_SAMPLES) & (fit.misses < _TIMES_NOISE * min(fit.noise, 1))
            confirmed = set(np.array(views)[agrees].tolist())
        bundle = replace(first, world_from_view=dict(zip(views, estimate.poses, strict=True)))
        if markers:
            pixels = markers.pixels(estimate)
            owners, focals = np.array(
                [(each.view, each.imager.intrinsics.focal) for each in markers.sightings]
            ).T
            votes = np.bincount(owners.astype(int), np.where(pixels / focals < _MOST_MISS, 1, -1))
            confirmed, miss = confirmed | set(np.flatnonzero(votes > 0).tolist()), float(np.median(pixels))
            bundle = replace(bundle, corners=markers.corners(estimate), size=markers.size(estimate))
        velocities = dict(zip(views, estimate.velocities, strict=True))
        return Solved(bundle, estimate.optics, velocities, confirmed, miss, self._size_doubt(found))

    def _size_doubt(self, found: Adjustment) -> float:
        if "size" in found.covariances:
            return float(np.sqrt(found.covariances["size"].item()))
        return self.depths.size_doubt(found.covariances["optics"]) if self.depths else 0.0


def _following(
    before: Mapping[int, np.ndarray], after: Mapping[int, np.ndarray], views: Sequence[int]
) -> dict[int, Float[np.ndarray, "4 4"]]:
    """Each moves as its nearest neighbour in order did."""
    nearest = (min(after, key=lambda other: abs(other - view)) for view in views)
    pairs = zip(views, nearest, strict=True)
    return {view: after[other] @ np.linalg.inv(before[other]) @ before[view] for view, other in pairs}
