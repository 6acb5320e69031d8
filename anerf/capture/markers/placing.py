"""Gives poses to a capture that has none."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from anerf.capture.conventions import OURS
from anerf.capture.distortion import Undistortion
from anerf.capture.images import read_intensity
from anerf.capture.limits import MAX_SEARCHED_PIXELS
from anerf.capture.markers.detection import Picture, to_picture
from anerf.capture.markers.poses import MarkerPoses
from anerf.capture.markers.sighting import Shot
from anerf.capture.markers.survey import survey
from anerf.capture.parallel import on_threads
from anerf.capture.types import CaptureFiles, ViewFiles
from anerf.errors import first_few, require
from anerf.findings import Finding

_MOST_SIZE_ERROR = 0.01


def placed(capture: CaptureFiles, size: float | None, known: MarkerPoses | None) -> CaptureFiles:
    """Without the views that cannot be placed. Markers are looked for unless the views' poses are `known`."""
    views = {f"{split}/{view.name}": view for split, files in capture.splits.items() for view in files}
    if known is None or known.world_from_camera.keys() != views.keys():
        known = _find_poses(views, size, str(capture.folder))
    splits = {
        split: [
            view.at(np.array(pose))
            for view in files
            if (pose := known.world_from_camera[f"{split}/{view.name}"])
        ]
        for split, files in capture.splits.items()
    }
    require(
        splits["train"], f"the markers of {capture.folder} place no training view: add views that show them"
    )
    findings = [*capture.findings, *known.findings]
    return replace(capture, splits=splits, convention=OURS, has_poses=True, markers=known, findings=findings)


def _find_poses(views: Mapping[str, ViewFiles], given_size: float | None, source: str) -> MarkerPoses:
    labels = list(views)
    imagers = [(index, imager) for index, view in enumerate(views.values()) for imager in view.imagers]
    is_stereo = len(imagers) > len(views)
    require(
        is_stereo or given_size,
        f"{source} has no poses: add them or, if it shows markers, give the side of their black square in "
        "metres as data.markers.size, since one imager cannot tell it",
    )
    pixels = sum(imager.camera.intrinsics.width * imager.camera.intrinsics.height for _, imager in imagers)
    require(
        pixels <= MAX_SEARCHED_PIXELS,
        f"{source} has {pixels // 10**6} megapixels to search for markers, and the limit is "
        f"{MAX_SEARCHED_PIXELS // 10**6}: keep a well-spread part of its views",
    )
    shots = on_threads(lambda each: Shot(each[0], each[1].camera, _picture(each[1])), imagers, "reading")
    found = survey(shots, None if is_stereo else given_size, source)

    findings = [
        Finding("markers", [labels[i] for i in indices], reason, is_fault=False, done="left out")
        for reason, indices in _by_reason(found.left_out).items()
    ]
    for reason, markers in _by_reason(found.unused).items():
        message = f"the markers numbered {first_few(list(map(str, markers)))} {reason}"
        findings.append(Finding("markers", [], message, is_fault=False, done="not used"))
    size, poses = found.bundle.size, found.bundle.world_from_view
    if given_size and abs(size / given_size - 1) > _MOST_SIZE_ERROR:
        message = (
            f"the two imagers make the markers {1000 * size:.2f} mm wide, but data.markers.size is "
            f"{1000 * given_size:.2f} mm: measure the black square again, or calibrate the camera"
        )
        findings.append(Finding("markers", [], message, is_fault=False, done="the imagers' scale is used"))
    by_label = {label: poses[i].tolist() if i in poses else None for i, label in enumerate(labels)}
    return MarkerPoses(str(found.family), len(found.bundle.corners), size, found.miss, findings, by_label)


def _picture(files: ViewFiles) -> Picture:
    """From the on image: the dots cost little accuracy, and in a dark room the off image shows nothing."""
    path = files.on if files.needs_on else files.off or files.on
    image = read_intensity(path, files.sensor, files.orientation, keep=True)[0]
    return to_picture(
        Undistortion(files.camera.intrinsics, files.distortion)(image) if files.distortion else image
    )


def _by_reason(reasons: Mapping[int, str]) -> dict[str, list[int]]:
    return {why: [key for key in reasons if reasons[key] == why] for why in reasons.values()}
