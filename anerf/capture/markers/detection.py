"""Finds markers to about a pixel, and says which of OpenCV's dictionaries they are from."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from jaxtyping import Bool, Float, Shaped, UInt8

Picture = UInt8[np.ndarray, "height width"]

# Each of the 1000s holds the smaller dictionaries of its grid. Longer codes come first, and win a tie.
DICTIONARIES = (
    *("7X7_1000", "APRILTAG_36h11", "APRILTAG_36h10", "ARUCO_MIP_36h12", "6X6_1000"),
    *("APRILTAG_25h9", "5X5_1000", "ARUCO_ORIGINAL", "APRILTAG_16h5", "4X4_1000"),
)
# In the detector's order, for a marker of side 1 that lies face up in z = 0.
SQUARE = np.array([[-0.5, 0.5], [0.5, 0.5], [0.5, -0.5], [-0.5, -0.5]])
_DOTS_ACROSS = 300  # A projector's dot is about this many times narrower than the image.
_PICTURES_TRIED = 6


def to_picture(image: Shaped[np.ndarray, "height width"]) -> Picture:
    """Whatever the exposure. The root evens out the dots, which are as much brighter as the paper is."""
    white = float(np.percentile(image[::8, ::8], 99.9)) or 1.0
    return cv2.convertScaleAbs(cv2.sqrt(np.maximum(image, 0, dtype=np.float32)), alpha=255 / white**0.5)


def find_dictionary(pictures: Sequence[Picture]) -> str | None:
    """The one in which most markers read without a wrong bit. Tries a few pictures at a time."""
    stride = -(-len(pictures) // _PICTURES_TRIED)
    votes = dict.fromkeys(DICTIONARIES, 0)
    for start in range(stride):
        for picture in pictures[start::stride]:
            for name in DICTIONARIES:
                votes[name] += len(_detect(without_dots(picture), name, correction=0))
        if max(votes.values()) >= _PICTURES_TRIED:
            break
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def detect(picture: Picture, dictionary: str) -> tuple[dict[int, Float[np.ndarray, "4 2"]], set[int]]:
    """Corners by marker, and the markers of which the picture shows more than one copy."""
    corners: dict[int, Float[np.ndarray, "4 2"]] = {}
    repeated = set()
    # Dots break up a marker's outline, and removing them blots out a distant marker's bits.
    for marker, found in (*_detect(picture, dictionary), *_detect(without_dots(picture), dictionary)):
        first = corners.setdefault(marker, found)
        if np.linalg.norm(found.mean(0) - first.mean(0)) > np.ptp(first, axis=0).min() / 2:
            repeated.add(marker)
    return corners, repeated


@cache
def cells_of(dictionary: str, marker: int) -> Bool[np.ndarray, "side side"]:
    """True where white, with the black border."""
    codes = _codes(dictionary)
    return cv2.aruco.generateImageMarker(codes, marker, codes.markerSize + 2) > 0


def _codes(dictionary: str) -> cv2.aruco.Dictionary:
    return cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, f"DICT_{dictionary}"))


def without_dots(picture: Picture) -> Picture:
    width = max(picture.shape) // _DOTS_ACROSS | 1
    return cv2.morphologyEx(picture, cv2.MORPH_OPEN, np.ones((width, width), np.uint8))


def _detect(
    picture: Picture, dictionary: str, correction: float = 0.6
) -> list[tuple[int, Float[np.ndarray, "4 2"]]]:
    settings = cv2.aruco.DetectorParameters()
    settings.adaptiveThreshWinSizeMin = settings.adaptiveThreshWinSizeMax = max(15, max(picture.shape) // 50)
    settings.errorCorrectionRate = correction
    corners, markers, _ = cv2.aruco.ArucoDetector(_codes(dictionary), settings).detectMarkers(picture)
    return [(int(markers.flat[i]), found.reshape(4, 2).astype(float)) for i, found in enumerate(corners)]
