"""Which frames of a recording become views: lit by the projector, sharp, and well spread."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from anerf.capture.markers.chaining import chain
from anerf.capture.markers.detection import to_picture, without_dots
from anerf.capture.markers.sighting import Shot, sight_markers
from anerf.capture.recording.playback import Frame
from anerf.errors import require
from anerf.geometry.camera import Camera, Intrinsics

MOST_VIEWS = 32
_SHORTLIST = 96  # The frames in memory, however long the recording.
_THUMBNAIL = (32, 18)
_DOT_HEIGHT = 4  # Grey levels above all that surrounds it, which neither noise nor an edge reaches.
_FEWEST_DOTS = 5e-4  # As a share of the pixels.
_DIMMEST = 0.25  # Of the dots in a good frame.
_MOST_BLUR = 1.25  # Times that of the sharpest frames. A smear of about five pixels reaches it.
_LEAST_STEP = 0.2  # Between two views, in sides of a marker.


@dataclass(frozen=True, eq=False)
class _Candidate:
    number: int
    frame: Frame
    dots: float
    merit: float  # Comparable only between frames that look alike.
    look: Float[np.ndarray, "thumbnail"]


def choose_frames(frames: Iterable[Frame], lens: Intrinsics, source: str) -> tuple[dict[int, Frame], int]:
    """The chosen frames by their number from 0, and how many there were."""
    shortlist, counts = _Shortlist(), Counter[bool]()
    for number, frame in enumerate(frames):
        dots = _share_of_dots(frame[0])
        counts[dots >= _FEWEST_DOTS] += 1
        if dots >= _FEWEST_DOTS:
            shortlist.offer(_Candidate(number, frame, dots, dots * _crispness(frame[0]), _look(frame[0])))
    require(
        counts[True] >= 2,
        f"{counts[True]} of the {counts.total()} infrared frames of {source} show the projector's dots: turn "
        "the emitter on, raise its power or the exposure, and record again",
    )
    good = np.quantile([candidate.dots for candidate in shortlist.candidates], 0.8)
    lit = {each.number: each.frame for each in shortlist.candidates if each.dots >= _DIMMEST * good}
    return {number: lit[number] for number in _sharp_and_spread(lit, lens, source)}, counts.total()


class _Shortlist:
    """When it is full, the worse of the two frames that look most alike makes room."""

    def __init__(self) -> None:
        self.candidates: list[_Candidate] = []
        self._gaps = np.full((_SHORTLIST, _SHORTLIST), np.inf)
        self._looks = np.zeros((_SHORTLIST, np.prod(_THUMBNAIL)), np.float32)
        self._free = 0

    def offer(self, candidate: _Candidate) -> None:
        slot, candidates = self._free, self.candidates
        candidates[slot : slot + 1], self._looks[slot] = [candidate], candidate.look
        gaps = np.square(self._looks[: len(candidates)] - candidate.look).sum(1)
        gaps[slot] = np.inf
        self._gaps[slot, : len(gaps)] = self._gaps[: len(gaps), slot] = gaps
        self._free = len(candidates)
        if self._free == _SHORTLIST:
            twins = divmod(int(self._gaps.argmin()), _SHORTLIST)
            self._free = min(twins, key=lambda twin: candidates[twin].merit)


def _sharp_and_spread(frames: dict[int, Frame], lens: Intrinsics, source: str) -> list[int]:
    """The dots move with the camera and stay sharp, so a smear is told by the markers' edges."""
    left = Camera(lens, np.eye(4))
    shots = [Shot(number, left, to_picture(frames[number][0])) for number in sorted(frames)]
    sightings, edges = sight_markers(shots, source).sightings, defaultdict(list)
    for sighting in sightings:
        edges[sighting.view].append(sighting.outline.blur)
    blurs = {number: np.median(widths) for number, widths in edges.items()}
    limit = _MOST_BLUR * np.quantile(list(blurs.values()), 0.2)
    poses = chain([sighting for sighting in sightings if blurs[sighting.view] <= limit], 1.0).world_from_view
    places = {number: poses[number][:3, 3] for number in sorted(poses, key=blurs.__getitem__)}
    step = _LEAST_STEP
    while len(chosen := _apart(places, step)) > MOST_VIEWS:
        step *= 1.03
    require(
        len(chosen) >= 2,
        f"the markers of {source} give only one sharp view: walk slowly round the object, with three or "
        "more markers in sight all the way",
    )
    return sorted(chosen)


def _apart(places: dict[int, Float[np.ndarray, "3"]], step: float) -> list[int]:
    """Each in turn, unless it is within `step` of one that was taken."""
    taken: list[int] = []
    for number, place in places.items():
        if all(math.dist(place, places[other]) > step for other in taken):
            taken.append(number)
    return taken


def _share_of_dots(image: UInt8[np.ndarray, "height width"]) -> float:
    """The emitter's metadata can be the opposite of the picture, so only pixels are trusted."""
    radius = max(2, round(max(image.shape) / 400))
    ring = cv2.circle(np.zeros((2 * radius + 1,) * 2, np.uint8), (radius, radius), radius, [1])
    smooth = cv2.GaussianBlur(image, (3, 3), 0)
    return np.count_nonzero(cv2.subtract(smooth, cv2.dilate(smooth, ring)) > _DOT_HEIGHT) / image.size


def _crispness(image: UInt8[np.ndarray, "height width"]) -> float:
    """Of the scene under the dots, along the axis that is smeared more."""
    scene = without_dots(image)
    across, down = (scene[::2, 2:], scene[::2, :-2]), (scene[2::2], scene[:-2:2])
    return min(cv2.norm(*pair, cv2.NORM_L2SQR) for pair in (across, down))


def _look(image: UInt8[np.ndarray, "height width"]) -> Float[np.ndarray, "thumbnail"]:
    """The same at any exposure."""
    sparse = image[::4, ::4].astype(np.float32)
    thumbnail = np.sqrt(cv2.resize(sparse, _THUMBNAIL, interpolation=cv2.INTER_AREA)).ravel()
    return thumbnail / np.linalg.norm(thumbnail)
