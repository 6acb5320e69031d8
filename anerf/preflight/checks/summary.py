"""What a capture holds, in figures that its owner can hold against the real rig."""

import numpy as np

from anerf.capture.config import DataConfig
from anerf.capture.projector import projector_position
from anerf.capture.types import CaptureFiles
from anerf.preflight.checks import Diagnosis
from anerf.preflight.checks.rig import working_distance


def summarise(
    capture: CaptureFiles, diagnosis: Diagnosis, config: DataConfig, active: bool
) -> dict[str, str]:
    views, first = list(diagnosis.views.values()), capture.splits["train"][0]
    lens = first.camera.intrinsics
    counts = ", ".join(f"{len(files)} {split}" for split, files in capture.splits.items() if files)
    sizes = dict.fromkeys(f"{v.camera.intrinsics.width}×{v.camera.intrinsics.height}" for v in capture.views)
    position = projector_position(first.camera, first.projector)
    baseline = float(np.linalg.norm(position))
    saturated = np.mean([np.average(view.saturated, weights=view.mask) for view in views])
    masked = sum(view.mask is not None or (view.is_cutout and view.uses_alpha) for view in capture.views)
    origin = f"{capture.frames.total} frames of a recording" if capture.frames else f"{capture.layout} layout"
    rows = {
        "capture": f"{capture.folder} ({origin})",
        "views": f"{counts}; {masked} with masks"
        + ("; both imagers" if first.right else "")
        + ("" if first.off else "; on images only"),
        "images": f"{', '.join(sizes)}, downscaled by {config.downscale}"
        + (f"; {saturated:.1%} saturated" if active else ""),
        "intrinsics": f"fx {lens.fx:.1f}, fy {lens.fy:.1f}, cx {lens.cx:.1f}, cy {lens.cy:.1f}"
        + ("; distortion is removed" if any(view.distortion for view in capture.views) else ""),
        "poses": str(capture.found or capture.convention),
        "baseline": f"{1000 * baseline:.2f} mm; the projector is at {(position.round(5) + 0.0).tolist()} m"
        + ("" if first.projector_is_known else ", as a first guess"),
    }
    if first.right:
        rows["imagers"] = (
            f"{1000 * np.linalg.norm(first.right.camera.position - first.camera.position):.2f} mm apart"
        )
    if diagnosis.centre is not None and not diagnosis.faults:
        distance = working_distance(diagnosis.views, diagnosis.centre)
        rows["distance"] = f"{distance:.3f} m, where a pixel is {1000 * distance / lens.focal:.2f} mm wide"
        sideways = float(np.linalg.norm(position[:2]))
        rows["depth"] = (
            f"{1000 * distance**2 / (lens.focal * sideways):.2f} mm per full-size pixel of dot shift"
            if sideways > 1e-6 * distance
            else "the dots do not shift with depth"
        )
    return {name: row for name, row in rows.items() if active or name not in ("baseline", "depth")}
