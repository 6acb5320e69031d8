"""Gives poses to a capture that has none."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from anerf.adjustment.causes import causes
from anerf.adjustment.optics import Optics
from anerf.capture.conventions import OURS
from anerf.capture.distortion import Undistortion
from anerf.capture.images import read_intensity
from anerf.capture.limits import MAX_SEARCHED_PIXELS
from anerf.capture.markers.sighting import Shot
from anerf.capture.posing.poses import FoundRig
from anerf.capture.posing.survey import Survey, survey
from anerf.capture.types import CaptureFiles, ViewFiles
from anerf.errors import first_few, require
from anerf.findings import Finding
from anerf.geometry.images import Image

_MOST_SIZE_ERROR = 0.01


def placed(capture: CaptureFiles, size: float | None, known: FoundRig | None) -> CaptureFiles:
    """Without the views that cannot be placed. The rig is sought unless it is `known`."""
    views = {f"{split}/{view.name}": view for split, files in capture.splits.items() for view in files}
    if known is None or known.world_from_camera.keys() != views.keys():
        times = None if capture.frames is None else capture.frames.times
        known = _find_rig(views, size, capture.optics, times, str(capture.folder))
    splits = {
        split: [
            replace(view.at(np.array(pose)), velocity=known.velocities.get(label))
            for view in files
            if (pose := known.world_from_camera[label := f"{split}/{view.name}"])
        ]
        for split, files in capture.splits.items()
    }
    require(
        splits["train"], f"no training view of {capture.folder} can be placed: add views that show markers"
    )
    return replace(
        capture,
        splits=splits,
        convention=OURS,
        has_poses=True,
        found=known,
        optics=capture.optics + known.optics,
        findings=[*capture.findings, *known.findings],
    )


def _find_rig(
    views: Mapping[str, ViewFiles],
    stated_size: float | None,
    optics: Optics,
    times: np.ndarray | None,
    source: str,
) -> FoundRig:
    labels, first = list(views), next(iter(views.values()))
    require(
        first.right or stated_size,
        f"{source} has no poses: add them or, if it shows markers, give the side of their black square in "
        "metres as data.markers.size, since one imager cannot tell it",
    )
    lenses = [imager.camera.intrinsics for view in views.values() for imager in view.imagers]
    pixels = sum(lens.width * lens.height for lens in lenses)
    require(
        pixels <= MAX_SEARCHED_PIXELS,
        f"{source} has {pixels // 10**6} megapixels to find poses in, and the limit is "
        f"{MAX_SEARCHED_PIXELS // 10**6}: keep a well-spread part of its views",
    )
    shots = [
        [Shot(index, imager.camera, partial(_image, imager)) for imager in view.imagers]
        for index, view in enumerate(views.values())
    ]
    found = survey(shots, stated_size, optics, times, source)
    solved, poses = found.solved, found.solved.bundle.world_from_view
    return FoundRig(
        str(found.sighted.family) if found.count else "",
        found.count,
        solved.bundle.size,
        solved.miss,
        [*_findings(found, labels, stated_size), *causes(solved.optics - optics, lenses[0].focal)],
        {label: poses[i].tolist() if i in poses else None for i, label in enumerate(labels)},
        solved.optics - optics,
        {labels[i]: solved.velocities[i].tolist() for i in poses if times is not None},
        solved.size_doubt,
    )


def _findings(found: Survey, labels: list[str], stated_size: float | None) -> list[Finding]:
    findings = [
        Finding("markers" if found.count else "poses", [labels[i] for i in views], why, False, "left out")
        for why, views in _by_reason(found.left_out).items()
    ]
    for reason, markers in _by_reason(found.sighted.unused).items():
        message = f"the markers numbered {first_few(list(map(str, markers)))} {reason}"
        findings.append(Finding("markers", [], message, is_fault=False, done="not used"))
    size = found.solved.bundle.size
    if stated_size and found.count and abs(size / stated_size - 1) > _MOST_SIZE_ERROR:
        message = (
            f"the two imagers make the markers {1000 * size:.2f} mm wide, but data.markers.size is "
            f"{1000 * stated_size:.2f} mm: measure the black square again, or calibrate the camera"
        )
        findings.append(Finding("markers", [], message, is_fault=False, done="the imagers' scale is used"))
    if found.slips:
        message = "just before this view, the object slipped against the markers: hold both still"
        findings.append(
            Finding("moved", [labels[i] for i in found.slips], message, False, "the object is followed")
        )
    return findings


def _image(files: ViewFiles) -> Image:
    """The on image: the dots cost markers little accuracy, and in a dark room the off image shows nothing."""
    path = files.on if files.needs_on else files.off or files.on
    image = read_intensity(path, files.sensor, files.orientation, keep=True)[0]
    return Undistortion(files.camera.intrinsics, files.distortion)(image) if files.distortion else image


def _by_reason(reasons: Mapping[int, str]) -> dict[str, list[int]]:
    return {why: [key for key in reasons if reasons[key] == why] for why in reasons.values()}
