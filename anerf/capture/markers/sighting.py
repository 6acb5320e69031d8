"""Every marker that can be trusted, in every picture of a capture."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from anerf.adjustment.depths import spread_over
from anerf.adjustment.optics import Optics, Velocity
from anerf.capture.markers.bundle import Bundle, Sighting
from anerf.capture.markers.detection import Family, Picture, detect, find_family, to_picture
from anerf.capture.markers.edges import fit_outlines
from anerf.capture.parallel import on_threads
from anerf.errors import require
from anerf.geometry.camera import Camera
from anerf.geometry.images import Image

NO_MARKERS = (
    "print markers with `anerf markers`, and scatter them so that every view sees three or more. Any under "
    "20 pixels across are too small"
)
_STILL = 2.0  # Pixels.
_LOOKS = 16, 4  # Views in which a family is sought: with one imager, and with two, which can do without.
_BOTH = 16  # Views whose right imager is searched too. In the others, it is known where to look.

Guesses = Mapping[int, Float[np.ndarray, "4 2"]]


@dataclass(frozen=True, eq=False)
class Shot:
    view: int
    imager: Camera  # A pinhole camera, in the frame of the view's left imager.
    image: Callable[[], Image]

    def sightings(self, picture: Picture, family: Family, guesses: Guesses) -> list[Sighting]:
        outlines = fit_outlines(picture, family, guesses)
        return [Sighting(self.view, self.imager, marker, outline) for marker, outline in outlines.items()]


@dataclass(frozen=True, eq=False)
class Sighted:
    family: Family | None
    sightings: list[Sighting]
    unused: dict[int, str]  # Why, for each marker that would mislead.

    @property
    def lack(self) -> str:
        """Why there are no sightings."""
        if self.family is None:
            return "it shows no ArUco or AprilTag markers"
        return "it has too few markers that are sharp, differ from each other, and move from view to view"


def sight_markers(views: Sequence[Sequence[Shot]], source: str) -> Sighted:
    looks = spread_over(len(views), _LOOKS[len(views[0]) - 1])
    if (family := find_family([to_picture(views[view][0].image()) for view in looks])) is None:
        return Sighted(None, [], {})
    require(
        not family.mirrored,
        f"the markers of {source} are mirrored: turn the camera's mirroring off, or flip the images back. If "
        "it is the print that is mirrored, print it again",
    )

    def in_shot(shot: Shot) -> tuple[list[Sighting], set[int]]:
        corners, repeated = detect(picture := to_picture(shot.image()), family)
        return shot.sightings(picture, family, corners), repeated

    rights = (shot for view in spread_over(len(views), _BOTH) for shot in views[view][1:])
    found = on_threads(in_shot, [*(shots[0] for shots in views), *rights], "finding markers")
    sightings = [sighting for each, _ in found for sighting in each]
    unused = dict.fromkeys(_still_markers(sightings), "stay still in the image")
    unused |= {marker: "are there twice" for _, repeated in found for marker in repeated}
    sightings = [sighting for sighting in sightings if sighting.marker not in unused]
    are_enough = len({sighting.view for sighting in sightings if not sighting.imager.position.any()}) >= 2
    return Sighted(family, sightings if are_enough else [], dict(sorted(unused.items())))


def sight_more(
    views: Sequence[Sequence[Shot]],
    found: Sighted,
    bundle: Bundle,
    optics: Optics,
    velocities: Mapping[int, Velocity],
) -> list[Sighting]:
    """Those that were `found`, and the rest of the bundle's markers wherever they show."""
    seen = {(each.view, each.imager, each.marker) for each in found.sightings}

    def in_shot(shot: Shot) -> list[Sighting]:
        left = views[shot.view][0].imager
        imager = optics.imager(shot.imager, None if shot.imager is left else left, velocities[shot.view])
        expected = _expected(imager.moved(bundle.world_from_view[shot.view]), bundle)
        guesses = {
            marker: at for marker, at in expected.items() if (shot.view, shot.imager, marker) not in seen
        }
        return (
            shot.sightings(to_picture(shot.image()), found.family, guesses)
            if guesses and found.family
            else []
        )

    further = on_threads(
        in_shot, [shot for view in bundle.world_from_view for shot in views[view]], "finding markers"
    )
    return found.sightings + [sighting for each in further for sighting in each]


def _expected(camera: Camera, bundle: Bundle) -> Guesses:
    expected = {}
    for marker, corners in bundle.corners.items():
        pixels, depths = camera.project(camera.as_if_flawless(corners))
        faces_it = np.cross(corners[1] - corners[2], corners[3] - corners[2]) @ (camera.position - corners[2])
        if faces_it > 0 and depths.min() > bundle.size and camera.intrinsics.contains(pixels).any():
            expected[marker] = pixels
    return expected


def _still_markers(sightings: Sequence[Sighting]) -> list[int]:
    """Those beside a turntable would say that the camera never moved."""
    tracks = defaultdict(list)
    for sighting in sightings:
        if not sighting.imager.position.any():
            tracks[sighting.marker].append(sighting.outline.corners)
    return [
        marker for marker, track in tracks.items() if len(track) >= 3 and np.ptp(track, axis=0).max() < _STILL
    ]
