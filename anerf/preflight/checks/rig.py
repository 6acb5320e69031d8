"""Are the lens, the baseline and the working distance those of a real rig?"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from anerf.capture.conventions import PoseConvention
from anerf.capture.types import View
from anerf.findings import Finding, about
from anerf.preflight.checks.poses import mask_miss

_MOST_OFF_CENTRE = 0.13  # Of the image. Intrinsics for 1280 pixels on 1920 are off by 0.17.
_MASK_NOISE = 1.0  # Degrees: the middle of a mask is not one point of the object.
_NEAREST, _FARTHEST = 0.01, 50.0  # Metres.
_ZERO, _SHORTEST, _LONGEST = 1e-6, 1e-3, 3.0  # Baselines, as shares of the distance.


def check_intrinsics(views: Mapping[str, View]) -> list[Finding]:
    """A principal point far off centre comes from cropping, or from intrinsics for another size."""
    lenses = {label: view.camera.intrinsics for label, view in views.items()}
    shares = {label: ((k.cx + 0.5) / k.width, (k.cy + 0.5) / k.height) for label, k in lenses.items()}
    off_centre = [
        label for label in views if np.abs(np.subtract(shares[label], 0.5)).max() > _MOST_OFF_CENTRE
    ]
    if not off_centre:
        return []
    as_given = mask_miss(list(views.values()))
    centred = mask_miss([_centred(view) if label in off_centre else view for label, view in views.items()])
    if 2 * as_given + _MASK_NOISE < centred:
        return []
    across, down = shares[off_centre[0]]
    # Resizing moves it by one factor along both axes, which a crop seldom does.
    is_resized = 2 * centred + _MASK_NOISE < as_given or abs(across - down) < 0.1 * down
    message = (
        f"the principal point is {across:.0%} across and {down:.0%} down the image, so unless it was cropped "
        f"the intrinsics are for another image size, about {2 * across:.2f} times as wide: "
        "give those of this size"
    )
    return [Finding("intrinsics", off_centre if len(off_centre) < len(views) else [], message, is_resized)]


def _centred(view: View) -> View:
    k = view.camera.intrinsics
    lens = replace(k, cx=(k.width - 1) / 2, cy=(k.height - 1) / 2)
    return replace(view, camera=replace(view.camera, intrinsics=lens))


def working_distance(views: Mapping[str, View], centre: Float[np.ndarray, "3"]) -> float:
    return float(np.median([np.linalg.norm(view.camera.position - centre) for view in views.values()]))


def check_units(
    views: Mapping[str, View], distance: float, declared: PoseConvention, active: bool
) -> list[Finding]:
    if not _NEAREST < distance < _FARTHEST:
        likely = declared.metres_per_unit * (1e3 if distance <= _NEAREST else 1e-3)
        units = {1.0: "m", 1e-3: "mm"}.get(likely, f"{likely:g}")
        message = (
            f"the cameras are {distance:.3g} m from the object, so millimetres are mixed with metres: "
            f"give data.poses.units={units}"
        )
        return [Finding("units", [], message)]
    if not active:
        return []
    baselines = {
        label: max(
            float(np.linalg.norm(one.position - view.camera.position)) for one in view.projector.emitters
        )
        / distance
        for label, view in views.items()
    }
    odd = [label for label, share in baselines.items() if _ZERO < share < _SHORTEST or share > _LONGEST]
    if odd:
        message = (
            f"the projector is {baselines[odd[0]] * distance:.3g} m from a camera that is {distance:.3g} m "
            "from the object, so millimetres are mixed with metres, or its pose is in another convention: "
            "correct it (light_point.npy is in mm), or give data.projector.position=[x,y,z] in metres"
        )
        return about("units", odd, message) if len(odd) < len(views) else [Finding("units", [], message)]
    if max(baselines.values()) <= _ZERO:
        message = (
            "the baseline is zero, so a pixel sees the same piece of pattern at every depth, and the pattern "
            "says nothing about shape. Training goes on; if that is not meant, give data.projector.position"
        )
        return [Finding("units", [], message, is_fault=False)]
    return []
