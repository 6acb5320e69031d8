"""What tells one capture from another, wherever it lies, without decoding it."""

import numpy as np

from anerf.capture.types import CaptureFiles
from anerf.runs.files import content_hash, short_hash


def fingerprint(capture: CaptureFiles) -> str:
    """Of every view's files and cameras. Truth is no part of it."""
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
