"""What tells one capture from another, wherever it lies."""

import hashlib
from collections.abc import Sequence

import numpy as np

from anerf.capture.types import CaptureFiles, View
from anerf.runs.files import content_hash, short_hash


def fingerprint(capture: CaptureFiles) -> str:
    """Of every view's files and cameras, without decoding them. Truth is no part of it."""
    parts: list[object] = [len(views) for views in capture.splits.values()]
    parts += [capture.frames.fingerprint] if capture.frames else []
    for view in (imager for rig in capture.views for imager in rig.imagers):
        parts += [content_hash(path) for path in (view.on, view.off, view.mask) if path and path.exists()]
        numbers = [view.distortion.coefficients] if view.distortion else []
        cameras = (view.camera, view.projector)
        matrices = [matrix for one in cameras for matrix in (one.world_from_camera, one.intrinsics.matrix)]
        # Rounded, so that the last bits of another machine's arithmetic do not make it another capture.
        parts += [np.round(1e5 * np.asarray(values)).astype(int).tolist() for values in (*matrices, *numbers)]
    return short_hash(parts, 16)


def views_digest(views: Sequence[View]) -> str:
    """Of decoded views. Rounded, as above."""
    digest = hashlib.sha256()
    for view in (imager for rig in views for imager in rig.imagers):
        for device in (view.camera, view.projector):
            for matrix in (device.world_from_camera, device.intrinsics.matrix):
                digest.update(np.round(1e5 * matrix).astype(np.int64).data)
        for image in (view.on, view.off, view.mask):
            if image is not None:
                digest.update(np.ascontiguousarray(image).data)
    return digest.hexdigest()
