"""From the pictures of a capture to its rig. Markers place the views that show them, and depth the rest."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from anerf.adjustment.depths import Depths, Pair
from anerf.adjustment.optics import Optics
from anerf.adjustment.rows import Rows
from anerf.adjustment.tracking import standing, track
from anerf.capture.limits import MAX_MARKER_SIZE
from anerf.capture.markers.bundle import Bundle, Sighting
from anerf.capture.markers.chaining import chain, size_from_baseline
from anerf.capture.markers.sighting import NO_MARKERS, Shot, Sighted, sight_markers, sight_more
from anerf.capture.posing.solving import Problem, Solved
from anerf.errors import require
from anerf.geometry.bounds import nearest_point_to_lines
from anerf.geometry.camera import Camera, look_at
from anerf.geometry.upright import up_from

_NUMBERS = 10_000  # More than any family has. After a slip, each marker counts as another.
_FEWEST_TRACKED = 6  # Fewer may fit each other by chance.
_MOST_BLUR = 1.25  # Times that of the sharpest frames. A smear of about five pixels reaches it.
_LEAST_STEP = 0.002  # Of the way round the object. A frame that is nearer to the last has the same speckle.


@dataclass(frozen=True, eq=False)
class Survey:
    solved: Solved
    sighted: Sighted
    count: int  # Of the markers that were placed.
    left_out: dict[
        int, str
    ]  # Why, for each view that has no pose. A frame that adds nothing needs no reason.
    slips: list[int]


def survey(
    views: Sequence[Sequence[Shot]],
    stated_size: float | None,
    optics: Optics,
    times: Float[np.ndarray, "views"] | None,
    source: str,
) -> Survey:
    """Each view has a shot of each imager. `optics` are those that were given."""
    is_stereo, found = len(views[0]) > 1, sight_markers(views, source)
    require(found.sightings or is_stereo, f"{source} has no poses, and {found.lack}: {NO_MARKERS}")
    problem, slips = Problem(found.sightings, stated_size, optics, times), []
    solved = Solved(Bundle({}, {}, 0.0), optics, {}, set(), 0.0, 0.0)
    if found.sightings:
        size = size_from_baseline(found.sightings) if is_stereo else stated_size
        require(
            size and 0 < size < MAX_MARKER_SIZE,
            f"the two imagers of {source} do not give the markers' size: check that left and right are not "
            "swapped, and stand back until both see the same markers",
        )
        solved = problem.solved(chain(found.sightings, size or 0), optics, is_final=False)
        # Now that it is known where to look, markers that are cut off, partly hidden or far away count too.
        problem = replace(
            problem, sightings=sight_more(views, found, solved.bundle, solved.optics, solved.velocities)
        )

    first = solved.bundle
    if is_stereo:

        def pair(view: int) -> Pair:
            left, right = views[view]
            return (left.imager, left.image()), (right.imager, right.image())

        depths = Depths.matched(len(views), pair)
        tracked = track(
            depths, solved.optics, {view: first.world_from_view[view] for view in solved.confirmed}
        )
        first, sightings = _after_slips(first, problem.sightings, tracked.poses, slips := tracked.slips)
        problem = replace(problem, sightings=sightings, depths=depths, rows=Rows(depths, pair))
    if len(first.world_from_view) >= 2:
        solved = problem.solved(first, solved.optics)

    poses = {view: pose for view, pose in solved.bundle.world_from_view.items() if view in solved.confirmed}
    left_out = _reasons(set(range(len(views))) - poses.keys(), problem, solved.bundle)
    require(
        len(poses) >= (2 if found.sightings else _FEWEST_TRACKED),
        f"the markers of {source} place fewer than two views: keep the markers flat, still and over 20 "
        "pixels across, let neighbouring views see the same ones, and check the intrinsics"
        if found.sightings
        else f"{source} has no poses, its depths do not show how the camera moved, and {found.lack}: walk "
        f"slowly round the object, with dots on it in both imagers; or {NO_MARKERS}",
    )
    if times is not None:
        poses = _worth_keeping(poses, found.sightings)
        require(len(poses) >= 2, f"{source} gives only one sharp view: walk slowly round the object")
    bundle = replace(solved.bundle, world_from_view=poses)
    world = _amid_markers(bundle) if bundle.corners else _on_table(problem.depths, solved.optics, poses)
    count = len({marker % _NUMBERS for marker in bundle.corners})
    return Survey(replace(solved, bundle=bundle.moved(np.linalg.inv(world))), found, count, left_out, slips)


def _after_slips(
    bundle: Bundle, sightings: Sequence[Sighting], poses: dict[int, np.ndarray], slips: Sequence[int]
) -> tuple[Bundle, list[Sighting]]:
    """In the object's world, it is the markers that move."""
    corners = dict(bundle.corners)
    for count, view in enumerate(slips, 1):
        moved = bundle.moved(poses[view] @ np.linalg.inv(bundle.world_from_view[view]))
        corners |= {marker + count * _NUMBERS: each for marker, each in moved.corners.items()}
    counts = np.searchsorted(slips, [each.view for each in sightings], "right").tolist()
    renamed = [
        replace(each, marker=each.marker + n * _NUMBERS) for each, n in zip(sightings, counts, strict=True)
    ]
    seen = {each.marker for each in renamed if each.view in poses}
    return Bundle(
        poses, {marker: each for marker, each in corners.items() if marker in seen}, bundle.size
    ), renamed


def _reasons(views: set[int], problem: Problem, bundle: Bundle) -> dict[int, str]:
    reasons = dict.fromkeys(sorted(views), "no marker shows sharply")
    for sighting in problem.sightings:
        if sighting.view in views:
            is_placed = sighting.marker in bundle.corners
            reasons[sighting.view] = (
                "the markers are not where the other views have them"
                if is_placed
                else "no marker is shared with the other views"
            )
    return {
        view: why + ", and its depths fit no other view's" * bool(problem.depths)
        for view, why in reasons.items()
    }


def _worth_keeping(poses: dict[int, np.ndarray], sightings: Sequence[Sighting]) -> dict[int, np.ndarray]:
    """Of a recording's frames. The dots move with the camera and stay sharp, so markers tell of a smear."""
    edges = defaultdict(list)
    for sighting in sightings:
        edges[sighting.view].append(sighting.outline.blur)
    blurs = {view: float(np.median(widths)) for view, widths in edges.items()}
    limit, kept = _MOST_BLUR * np.quantile(list(blurs.values()) or [0.0], 0.2), dict[int, np.ndarray]()
    last = np.zeros((3, 3))
    for view, pose in poses.items():
        if blurs.get(view, 0) <= limit and np.linalg.norm(pose[:3, :3] - last) > 2 * np.pi * _LEAST_STEP:
            kept[view], last = pose, pose[:3, :3]
    return kept


def _amid_markers(bundle: Bundle) -> Float[np.ndarray, "4 4"]:
    """With x along the top of the one with the lowest number."""
    first = next(iter(bundle.corners.values()))
    x, y, _ = first[1] - first[0] + first[2] - first[3]
    middle = np.mean(list(bundle.corners.values()), (0, 1)) * [1, 1, 0]
    return look_at(middle, middle + np.array([0, 0, 1]), (y, -x, 0))


def _on_table(
    depths: Depths | None, optics: Optics, poses: dict[int, np.ndarray]
) -> Float[np.ndarray, "4 4"]:
    """Without a table, z = 0 lies well below the object, so that nothing is taken to stand there."""
    assert depths is not None
    if (frame := standing(depths, optics, poses)) is not None:
        return frame
    stacked = np.array(list(poses.values()))
    up = up_from([Camera(depths.lens, pose) for pose in stacked])[0]
    foot = nearest_point_to_lines(stacked[:, :3, 3], stacked[:, :3, 2]) - depths.distance * up
    return look_at(foot, foot + up, tuple(stacked[0, :3, 3] - foot))
