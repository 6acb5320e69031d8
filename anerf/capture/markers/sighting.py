"""Every marker that can be trusted, in every picture of a capture."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from anerf.capture.markers.bundle import Sighting
from anerf.capture.markers.detection import Family, Picture, detect, find_family
from anerf.capture.markers.edges import fit_outlines
from anerf.capture.parallel import on_threads
from anerf.errors import AnerfError, require
from anerf.geometry.camera import Camera

_STILL = 2.0  # Pixels.
_CURE = (
    "print some with `anerf markers`, and scatter them so that every view sees three or more. Any under 20 "
    "pixels across are too small"
)


@dataclass(frozen=True, eq=False)
class Shot:
    view: int
    imager: Camera  # A pinhole camera, in the frame of the view's left imager.
    picture: Picture

    def sightings(self, family: Family, guesses: Mapping[int, Float[np.ndarray, "4 2"]]) -> list[Sighting]:
        outlines = fit_outlines(self.picture, family, guesses)
        return [Sighting(self.view, self.imager, marker, outline) for marker, outline in outlines.items()]


@dataclass(frozen=True, eq=False)
class Sighted:
    family: Family
    sightings: list[Sighting]
    unused: dict[int, str]  # Why, for each marker that would mislead.


def sight_markers(shots: Sequence[Shot], source: str) -> Sighted:
    family = find_family([shot.picture for shot in shots])
    if family is None:
        raise AnerfError(f"{source} has no poses, and shows no ArUco or AprilTag markers: {_CURE}")
    require(
        not family.mirrored,
        f"the markers of {source} are mirrored: turn the camera's mirroring off, or flip the images back. If "
        "it is the print that is mirrored, print it again",
    )

    def in_shot(shot: Shot) -> tuple[list[Sighting], set[int]]:
        corners, repeated = detect(shot.picture, family)
        return shot.sightings(family, corners), repeated

    found = on_threads(in_shot, shots, "finding markers")
    sightings = [sighting for each, _ in found for sighting in each]
    unused = dict.fromkeys(_still_markers(sightings), "stay still in the image")
    unused |= {marker: "are there twice" for _, repeated in found for marker in repeated}
    sightings = [sighting for sighting in sightings if sighting.marker not in unused]
    require(
        len({sighting.view for sighting in sightings}) >= 2,
        f"{source} has no poses, and too few markers that are sharp, differ from each other, and move in the "
        f"image from view to view: {_CURE}",
    )
    return Sighted(family, sightings, dict(sorted(unused.items())))


def _still_markers(sightings: Sequence[Sighting]) -> list[int]:
    """Those beside a turntable would say that the camera never moved."""
    tracks = defaultdict(list)
    for sighting in sightings:
        if not sighting.imager.position.any():
            tracks[sighting.marker].append(sighting.outline.corners)
    return [
        marker for marker, track in tracks.items() if len(track) >= 3 and np.ptp(track, axis=0).max() < _STILL
    ]
