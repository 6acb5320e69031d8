"""The training loop, for every model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from anerf.errors import AnerfError
from anerf.training.adam import Adam
from anerf.training.graphs import Replayer
from anerf.training.objective import Objective
from anerf.training.pixels import Step, derived_seed
from anerf.training.resizing import load_model, shapes_of

_GOLDEN_RATIO = 0.618
_STRETCHES, _STEPS_IN_A_STRETCH = 50, (15, 200)  # A GPU's graph is recorded anew for each.

Losses = tuple[list[str], Float[Tensor, "terms"]]


class DivergedError(AnerfError):
    pass


@dataclass
class Trainer:
    model: nn.Module
    objective: Objective
    steps: int
    seed: int
    step: int = 0  # How many are done.
    skipped: int = 0  # Of the schedule, before these steps: a model that is trained on begins late in it.
    built: dict[str, torch.Size] | None = None  # The shapes of its state, if it was resized since then.

    def __post_init__(self) -> None:
        groups = self.objective.parameter_groups()
        self._optimiser = Adam(groups, self.model)
        self._built = self.built or shapes_of(self.model)
        self._generator = torch.Generator(next(self.model.parameters()).device)
        may_replay = (
            groups and self._generator.device.type == "cuda" and getattr(self.objective, "replays", True)
        )
        self.replayer = Replayer[Losses](self._generator) if may_replay else None

    def run(self) -> Iterator[dict[str, float]]:
        """Takes the remaining steps, and yields the losses of each."""
        while self.step < self.steps:
            step, steps = self.skipped + self.step, self.skipped + self.steps
            progress = step / steps
            for hook in getattr(self.objective, "hooks", ()):
                hook(step, progress)
            effort = getattr(self.objective, "effort", lambda _: 1)(progress)
            # A fraction of an update is taken in that share of the steps.
            for repeat in range(int(effort + self.step * _GOLDEN_RATIO % 1)):
                names, values = self._update(step + repeat * steps, progress)
            losses = dict(zip(names, values.tolist(), strict=True))
            if not math.isfinite(sum(losses.values())):
                raise self._diverged()
            self.step += 1
            yield losses

    def _update(self, number: int, progress: float) -> Losses:
        self._optimiser.begin_step(number, progress)
        self._generator.manual_seed(derived_seed(self.seed, number))
        if self.replayer is None:
            return self._descend(number, progress)
        shortest, longest = _STEPS_IN_A_STRETCH
        stretch = self.step // min(max(self.steps // _STRETCHES, shortest), longest)
        learning = [parameter.data_ptr() for parameter in self.model.parameters() if parameter.requires_grad]
        return self.replayer.run(partial(self._descend, progress=progress), number, (stretch, *learning))

    def _descend(self, number: Step, progress: float) -> Losses:
        self._optimiser.zero_grad()
        losses = self.objective.losses(number, progress, self._generator)
        stacked = torch.stack(list(losses.values()))
        if stacked.requires_grad:  # If not, the objective has set the gradients itself.
            stacked.sum().backward()
        self._optimiser.step()
        return list(losses), stacked.detach()

    def state(self) -> dict[str, Any]:
        """Tensors and numbers only. Refuses a state that a NaN has reached."""
        if not all(parameter.isfinite().all() for parameter in self.model.parameters()):
            raise self._diverged()
        parts = {"model": self.model.state_dict(), "optimiser": self._optimiser.state()}
        resized = [name for name, shape in shapes_of(self.model).items() if shape != self._built.get(name)]
        return {
            "step": self.step,
            "skipped": self.skipped,
            "resized": resized,
            "memory": getattr(self.objective, "memory", {}),
            **parts,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.step, self.skipped = state["step"], state.get("skipped", 0)
        load_model(self.model, state)
        self._optimiser.restore(state["optimiser"])
        for name, kept in state.get("memory", {}).items():
            getattr(self.objective, "memory", {})[name].copy_(kept)

    def _diverged(self) -> DivergedError:
        return DivergedError(
            f"training reached NaN at step {self.step}, and the last good checkpoint is kept: "
            "lower the learning rates, in a new run folder"
        )
