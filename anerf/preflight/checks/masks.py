"""Do the masks mark the object?"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from anerf.capture.types import View
from anerf.findings import Finding, about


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
