"""The training loop, for every model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from anerf.errors import AnerfError
from anerf.training.adam import Adam
from anerf.training.objective import Objective
from anerf.training.pixels import derived_seed

_GOLDEN_RATIO = 0.618


class DivergedError(AnerfError):
    pass


@dataclass
class Trainer:
    model: nn.Module
    objective: Objective
    steps: int
    seed: int
    step: int = 0  # How many are done.

    def __post_init__(self) -> None:
        self._optimiser = Adam(self.objective.parameter_groups())
        self._generator = torch.Generator(next(self.model.parameters()).device)

    def run(self) -> Iterator[dict[str, float]]:
        """Takes the remaining steps, and yields the losses of each."""
        while self.step < self.steps:
            progress = self.step / self.steps
            for hook in getattr(self.objective, "hooks", ()):
                hook(self.step, progress)
            effort = getattr(self.objective, "effort", lambda _: 1)(progress)
            # A fraction of an update is taken in that share of the steps.
            for repeat in range(int(effort + self.step * _GOLDEN_RATIO % 1)):
                values = self._update(self.step + repeat * self.steps, progress)
            self.step += 1
            yield values

    def _update(self, number: int, progress: float) -> dict[str, float]:
        self._optimiser.begin_step(number, progress)
        self._generator.manual_seed(derived_seed(self.seed, number))
        losses = self.objective.losses(number, progress, self._generator)
        stacked = torch.stack(list(losses.values()))
        if stacked.requires_grad:  # If not, the objective has set the gradients itself.
            stacked.sum().backward()
        values = dict(zip(losses, stacked.tolist(), strict=True))
        if not math.isfinite(sum(values.values())):
            raise self._diverged()
        self._optimiser.step()
        return values

    def state(self) -> dict[str, Any]:
        """Tensors and numbers only. Refuses a state that a NaN has reached."""
        if not all(parameter.isfinite().all() for parameter in self.model.parameters()):
            raise self._diverged()
        return {"step": self.step, "model": self.model.state_dict(), "optimiser": self._optimiser.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        self.model.load_state_dict(state["model"])
        self._optimiser.restore(state["optimiser"])

    def _diverged(self) -> DivergedError:
        return DivergedError(
            f"training reached NaN at step {self.step}, and the last good checkpoint is kept: "
            "lower the learning rates, in a new run folder"
        )
