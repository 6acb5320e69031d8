"""The training images as one flat table of pixels, and batches from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields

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
    def __init__(
        self,
        views: Sequence[View],
        chosen: Sequence[Bool[np.ndarray, "height width"]],
        device: torch.device,
        outline_distances: Sequence[Float[np.ndarray, "height width"]] | None = None,
    ) -> None:
        chosen = [c if view.valid is None else c & view.valid for view, c in zip(views, chosen, strict=True)]
        ends = np.cumsum([0, *(np.count_nonzero(pixels) for pixels in chosen)])
        table = np.empty((ends[-1], 8), np.float32)
        for index, (view, pixels) in enumerate(zip(views, chosen, strict=True)):
            rows, columns = np.nonzero(pixels)
            outline = None if outline_distances is None else outline_distances[index]
            images = view.on, view.off, view.saturated, view.mask, outline
            values = index, columns, rows, *(np.nan if image is None else image[pixels] for image in images)
            for column, value in enumerate(values):
                table[ends[index] : ends[index + 1], column] = value
        self._table = torch.from_numpy(table).to(device)

    def __len__(self) -> int:
        return len(self._table)

    def batch(self, size: int, step: int, seed: int) -> Pixels:
        """One pixel from each of `size` equal runs of the table, going through each run without repeats.

        That is less noisy than drawing at random, and neighbouring rays read neighbouring memory.
        """
        size = size if len(self) else 0
        run = -(-len(self) // size) if size else 1
        epoch, turn = divmod(step, run)
        stride = next(n for n in range(round(0.618 * run), 2 * run + 1) if math.gcd(n, run) == 1)
        device = self._table.device
        generator = torch.Generator(device).manual_seed(derived_seed(seed, epoch, len(self)))
        offsets = torch.randint(run, (size,), generator=generator, device=device)
        starts = torch.arange(size, device=device) * len(self) // size
        rows = self._table.index_select(0, (starts + (offsets + turn * stride) % run) % len(self))
        view, _, _, on, off, saturated, coverage, outline = rows.T.contiguous()
        return Pixels(view.long(), rows[:, 1:3], on, off, saturated > 0, coverage, outline)


def derived_seed(*numbers: int) -> int:
    """A seed that depends on nothing else, so a resumed run draws what an unbroken one would."""
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])
