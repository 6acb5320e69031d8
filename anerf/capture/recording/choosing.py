"""Which frames of a recording are kept: all that are lit, or as many as fit, evenly along the way."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from anerf.capture.markers.detection import without_dots
from anerf.capture.recording.playback import Frame
from anerf.errors import require

MOST_FRAMES, _MOST_BYTES = 160, 300e6  # However long the recording. Training reads no more pixels than these.
_THUMBNAIL = (32, 18)
_DOT_HEIGHT = 4  # Grey levels above all that surrounds it, which neither noise nor an edge reaches.
_FEWEST_DOTS = 5e-4  # As a share of the pixels.
_DIMMEST = 0.25  # Of the dots in a good frame.


@dataclass(frozen=True, eq=False)
class Chosen:
    number: int  # From 0.
    time: float
    frame: Frame
    dots: float
    merit: float  # Comparable only between frames that look alike.
    look: Float[np.ndarray, "thumbnail"]


def choose_frames(frames: Iterable[tuple[float, Frame]], source: str) -> tuple[list[Chosen], int]:
    """And how many there were."""
    kept, total, lit = list[Chosen](), 0, 0
    for total, (time, frame) in enumerate(frames, 1):
        if (dots := _share_of_dots(frame[0])) >= _FEWEST_DOTS:
            lit += 1
            kept.append(Chosen(total - 1, time, frame, dots, dots * _crispness(frame[0]), _look(frame[0])))
        if len(kept) > min(MOST_FRAMES, _MOST_BYTES / frame.nbytes):
            del kept[_least_missed(kept)]
    require(
        lit >= 2,
        f"{lit} of the {total} infrared frames of {source} show the projector's dots: turn the emitter on, "
        "raise its power or the exposure, and record again",
    )
    good = np.quantile([each.dots for each in kept], 0.8)
    return [each for each in kept if each.dots >= _DIMMEST * good], total


def _least_missed(kept: list[Chosen]) -> int:
    """The one that is nearest to its two neighbours, in looks and in time, and is worse than they.

    Looks tell a pause. But from above they change little, however far the camera goes.
    """
    looks, numbers = np.diff([each.look for each in kept], axis=0), np.diff([each.number for each in kept])
    gaps = np.linalg.norm(looks, axis=1) * numbers
    merits = np.array([each.merit for each in kept]) + 1e-9
    return 1 + int(((gaps[:-1] + gaps[1:]) * merits[1:-1] / (merits[:-2] + merits[2:])).argmin())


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
    thumbnail = np.sqrt(cv2.resize(image, _THUMBNAIL, interpolation=cv2.INTER_AREA), dtype=np.float32).ravel()
    return thumbnail / np.linalg.norm(thumbnail)
