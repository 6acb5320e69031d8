"""Do the masks mark the object?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from anerf.capture.types import View
from anerf.findings import Finding, about
from anerf.geometry.images import blurred

_EDGE_WIDTH, _LEAST_CONTRAST = 1.5, 1.35  # Pixels; and of the slope at an outline to that beside it.


def check_masks(views: Mapping[str, View]) -> list[Finding]:
    masks = {label: view.mask for label, view in views.items() if view.mask is not None}
    inverted = [label for label, mask in masks.items() if _is_inverted(mask)]
    shares = {label: mask[::4, ::4].mean() for label, mask in masks.items()}
    object_is_small = bool(masks) and np.median(list(shares.values())) < 0.5
    full = [label for label in masks if shares[label] == 1]
    message = (
        "the mask is white all over: mark only the object, or remove the mask (or the depth.png that "
        "stands in for it)"
    )
    return [
        *about("masks", inverted, "the mask is inverted: make it white on the object and black around it"),
        # Close-ups may all be filled by the object.
        *(replace(found, is_fault=bool(object_is_small)) for found in about("masks", full, message)),
    ]


def _is_inverted(mask: Float[np.ndarray, "height width"]) -> bool:
    height, width = mask.shape
    border = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean()
    middle = mask[height // 8 : -height // 8, width // 8 : -width // 8].mean()
    return bool(border > 0.6 and middle < border - 1e-3)


def are_silhouettes(views: Sequence[View]) -> bool:
    """Whether the masks' outlines run along edges in the images, as those of the object itself would."""
    contrasts = []
    for view in views:
        image = blurred(np.sqrt((view.off if view.has_off else view.on).clip(0)), _EDGE_WIDTH)
        slopes = np.hypot(*np.gradient(image))
        bands = np.abs(view.outline_distance) // (2 * _EDGE_WIDTH)
        near, beside = (slopes[bands == band].sum() / max((bands == band).sum(), 1) for band in (0, 2))
        contrasts.append(near / (beside + 1e-9))
    return bool(np.median(contrasts) > _LEAST_CONTRAST)
