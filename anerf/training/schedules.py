"""How rates and weights change over a run. Times are shares of its steps, from 0 to 1."""

from collections.abc import Callable
from dataclasses import dataclass

from anerf.errors import require


def ramp(progress: float, start: float, end: float) -> float:
    """0 until `start`, and 1 from `end` on."""
    return 1.0 if progress >= end else max(0, progress - start) / (end - start)


def is_first_step_at(time: float, step: int, progress: float) -> bool:
    return step > 0 and progress * (step - 1) / step < time - 1e-9 <= progress


@dataclass(frozen=True)
class Decay:
    """Rates hold until `start`, and then fall exponentially, by `factor` in all."""

    start: float
    factor: float

    def __post_init__(self) -> None:
        require(0 <= self.start < 1, "model.decay.start must be from 0 to under 1")
        require(self.factor >= 1, "model.decay.factor must be 1 or more")

    def rate(self, peak: float, start: float = 0.0) -> Callable[[float], float]:
        """Zero until `start`. Adam's first steps are its largest, so a late part is eased in."""

        def rate_at(progress: float) -> float:
            joined = ramp(progress, start, start + 0.01) if start else 1
            return peak * joined * self.factor ** -ramp(progress, self.start, 1)

        return rate_at
