"""The training images as one flat table of pixels, and batches from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from anerf.capture.types import View
from anerf.geometry.images import blurred, each, image_gradient

Step = int | Int[Tensor, ""]  # The number of an update: a tensor where it is replayed, as graphs.py says.
_LOTS_PER_ROW = 3
Chosen = Bool[np.ndarray, "height width"]

_STEEPEST = 4  # Of the mean slope: a steeper pixel gets no more rays.
_NEARBY = 13  # Pixels: two dots or more.
_LEVELLING, _DIMMEST = 0.7, 0.2  # How far rays even out between bright and dim dots; down to this share.


@dataclass(frozen=True)
class Pixels:
    view: Int[Tensor, "n"]
    position: Float[Tensor, "n 2"]
    on: Float[Tensor, "n"]
    off: Float[Tensor, "n"]
    saturated: Bool[Tensor, "n"]
    coverage: Float[Tensor, "n"]  # NaN in a view without a mask.
    row: Int[Tensor, "n"]  # In the table that they were drawn from.

    def __getitem__(self, index: Int[Tensor, "m"]) -> "Pixels":
        return Pixels(*(part.t().index_select(-1, index).t() for part in vars(self).values()))


class PixelTable:
    def __init__(self, rows: Float[np.ndarray, "n 7"], device: torch.device) -> None:
        """The columns are those of `Pixels`, up to its coverage."""
        self.rows = torch.from_numpy(rows).to(device)
        self._lots = torch.arange(len(rows), dtype=torch.int32, device=device)  # Each names a row.
        self._entries: tuple[object, Int[Tensor, "3 n"]] | None = None

    @classmethod
    def of_views(
        cls, views: Sequence[View], chosen: Sequence[Bool[np.ndarray, "height width"]], device: torch.device
    ) -> Self:
        chosen = [c if view.valid is None else c & view.valid for view, c in zip(views, chosen, strict=True)]
        ends = np.cumsum([0, *(np.count_nonzero(pixels) for pixels in chosen)])
        table = np.empty((ends[-1], 7), np.float32)

        def fill(index: int) -> None:
            view, pixels = views[index], chosen[index]
            places = np.flatnonzero(pixels)
            row, column = np.divmod(places, pixels.shape[1])
            images = view.on, view.off, view.saturated, view.mask
            values = (
                index,
                column,
                row,
                *(np.nan if image is None else image.take(places) for image in images),
            )
            for position, value in enumerate(values):
                table[ends[index] : ends[index + 1], position] = value

        each(fill, range(len(views)))
        return cls(table, device)

    @classmethod
    def of_positions(cls, positions: Sequence[Float[np.ndarray, "_ 2"]], device: torch.device) -> Self:
        """Of some (u, v) in each view, between pixels too. They have no intensities."""
        table = np.full((sum(map(len, positions)), 7), np.nan, np.float32)
        table[:, 0] = np.repeat(np.arange(len(positions)), list(map(len, positions)))
        table[:, 1:3] = np.concatenate(positions)
        return cls(table, device)

    def __len__(self) -> int:
        return len(self.rows)

    def favour(self, importance: Float[np.ndarray, "n"]) -> None:
        """Draws each row in proportion to its importance, from now on."""
        ends = (
            np.cumsum(importance * (_LOTS_PER_ROW / importance.mean()), dtype=float).round().astype(np.int32)
        )
        lots = np.repeat(np.arange(len(self), dtype=np.int32), np.diff(ends, prepend=np.int32(0)))
        self._lots, self._entries = torch.from_numpy(lots).to(self.rows.device), None

    def batch(self, size: int, step: Step, seed: int) -> Pixels:
        """One pixel from each of `size` equal runs of the table, going through each run without repeats.

        That is less noisy than drawing at random, and neighbouring rays read neighbouring memory.
        """
        lots, device = len(self._lots), self.rows.device
        size = size if lots else 0
        run = -(-lots // size) if size else 1
        if self._entries is None or self._entries[0] != (size, seed):
            generator = torch.Generator().manual_seed(derived_seed(seed, lots))
            starts = torch.arange(size)[None] * lots // max(size, 1)
            drawn = torch.randint(run, (2, size), generator=generator)
            self._entries = (size, seed), torch.cat([starts, drawn]).to(device)
        starts, offsets, shuffles = self._entries[1]
        stride = next(n for n in range(round(0.618 * run), 2 * run + 1) if math.gcd(n, run) == 1)
        places = (offsets + shuffles * (step // run) + step * stride) % run
        chosen = self._lots.index_select(0, (starts + places).clamp(max=lots - 1))
        columns = self.rows.index_select(0, chosen).T.contiguous()
        view, _, _, on, off, saturated, coverage = columns
        return Pixels(view.long(), columns[1:3].T, on, off, saturated > 0, coverage, chosen)


def derived_seed(*numbers: int) -> int:
    """A seed that depends on nothing else, so a resumed run draws what an unbroken one would."""
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


def by_flanks(
    views: Sequence[View], chosen: Sequence[Chosen], share: float
) -> tuple[Float[np.ndarray, "n"], float]:
    """An importance that sends that share of the rays where the dots are steep; and their mean slope."""
    flanks, nearby = np.concatenate(
        each(lambda part: _flanks(*part), list(zip(views, chosen, strict=True))), 1
    )
    mean = flanks.mean()
    # Dim dots, as in a hollow, need their rays as much as bright ones do.
    flanks /= (nearby + _DIMMEST * mean + 1e-12) ** _LEVELLING
    steepness = (flanks / (flanks.mean() + 1e-12)).clip(max=_STEEPEST)
    return 1 - share + share * steepness, mean


def around(chosen: Chosen) -> tuple[slice, slice]:
    left, top, width, height = cv2.boundingRect(chosen.view(np.uint8))
    return np.s_[
        max(top - _NEARBY, 0) : top + height + _NEARBY, max(left - _NEARBY, 0) : left + width + _NEARBY
    ]


def _flanks(view: View, chosen: Chosen) -> Float[np.ndarray, "2 n"]:
    """The slope of the projector's light along the baseline, and its mean nearby. Only slopes tell depth."""
    chosen = chosen if view.valid is None else chosen & view.valid
    x, y, _ = (view.projector.position - view.camera.position) @ view.camera.rotation
    crop, angle = around(chosen), math.atan2(y, x)
    dx, dy = image_gradient(blurred(view.on[crop] - view.room_light[crop], 0.7))
    slope = np.abs(math.cos(angle) * dx + math.sin(angle) * dy)
    return np.stack([slope[chosen[crop]], cv2.blur(slope, (_NEARBY, _NEARBY))[chosen[crop]]])
