"""Finds markers to about a pixel, and says which family they are of."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import cv2
import numpy as np
from jaxtyping import Bool, Float, Shaped, UInt8

Picture = UInt8[np.ndarray, "height width"]

# Each of the 1000s holds the smaller dictionaries of its grid.
DICTIONARIES = (
    *("7X7_1000", "APRILTAG_36h11", "APRILTAG_36h10", "ARUCO_MIP_36h12", "6X6_1000"),
    *("APRILTAG_25h9", "5X5_1000", "ARUCO_ORIGINAL", "APRILTAG_16h5", "4X4_1000"),
)
# In the detector's order, for a marker of side 1 that lies face up in z = 0.
SQUARE = np.array([[-0.5, 0.5], [0.5, 0.5], [0.5, -0.5], [-0.5, -0.5]])
_DOTS_ACROSS = 300  # A projector's dot is about this many times narrower than the image.
_ENOUGH_BITS = 100
_LEAST_LIKENESS = 0.75  # Markers have 0.8 to 1, and squares that read as one on the wrong grid 0.5 to 0.7.


@dataclass(frozen=True)
class Family:
    dictionary: str
    border: int = 1  # In cells. Kalibr's AprilGrid has two.
    inverted: bool = False  # White on black.
    mirrored: bool = False

    def __str__(self) -> str:
        return self.dictionary + " with a double border" * (self.border == 2) + ", inverted" * self.inverted


def to_picture(image: Shaped[np.ndarray, "height width"]) -> Picture:
    """Whatever the exposure. The root evens out the dots, which are as much brighter as the paper is."""
    white = float(np.percentile(image[::8, ::8], 99.9)) or 1.0
    return cv2.convertScaleAbs(cv2.sqrt(np.maximum(image, 0, dtype=np.float32)), alpha=255 / white**0.5)


def pyramid(picture: Picture) -> dict[int, Picture]:
    """Coarsest first, by the factor that gives a pixel's place in the whole picture.

    The detector and the fit allow for so many pixels of blur and bend, which a large photograph exceeds.
    """
    levels = [picture]
    while max(levels[-1].shape) > 2000:
        levels.append(cv2.pyrDown(levels[-1]))
    return {2**index: level for index, level in reversed(list(enumerate(levels)))}


def find_family(pictures: Sequence[Picture]) -> Family | None:
    """The one that explains the most: a marker counts for the bits of its code that chance would not give."""
    some, bits = pictures[:: -(-len(pictures) // 16)], Counter[Family]()
    stride = -(-len(some) // 4)  # Four at a time, from all over the capture.
    for start in range(stride):
        for levels in zip(*(pyramid(picture).values() for picture in some[start::stride]), strict=False):
            for level in levels:
                for family in _exact_readings(level):
                    codes = _codes(family.dictionary)
                    bits[family] += codes.markerSize**2 - round(math.log2(4 * len(codes.bytesList)))
            if max(bits.values(), default=0) >= _ENOUGH_BITS:
                return _likeliest(bits)
    return _likeliest(bits) if bits else None


def detect(picture: Picture, family: Family) -> tuple[dict[int, Float[np.ndarray, "4 2"]], set[int]]:
    """Corners by marker, and the markers of which the picture shows more than one copy."""
    corners: dict[int, Float[np.ndarray, "4 2"]] = {}
    repeated = set()
    for factor, level in pyramid(picture).items():
        for version in _versions(level):
            for _, marker, found in _detect(_as_printed(version, family), [family], correction=0.6):
                first = corners.setdefault(marker, factor * found)
                if np.linalg.norm(factor * found.mean(0) - first.mean(0)) > np.ptp(first, axis=0).min() / 2:
                    repeated.add(marker)
    return corners, repeated


@cache
def cells_of(family: Family, marker: int) -> Bool[np.ndarray, "side side"]:
    """True where it has the colour of the paper, which its border has not."""
    codes = _codes(family.dictionary)
    side = codes.markerSize + 2 * family.border
    return cv2.aruco.generateImageMarker(codes, marker, side, borderBits=family.border) > 0


def without_dots(picture: Picture) -> Picture:
    width = max(picture.shape) // _DOTS_ACROSS | 1
    return cv2.morphologyEx(picture, cv2.MORPH_OPEN, np.ones((width, width), np.uint8))


def _versions(picture: Picture) -> tuple[Picture, Picture]:
    """Dots break up a marker's outline. Removing them blots out small bits, and joins a grid's corners."""
    return picture, without_dots(picture)


def _exact_readings(picture: Picture) -> Iterator[Family]:
    either = (False, True)
    for version, mirrored, inverted, border in product(_versions(picture), either, either, (1, 2)):
        families = [Family(name, border, inverted, mirrored) for name in DICTIONARIES]
        printed = _as_printed(version, families[0])
        for family, marker, corners in _detect(printed, families, correction=0):
            if _likeness(printed, cells_of(family, marker), corners) > _LEAST_LIKENESS:
                yield family


def _as_printed(picture: Picture, family: Family) -> Picture:
    picture = ~picture if family.inverted else picture
    return np.ascontiguousarray(picture[:, ::-1]) if family.mirrored else picture


def _likeness(
    picture: Picture, cells: Bool[np.ndarray, "side side"], corners: Float[np.ndarray, "4 2"]
) -> float:
    """The detector asks only for most of each cell, so a short code reads on many a square that it is not."""
    drawn = np.kron(cells, np.ones((4, 4)))
    square = (SQUARE * [1, -1] + 0.5) * len(drawn) - 0.5
    to_square = cv2.getPerspectiveTransform(corners.astype(np.float32), square.astype(np.float32))
    return np.corrcoef(cv2.warpPerspective(picture, to_square, drawn.shape).ravel(), drawn.ravel())[0, 1]


def _likeliest(bits: Counter[Family]) -> Family:
    """In some dictionaries, every marker's mirror image is a marker too."""
    [(best, most)] = bits.most_common(1)
    plain = replace(best, mirrored=False)
    return plain if bits[plain] > 0.75 * most else best


@cache
def _codes(dictionary: str) -> cv2.aruco.Dictionary:
    return cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, f"DICT_{dictionary}"))


def _detect(
    picture: Picture, families: Sequence[Family], correction: float
) -> list[tuple[Family, int, Float[np.ndarray, "4 2"]]]:
    """The families may differ only in their dictionary."""
    settings = cv2.aruco.DetectorParameters()
    settings.adaptiveThreshWinSizeMin = settings.adaptiveThreshWinSizeMax = max(15, max(picture.shape) // 50)
    settings.errorCorrectionRate, settings.markerBorderBits = correction, families[0].border
    detector = cv2.aruco.ArucoDetector([_codes(family.dictionary) for family in families], settings)
    corners, markers, _, kinds = detector.detectMarkersMultiDict(picture)
    return [
        (families[int(kinds.flat[i])], int(markers.flat[i]), found.reshape(4, 2).astype(float))
        for i, found in enumerate(corners)
    ]
