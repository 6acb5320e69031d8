"""Do the cameras face one object? If a pose does not, would it when read in another convention?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import get_args

import cv2
import numpy as np
from jaxtyping import Float

from anerf.capture.conventions import Axes, Direction, PoseConvention
from anerf.capture.types import View
from anerf.findings import Finding, about
from anerf.geometry.bounds import nearest_point_to_lines

_BENEFIT_OF_DOUBT = 8  # Degrees by which another reading must aim better than the declared one.
_WELL_AIMED, _LOST = 12, 35  # Degrees between a line of sight and the object.
_PARALLEL = 0.004  # A spread of about five degrees.
_MOST_DISTANCE_RATIO = 7
_PAIRS = 24


@dataclass(frozen=True, eq=False)
class Aim:
    findings: list[Finding]
    centre: Float[np.ndarray, "3"] | None  # What the cameras face; None if they are parallel.


@dataclass(frozen=True, eq=False)
class _Sights:
    """Each view's line of sight in the world, by one reading of the poses."""

    origins: Float[np.ndarray, "views 3"]
    directions: Float[np.ndarray, "views 3"]

    @property
    def spread(self) -> float:
        """0 for parallel lines, 1 for lines that point every way."""
        return float(1 - np.linalg.norm(self.directions.mean(0)))

    def distances(self, point: Float[np.ndarray, "3"]) -> Float[np.ndarray, "views"]:
        return np.linalg.norm(point - self.origins, axis=1).clip(min=1e-12)

    def misses(self, point: Float[np.ndarray, "3"]) -> Float[np.ndarray, "views"]:
        """Degrees between each line and the way to `point`."""
        cosines = ((point - self.origins) * self.directions).sum(1) / self.distances(point)
        return np.degrees(np.arccos(cosines.clip(-1, 1)))

    def mean_miss(self, point: Float[np.ndarray, "3"]) -> float:
        return float(self.misses(point).clip(max=_LOST).mean())

    def meeting_points(self) -> list[Float[np.ndarray, "3"]]:
        """Of all lines, and of some pairs of them: a pair is free of the other views' faults."""
        random, views = np.random.default_rng(0), len(self.origins)
        groups = [np.arange(views), *(random.choice(views, 2, replace=False) for _ in range(_PAIRS))]
        return [nearest_point_to_lines(self.origins[group], self.directions[group]) for group in groups]


def check_poses(views: Mapping[str, View], declared: PoseConvention) -> Aim:
    written = declared.from_ours(np.array([view.camera.world_from_camera for view in views.values()]))
    in_camera = np.array([_line_of_sight(view) for view in views.values()])
    readings = _readings(declared)
    sights = [
        _Sights(poses[:, :3, 3], np.einsum("vij,vj->vi", poses[:, :3, :3], in_camera))
        for poses in (reading.to_ours(written) for reading in readings)
    ]
    if index := _better_reading_of_all(sights[:4]):
        what, keys = _difference(readings[index], declared)
        return Aim([Finding("poses", [], f"the poses are {what}: give {keys}")], None)
    if sights[0].spread < _PARALLEL:
        return Aim([], None)

    centre = min(sights[0].meeting_points(), key=lambda point: _costs(sights, point).min(0).sum())
    costs, labels = _costs(sights, centre), np.array(list(views))
    lost = costs.min(0) >= _LOST
    # With the object in its frame, a view's mask may be what is wrong. Only its images can tell.
    astray = lost & [view.mask is not None and _mask_is_astray(view, centre) for view in views.values()]
    astray &= 4 * lost.sum() <= len(views)
    message = "the camera faces away from what the others see: correct its pose, or remove the view"
    findings = about("poses", labels[lost & ~astray].tolist(), message)
    message = "the mask is not where the other views see the object: check the mask and the pose"
    findings += [replace(found, is_fault=False) for found in about("masks", labels[astray].tolist(), message)]
    for index, reading in enumerate(readings[1:], 1):
        findings += about(
            "poses" if reading.units == declared.units else "units",
            labels[~lost & (costs.argmin(0) == index)].tolist(),
            f"the pose is {_difference(reading, declared)[0]}: write it like the others ({declared})",
        )
    return Aim(findings, centre)


def mask_miss(views: Sequence[View]) -> float:
    """Mean degrees by which the lines through the masks' middles miss one point; 0 with too few masks."""
    masked = [view for view in views if view.mask is not None]
    if len(masked) < 3:
        return 0.0
    directions = [view.camera.rotation @ _line_of_sight(view) for view in masked]
    lines = _Sights(np.array([view.camera.position for view in masked]), np.array(directions))
    return min(map(lines.mean_miss, lines.meeting_points()))


def _better_reading_of_all(sights: list[_Sights]) -> int:
    """The index of the reading in which the cameras face one point. The declared one, 0, wins a tie."""
    misses = np.array([min(map(lines.mean_miss, lines.meeting_points())) for lines in sights])
    spreads = np.array([lines.spread for lines in sights])
    aims_better = misses + _BENEFIT_OF_DOUBT < misses[0]
    # Inverting a ring of upright cameras makes them parallel, and parallel lines all face a distant point.
    surrounds_better = spreads > 4 * max(spreads[0], _PARALLEL)
    better = (misses < _WELL_AIMED) & (aims_better | surrounds_better)
    better &= spreads > spreads[0] / 4
    return int(np.where(better, misses, np.inf).argmin())


def _costs(sights: list[_Sights], centre: Float[np.ndarray, "3"]) -> Float[np.ndarray, "readings views"]:
    """How badly each reading of each pose fits an object at `centre`, in degrees up to `_LOST`."""
    costs = np.array([lines.misses(centre) for lines in sights])
    costs[1:] += _BENEFIT_OF_DOUBT
    # With the object at the origin, a slip of units moves a camera along its own line of sight.
    distances = np.array([lines.distances(centre) for lines in sights])
    typical = np.quantile(distances[0], 0.5, method="lower")
    costs[np.abs(np.log(distances / typical)) > np.log(_MOST_DISTANCE_RATIO)] = _LOST
    return costs.clip(max=_LOST)


def _readings(declared: PoseConvention) -> list[PoseConvention]:
    """The declared one, the three other directions and axes, then the two slips of units."""
    turned = [
        replace(declared, direction=direction, axes=axes)
        for direction, axes in product(get_args(Direction), get_args(Axes))
    ]
    scaled = [replace(declared, units=declared.metres_per_unit * factor) for factor in (1e-3, 1e3)]
    return [declared, *(reading for reading in turned if reading != declared), *scaled]


def _difference(reading: PoseConvention, declared: PoseConvention) -> tuple[str, str]:
    """In words, and as overrides."""
    if reading.units != declared.units:
        size = "large" if reading.metres_per_unit < declared.metres_per_unit else "small"
        what = f"1000 times too {size} in translation (millimetres mixed with metres)"
        return what, f"data.poses.units={reading.units:g}"
    changes = {}
    if reading.direction != declared.direction:
        changes[f"inverted ({reading.direction})"] = f"data.poses.direction={reading.direction}"
    if reading.axes != declared.axes:
        changes[f"in {reading.axes} axes"] = f"data.poses.axes={reading.axes}"
    return " and ".join(changes), " ".join(changes.values())


def _mask_is_astray(view: View, point: Float[np.ndarray, "3"]) -> bool:
    """Whether `point` is in the image, but far from the mask."""
    is_far = (
        _Sights(view.camera.position[None], (view.camera.rotation @ _line_of_sight(view))[None]).misses(point)
        >= _LOST
    )
    return bool(is_far[0] and view.camera.intrinsics.contains(view.camera.project(point)[0]))


def _line_of_sight(view: View) -> Float[np.ndarray, "3"]:
    """Towards the middle of the mask, or else of the image, in the camera's frame."""
    lens = view.camera.intrinsics
    pixel = np.array([lens.width - 1, lens.height - 1]) / 2
    if view.mask is not None:
        moments = cv2.moments(view.mask.astype(np.float32, copy=False))
        pixel = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    direction = lens.unproject(pixel)
    return direction / np.linalg.norm(direction)
