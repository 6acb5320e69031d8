"""Holds the surface's silhouettes to the masks, as tightly as each mask deserves.

An exact mask places the surface to a tenth of a pixel; one that is two pixels off would ruin it. So a
mask in doubt is only a loose fence, and the dots place the surface. A mask that then agrees with the surface
is drawn tight.
"""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import softplus

from anerf.capture.types import View
from anerf.training.pixels import Pixels, PixelTable

SLACK = 3.0  # Pixels by which a doubted mask may be off at no cost.
RIM = 1.5  # Pixels either side of the outline that mix object and background.
_BEYOND = 8.0
# A pixel's coverage is about sigmoid(−4 × its distance outside the outline). Both are made twice as steep, or
# rays that cannot get deep into a leaf or a sharp edge would keep fattening it.
STEEPNESS = 2.0
SHARPNESS = 4 * STEEPNESS
_AGREES, _DISAGREES = 0.3, 0.45  # The mean gap between surface and mask, in pixels.
_REMEMBERED_RAYS = 4800  # Shared among the views, so that their mean gaps settle as fast however many.


class Outlines:
    def __init__(
        self,
        views: Sequence[View],
        distances: Sequence[Float[np.ndarray, "height width"]],
        misfit: Float[Tensor, "views"],
    ) -> None:
        """`distances` are to each view's outline. `misfit` belongs to the model, and is updated in place."""
        self.misfit = misfit
        known = [np.where(view.mask is None, np.inf, d) for view, d in zip(views, distances, strict=True)]
        self.rim = PixelTable.of_views(views, [abs(d) <= RIM for d in known], misfit.device, distances)
        self.beyond = PixelTable.of_views(
            views, [(d > RIM) & (d < _BEYOND) for d in known], misfit.device, distances
        )

    def doubt(self, trust: bool | None) -> Float[Tensor, "views"]:
        """From 0 to 1, by each mask's misfit unless `trust` settles it for all. No mask is all doubt."""
        doubt = ((self.misfit - _AGREES) / (_DISAGREES - _AGREES)).clamp(0, 1)
        return doubt if trust is None else torch.full_like(doubt, not trust)

    def loss(
        self, pixels: Pixels, gaps: Float[Tensor, "n"], doubt: Float[Tensor, "views"]
    ) -> Float[Tensor, ""]:
        """Cross-entropy between coverage and the gap, in pixels, by which each ray clears the surface."""
        self.note_misfit(*self._misfit_by_view(pixels, gaps.detach()))
        slack = SLACK * doubt.index_select(0, pixels.view)
        too_thin, too_fat = softplus(SHARPNESS * (gaps - slack)), softplus(-SHARPNESS * (gaps + slack))
        return (
            torch.lerp(too_fat, too_thin, (0.5 + STEEPNESS * (pixels.coverage - 0.5)).clamp(0, 1)).mean()
            / STEEPNESS
        )

    def note_misfit(self, changes: Float[Tensor, "views"], rays: Float[Tensor, "views"]) -> None:
        """Moves each view's running mean, by the sum over its `rays` of their differences from it."""
        self.misfit.addcdiv_(changes, rays + _REMEMBERED_RAYS / len(rays))

    def _misfit_by_view(self, pixels: Pixels, gaps: Float[Tensor, "n"]) -> Float[Tensor, "2 views"]:
        # Capped, so that a stretch of outline where the surface is still wrong does not condemn the mask.
        misfit = (gaps - pixels.outline_distance).abs().clamp(max=1)
        # Inside a thin part or a sharp edge, the gap says how thick it is, and not where its outline lies.
        is_just_outside = (pixels.outline_distance >= 0) & (pixels.outline_distance < 1)
        change = (misfit - self.misfit.index_select(0, pixels.view)) * is_just_outside
        sums = change.new_zeros(2, len(self.misfit))
        return sums.index_add_(1, pixels.view, torch.stack([change, torch.ones_like(change)]))
