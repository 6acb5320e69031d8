"""From the pictures of a capture to the poses of its views."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from anerf.capture.markers.adjustment import adjust
from anerf.capture.markers.bundle import Bundle, Sighting
from anerf.capture.markers.chaining import chain, size_from_baseline
from anerf.capture.markers.detection import Family
from anerf.capture.markers.sighting import Shot, sight_markers
from anerf.capture.parallel import on_threads
from anerf.errors import require

_MOST_MISS = 0.003  # Radians: under three pixels of a D415's 1280.


@dataclass(frozen=True, eq=False)
class Survey:
    bundle: Bundle
    family: Family
    miss: float  # Of the median sighting, in pixels.
    left_out: dict[int, str]  # Why, for each view that has no pose.
    unused: dict[int, str]  # Likewise for markers.


def survey(shots: Sequence[Shot], size: float | None, source: str) -> Survey:
    """`size` gives the scale. Without it, the distance between each view's two imagers does."""
    found = sight_markers(shots, source)
    first_size = size or size_from_baseline(found.sightings)
    require(
        first_size > 0,
        f"the two imagers of {source} do not give the markers' size: check that left and right are not "
        "swapped, and stand back until both see the same markers",
    )
    bundle = adjust(chain(found.sightings, first_size), found.sightings, size is not None)

    # Now that it is known where to look, markers that are cut off, partly hidden or far away count too.
    seen = defaultdict(set)
    for sighting in found.sightings:
        seen[sighting.view, sighting.imager].add(sighting.marker)
    further = on_threads(
        lambda shot: shot.sightings(found.family, _expected(shot, bundle, but=seen[shot.view, shot.imager])),
        shots,
        "finding markers",
    )
    sightings = found.sightings + [sighting for each in further for sighting in each]
    bundle = adjust(bundle, sightings, size is not None)

    left_out = _unplaced(bundle, sightings, {shot.view for shot in shots})
    poses = {view: pose for view, pose in bundle.world_from_view.items() if view not in left_out}
    require(
        len(poses) >= 2,
        f"the markers of {source} place fewer than two views: keep the markers flat, still and over 20 "
        "pixels across, let neighbouring views see the same ones, and check the intrinsics",
    )
    bundle = _centred(Bundle(poses, bundle.corners, bundle.size))
    misses = [bundle.miss(sighting) for sighting in sightings if bundle.knows(sighting)]
    return Survey(bundle, found.family, float(np.median(misses)), left_out, found.unused)


def _expected(shot: Shot, bundle: Bundle, but: set[int]) -> dict[int, Float[np.ndarray, "4 2"]]:
    if shot.view not in bundle.world_from_view:
        return {}
    camera, expected = shot.imager.moved(bundle.world_from_view[shot.view]), {}
    for marker in sorted(bundle.corners.keys() - but):
        corners = bundle.corners[marker]
        pixels, depths = camera.project(corners)
        faces_it = np.cross(corners[1] - corners[2], corners[3] - corners[2]) @ (camera.position - corners[2])
        if faces_it > 0 and depths.min() > bundle.size and camera.intrinsics.contains(pixels).any():
            expected[marker] = pixels
    return expected


def _unplaced(bundle: Bundle, sightings: Sequence[Sighting], views: set[int]) -> dict[int, str]:
    reasons = dict.fromkeys(views, "no marker shows sharply")
    agreement = defaultdict(list)
    for sighting in sightings:
        reasons[sighting.view] = "no marker is shared with the other views"
        if bundle.knows(sighting):
            agreement[sighting.view].append(
                bundle.miss(sighting) / sighting.imager.intrinsics.focal < _MOST_MISS
            )
    for view, agrees in agreement.items():
        reasons[view] = "the markers are not where the other views have them"
        if np.mean(agrees) > 0.5:
            del reasons[view]
    return dict(sorted(reasons.items()))


def _centred(bundle: Bundle) -> Bundle:
    """The origin is amid the markers, and x runs along the top of the one with the lowest number."""
    first = next(iter(bundle.corners.values()))
    x, y, _ = first[1] - first[0] + first[2] - first[3]
    heading = np.arctan2(y, x)
    old_from_new = np.eye(4)
    old_from_new[:2, :2] = [[np.cos(heading), -np.sin(heading)], [np.sin(heading), np.cos(heading)]]
    old_from_new[:2, 3] = np.mean(list(bundle.corners.values()), (0, 1))[:2]
    return bundle.moved(np.linalg.inv(old_from_new))
