"""Do on and off make a pair? The projector only adds light, so on is never darker than off."""

from collections.abc import Mapping

import cv2
import numpy as np
from jaxtyping import Float

from anerf.capture.checks.findings import Finding, about
from anerf.capture.config import Check
from anerf.capture.images import block_mean
from anerf.capture.types import View

Image = Float[np.ndarray, "height width"]

_WIDEST = 1000
_MESSAGES: dict[Check, str] = {
    "swapped": "the off image holds the projector's light, and the on image does not: swap the two",
    "pattern": "on and off are identical, or differ only by noise: take the pair again, with the projector "
    "on and then off",
    "moved": "the camera or the object moved between on and off: take the pair again, or remove the view",
}


def check_pairs(views: Mapping[str, View]) -> list[Finding]:
    faults = {label: _fault(view) for label, view in views.items()}
    return [
        finding
        for check, message in _MESSAGES.items()
        for finding in about(check, [label for label in views if faults[label] == check], message)
    ]


def _fault(view: View) -> Check | None:
    factor = min(-(-max(view.on.shape) // _WIDEST), min(view.on.shape) // 8)
    on, off = block_mean(view.on, factor), block_mean(view.off, factor)
    added = cv2.blur(on - off, (5, 5))[::2, ::2]  # Noise averages out, and light does not.
    gained, lost = (float(np.square(part).sum()) for part in (added.clip(min=0), added.clip(max=0)))
    if lost > 2 * gained and _roughness(off) > _roughness(on):
        return "swapped"
    if _displaced_share(on, off) > 0.1:
        return "moved"
    if gained <= 2 * lost and _roughness(on) <= 1.2 * _roughness(off):
        return "pattern"
    return None


def _roughness(image: Image) -> float:
    return cv2.norm(image[:, 1:], image[:, :-1], cv2.NORM_L2SQR)


def _displaced_share(on: Image, off: Image) -> float:
    """Bright edges of off that are dark in on, against how many would be if off moved by two pixels."""
    top, left = (size // 8 for size in on.shape)
    on, off = on[top:-top, left:-left], off[top:-top, left:-left]  # People do move in the background.
    black, bright = np.percentile(off[::4, ::4], [1, 99.5]).tolist()
    noise = float(np.percentile(np.abs(off[::4, 1::4] - off[::4, :-1:4]), 75))
    margin = max(4 * noise, 0.06 * (bright - black), 0.01 * (float(on.max()) - black))
    # The slack allows for shot noise, flicker and a change of exposure.
    darkest_allowed = 0.75 * (off - black) + (black - margin)

    def too_dark(image: Image, limit: Image) -> int:
        dark = (image < limit).view(np.uint8)
        # Noise makes single pixels, and a displaced edge makes lines.
        return int(np.count_nonzero(dark & (cv2.boxFilter(dark, -1, (3, 3), normalize=False) >= 3)))

    displaced = too_dark(on, darkest_allowed)
    if displaced < max(8, 0.02 * max(on.shape)):
        return 0.0
    return displaced / max(1, too_dark(off[2:, 2:], darkest_allowed[:-2, :-2]))
