"""Training curves: mean losses over short stretches of steps, in a CSV that can be watched as it grows."""

import csv
import logging
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from anerf.runs.files import atomic_path

logger = logging.getLogger(__name__)

Row = dict[str, float]

_SECONDS_BETWEEN_WRITES = 1.0


class Curves:
    def __init__(self, path: Path, earlier: Sequence[Row]) -> None:
        """`earlier` comes from the checkpoint, so rows written after it by a killed run are dropped."""
        self.path, self.rows = path, list(earlier)
        self._pending: list[Row] = []
        self._has_warned, self._next_write = False, 0.0

    @property
    def last_step(self) -> int:
        return int(self.rows[-1]["step"]) if self.rows else 0

    def add(self, losses: Row) -> None:
        self._pending.append(losses)

    def close_row(self, step: int, seconds: float, scores: Row, flush: bool = True) -> Row:
        names = dict.fromkeys(name for losses in self._pending for name in losses)
        means = {name: fmean(losses[name] for losses in self._pending if name in losses) for name in names}
        self.rows.append({"step": step, "seconds": round(seconds, 3), **means, **scores})
        self._pending.clear()
        if not flush and seconds < self._next_write:
            return self.rows[-1]
        self._next_write = seconds + _SECONDS_BETWEEN_WRITES
        try:
            self._write()
        except OSError as error:
            if not self._has_warned:
                logger.warning(
                    "cannot write %s (%s); the checkpoint still holds the curves", self.path, error
                )
            self._has_warned = True
        return self.rows[-1]

    def _write(self) -> None:
        with atomic_path(self.path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(name for row in self.rows for name in row)))
            writer.writeheader()
            writer.writerows(self.rows)
