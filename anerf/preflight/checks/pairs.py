"""Do on and off make a pair? The projector only adds light, so on is never darker than off would be."""

from collections.abc import Mapping
from dataclasses import replace

import cv2
import numpy as np
from jaxtyping import Float

from anerf.capture.config import Check
from anerf.capture.exposure import on_off_exposure
from anerf.capture.images import block_mean
from anerf.capture.parallel import on_threads
from anerf.capture.types import View
from anerf.findings import Finding, about

Image = Float[np.ndarray, "height width"]

_WIDEST = 1000
_MOVED = 0.1  # Of the edges that two pixels of movement would darken.
_DARK = 0.15  # Of the other views' brightness.
_MESSAGES: dict[Check, str] = {
    "dark": "an image is far darker than in the other views, as a camera's first frames are: take it again",
    "swapped": "the off image holds the projector's light, and the on image does not: swap the two",
    "pattern": "on and off are identical, or differ only by noise: take the pair again, with the projector "
    "on and then off",
    "moved": "the camera or the object moved between on and off: take the pair again, or remove the view",
}


def check_pairs(views: Mapping[str, View]) -> list[Finding]:
    """Of every imager."""
    levels = {
        label: np.array([[_level(each.on), _level(each.off)] for each in view.imagers])
        for label, view in views.items()
    }
    usual = np.median(np.concatenate(list(levels.values())), 0)

    def fault(label: str) -> Check | None:
        if any(_is_dark(*level, *usual) for level in levels[label]):
            return "dark"
        return next(filter(None, (_fault(imager) for imager in views[label].imagers if imager.has_off)), None)

    faults = dict(zip(views, on_threads(fault, views, "checking"), strict=True))
    return [
        finding
        for check, message in _MESSAGES.items()
        for finding in about(check, [label for label in views if faults[label] == check], message)
    ]


def _level(image: Image) -> float:
    return float(np.percentile(cv2.blur(image, (3, 3))[::3, ::3], 99.9))


def _is_dark(on: float, off: float, usual_on: float, usual_off: float) -> bool:
    if on < _DARK * usual_on:
        return off < max(1.5 * usual_off, 0.25 * usual_on)  # Or else off has the light, and they are swapped.
    return off < _DARK * usual_off and usual_off > 0.1 * usual_on


def _fault(view: View) -> Check | None:
    """On and off may differ in exposure, so being the darker of the two is not enough for any fault."""
    factor = min(-(-max(view.on.shape) // _WIDEST), min(view.on.shape) // 8)
    on, off = block_mean(view.on, factor), block_mean(view.off, factor)
    added = cv2.blur(on - off, (5, 5))[::2, ::2]  # Noise averages out, and light does not.
    gained, lost = (float(np.square(part).sum()) for part in (added.clip(min=0), added.clip(max=0)))
    # Exposure changes brightness and roughness alike, and dots add far more roughness than light.
    dimming = np.clip(on.mean() / max(off.mean(), 1e-9), 0.2, 1)
    on_roughness, off_roughness = _roughness(on) / dimming**2, _roughness(off)
    if lost > 2 * gained and off_roughness > 1.2 * on_roughness:
        return "swapped"
    if _displaced_share(on, off) > _MOVED:
        exposure = on_off_exposure(view)
        least = exposure.ratio / (1 + min(exposure.error, 0.3))
        # Movement lowers that ratio too, but then it explains away only a part of the edges.
        if not 0.2 < least < 1 or _displaced_share(on / least, off) > _MOVED / 4:
            return "moved"
    if gained <= 2 * lost and on_roughness <= 1.2 * off_roughness:
        # Faint dots show only against the room's light as it is between them.
        # Pores are taken for gaps between dots too, so off is measured against itself as well.
        room = np.clip(
            on_off_exposure(view).ratio / on_off_exposure(replace(view, on=view.off)).ratio, 0.2, 1
        )
        return "pattern" if _roughness(on) / room**2 <= 1.2 * off_roughness else None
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
