"""What a user is told of the optics that were found: the cause of each, and whether to believe it."""

import numpy as np

from anerf.adjustment.optics import Optics
from anerf.findings import Finding

LEAST_CHANGE = 0.0045  # Of the focal length or the scale. Matching rounds a small thing by nearly as much.
_MOST_CHANGE, _MOST_TURN = 0.08, 0.03  # No camera drifts so far, so more is some false likeness. Radians.
_LEAST_PIXELS = 0.15


def causes(optics: Optics, focal: float) -> list[Finding]:
    """`focal` is in the pixels that the user knows."""
    turn = float(np.linalg.norm([optics.pitch, optics.yaw, optics.roll]))
    zoom, scale = float(np.expm1(optics.focal)), float(np.expm1(-optics.depths))
    kinds = [
        (
            abs(zoom) > LEAST_CHANGE,
            abs(zoom) > _MOST_CHANGE,
            "intrinsics",
            "the focal length does not fit the views: calibrate the camera again",
            f"changed by {zoom:+.2%}",
        ),
        (
            abs(scale) > LEAST_CHANGE,
            abs(scale) > _MOST_CHANGE,
            "units",
            "the poses' scale disagrees with the imagers' baseline: check the one and the other",
            f"poses scaled by {scale:+.2%}",
        ),
        (
            turn * focal > _LEAST_PIXELS,
            turn > _MOST_TURN,
            "stereo",
            "the right imager is turned against its calibration, which drifts with age, heat and knocks",
            f"turned back by {np.degrees(turn):.3f}°, which is {turn * focal:.2f} pixels",
        ),
        (
            abs(optics.offset) * focal > 3 * _LEAST_PIXELS,
            False,
            "stereo",
            "the right picture is shifted sideways, as by the Viewer's Disparity Shift",
            f"shifted back by {optics.offset * focal:.1f} pixels",
        ),
    ]
    doubt = ". That is too much to believe, so the result may be of the wrong size or shape"
    return [
        Finding(check, [], message + doubt * is_wild, is_wild, done)
        for is_named, is_wild, check, message, done in kinds
        if is_named
    ]
