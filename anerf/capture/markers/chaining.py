"""A first guess: from view to marker to view, each placed where most of its neighbours would have it."""

from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from anerf.capture.markers.bundle import Bundle, Sighting
from anerf.capture.markers.detection import SQUARE

Pose = Float[np.ndarray, "4 4"]

_CORNERS = np.column_stack([SQUARE, np.zeros(4)])
_MOST_PROPOSALS = 24
_RIDGE = 0.02  # It holds the shift at 0 where all markers are at one distance.
_OUTLIER = 0.02  # Radians. No miss counts for more.


def size_from_baseline(sightings: Sequence[Sighting]) -> float:
    """The markers' side in metres; 0 unless both imagers saw some marker at once."""
    pairs = defaultdict(list)
    for sighting in sightings:
        pairs[sighting.view, sighting.marker].append(sighting)
    both = [pair for pair in pairs.values() if len(pair) == 2]
    if not both:
        return 0.0
    baseline = (both[0][1].imager.position - both[0][0].imager.position)[:2]
    parallaxes = [(left.rays - right.rays).mean(0) @ baseline / (baseline @ baseline) for left, right in both]
    # The right picture may be shifted, so it is the parallax's change with distance that counts.
    terms = [(1 / _imager_from_marker(left, 1)[0, 2, 3], 1) for left, _ in both]
    slope = float(np.linalg.lstsq([*terms, (0, _RIDGE)], [*parallaxes, 0])[0][0])
    return 1 / slope if slope else 0.0


def chain(sightings: Sequence[Sighting], size: float) -> Bundle:
    """Of the largest group of views that their left imagers link, with most markers in z = 0."""
    sightings = _largest_group([sighting for sighting in sightings if not sighting.imager.position.any()])
    # A small square has two poses that fit it almost equally.
    view_from_marker = np.array([_imager_from_marker(sighting, size) for sighting in sightings])
    rays = np.array([sighting.rays for sighting in sightings])
    corners = np.vstack([size * _CORNERS.T, np.ones(4)])
    of_view, of_marker = defaultdict(list), defaultdict(list)
    for index, sighting in enumerate(sightings):
        of_view[sighting.view].append(index)
        of_marker[sighting.marker].append(index)

    def best(candidates: Float[np.ndarray, "proposals seen 4 4"], seen: list[int]) -> int:
        points = (candidates @ corners).swapaxes(-1, -2)
        misses = np.abs(points[..., :2] / points[..., 2:3].clip(min=1e-9) - rays[seen]).mean((-1, -2))
        return int(misses.clip(max=_OUTLIER).sum(1).argmin())

    view_from_world: dict[int, Pose] = {max(of_view, key=lambda view: len(of_view[view])): np.eye(4)}
    world_from_marker: dict[int, Pose] = {}
    rounds_left = 2
    while rounds_left:
        rounds_left -= len(view_from_world) == len(of_view)
        for marker, indices in of_marker.items():
            if seen := [i for i in indices if sightings[i].view in view_from_world]:
                views = np.array([view_from_world[sightings[i].view] for i in seen])
                poses = _few(np.linalg.inv(views)[:, None] @ view_from_marker[seen])
                world_from_marker[marker] = poses[best(views @ poses[:, None], seen)]
        for view, indices in of_view.items():
            if seen := [i for i in indices if sightings[i].marker in world_from_marker]:
                markers = np.array([world_from_marker[sightings[i].marker] for i in seen])
                poses = _few(view_from_marker[seen] @ np.linalg.inv(markers)[:, None])
                view_from_world[view] = poses[best(poses[:, None] @ markers, seen)]

    bundle = Bundle(
        {view: np.linalg.inv(view_from_world[view]) for view in sorted(view_from_world)},
        {marker: (world_from_marker[marker] @ corners)[:3].T for marker in sorted(world_from_marker)},
        size,
    )
    planes = np.linalg.inv(list(world_from_marker.values()))
    heights = planes[:, 2, :3] @ np.concatenate(list(bundle.corners.values())).T + planes[:, 2, 3:]
    return bundle.moved(planes[np.median(np.abs(heights), axis=1).argmin()])


def _few(poses: Float[np.ndarray, "seen 2 4 4"]) -> Float[np.ndarray, "proposals 4 4"]:
    return poses[:: -(-len(poses) // _MOST_PROPOSALS)].reshape(-1, 4, 4)


def _largest_group(sightings: Sequence[Sighting]) -> list[Sighting]:
    views, markers = np.array([(sighting.view, sighting.marker) for sighting in sightings]).T
    nodes = views.max() + markers.max() + 2
    links = coo_array((np.ones(len(views)), (views, views.max() + 1 + markers)), (nodes, nodes))
    groups = connected_components(links, directed=False)[1]
    largest = np.bincount(groups[np.unique(views)]).argmax()
    return [sighting for sighting in sightings if groups[sighting.view] == largest]


def _imager_from_marker(sighting: Sighting, size: float) -> Float[np.ndarray, "2 4 4"]:
    _, turns, shifts, _ = cv2.solvePnPGeneric(
        size * _CORNERS, sighting.rays.copy(), np.eye(3), np.zeros(4), flags=cv2.SOLVEPNP_IPPE_SQUARE
    )
    poses = np.tile(np.eye(4), (2, 1, 1))
    for pose, turn, shift in zip(poses, turns, shifts, strict=True):
        pose[:3, :3], pose[:3, 3] = cv2.Rodrigues(turn)[0], shift.ravel()
    return poses
