"""The training images as one flat table of pixels, and batches from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from anerf.capture.types import View


@dataclass(frozen=True)
class Pixels:
    view: Int[Tensor, "n"]
    position: Float[Tensor, "n 2"]
    on: Float[Tensor, "n"]
    off: Float[Tensor, "n"]
    saturated: Bool[Tensor, "n"]
    coverage: Float[Tensor, "n"]  # NaN in a view without a mask.
    outline_distance: Float[Tensor, "n"]  # NaN unless the table was given it.


def joined(batches: Sequence[Pixels]) -> Pixels:
    return Pixels(*(torch.cat([getattr(batch, field.name) for batch in batches]) for field in fields(Pixels)))


class PixelTable:
    def __init__(self, rows: Float[np.ndarray, "n 8"], device: torch.device) -> None:
        """The columns are those of `Pixels`."""
        self.rows = torch.from_numpy(rows).to(device)
        self._drawn: tuple[object, Tensor] = None, torch.empty(0)

    @classmethod
    def of_views(
        cls,
        views: Sequence[View],
        chosen: Sequence[Bool[np.ndarray, "height width"]],
        device: torch.device,
        outline_distances: Sequence[Float[np.ndarray, "height width"]] | None = None,
    ) -> Self:
        chosen = [c if view.valid is None else c & view.valid for view, c in zip(views, chosen, strict=True)]
        ends = np.cumsum([0, *(np.count_nonzero(pixels) for pixels in chosen)])
        table = np.empty((ends[-1], 8), np.float32)
        for index, (view, pixels) in enumerate(zip(views, chosen, strict=True)):
            places = np.flatnonzero(pixels)
            outline = None if outline_distances is None else outline_distances[index]
            images = view.on, view.off, view.saturated, view.mask, outline
            row, column = np.divmod(places, pixels.shape[1])
            values = (
                index,
                column,
                row,
                *(np.nan if image is None else image.take(places) for image in images),
            )
            for position, value in enumerate(values):
                table[ends[index] : ends[index + 1], position] = value
        return cls(table, device)

    def __len__(self) -> int:
        return len(self.rows)

    def batch(self, size: int, step: int, seed: int) -> Pixels:
        """One pixel from each of `size` equal runs of the table, going through each run without repeats.

        That is less noisy than drawing at random, and neighbouring rays read neighbouring memory.
        """
        size = size if len(self) else 0
        offsets, shift, run = self.draw(size, step, seed)
        starts = torch.arange(size, device=offsets.device) * len(self) // size
        rows = self.rows.index_select(0, (starts + (offsets + shift) % run) % len(self))
        view, _, _, on, off, saturated, coverage, outline = rows.T.contiguous()
        return Pixels(view.long(), rows[:, 1:3], on, off, saturated > 0, coverage, outline)

    def draw(self, size: int, step: int, seed: int) -> tuple[Int[Tensor, "size"], int, int]:
        """Where each run is entered in this epoch, how far all have moved on since, and their length."""
        run = -(-len(self) // size) if size else 1
        epoch, turn = divmod(step, run)
        stride = next(n for n in range(round(0.618 * run), 2 * run + 1) if math.gcd(n, run) == 1)
        if self._drawn[0] != (size, epoch, seed):
            generator = torch.Generator(self.rows.device).manual_seed(derived_seed(seed, epoch, len(self)))
            self._drawn = (
                (size, epoch, seed),
                torch.randint(run, (size,), generator=generator, device=self.rows.device),
            )
        return self._drawn[1], turn * stride, run


def derived_seed(*numbers: int) -> int:
    """A seed that depends on nothing else, so a resumed run draws what an unbroken one would."""
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])
