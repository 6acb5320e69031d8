"""What the one training loop needs to know about a method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, Protocol, TypeVar, runtime_checkable

import torch
from jaxtyping import Float
from torch import Tensor, nn

from anerf.capture.types import View
from anerf.kernels import Backend
from anerf.rendering.model import Model
from anerf.rendering.scene import Scene
from anerf.training.pixels import Step

ModelType = TypeVar("ModelType", bound=Model)
Batch = TypeVar("Batch")
Scalar = Float[Tensor, ""]
Hook = Callable[[int, float], None]  # Changes the model before a step, given its number and the progress.


@dataclass(frozen=True)
class ParameterGroup:
    parameters: Iterable[nn.Parameter]
    rate: Callable[[float], float]  # Of progress, from 0 to 1. At zero the group is frozen.
    betas: tuple[float, float] = (0.9, 0.99)
    epsilon: float = 1e-15
    every: int = 1  # On a CPU it learns once in so many steps; on a GPU at each, that much more slowly.


class Objective(Protocol):
    """It keeps no state outside the model, but for a dict of tensors, `memory`, which checkpoints hold.

    It may also have `hooks`, a list of `Hook`s, and `effort(progress)`: how many updates that step takes,
    from 1 up. Each further update asks for the losses of a `step` beyond the schedule's end.
    With `replays = False`, a GPU runs its updates without a graph.
    """

    def parameter_groups(self) -> list[ParameterGroup]:
        """Checkpoints keep the optimiser's state in this order, so new groups go last.

        A parameter of the model that is in none is trained too, unless it requires no gradient.
        """
        ...

    def losses(self, step: Step, progress: float, generator: torch.Generator) -> dict[str, Scalar]:
        """Named and already weighted. All randomness comes from `generator` and `step`."""
        ...


@dataclass(frozen=True)
class Loss(Generic[Batch]):
    """One term of an objective. Its name heads a column of `curves.csv`."""

    name: str
    formula: Callable[[Batch], Scalar]
    weight: float = 1.0
    start: float = 0.0  # The share of the run from which it acts.


class SumOfLosses(ABC, Generic[Batch]):
    """An objective that renders a batch once, and hands it to each of its terms."""

    terms: list[Loss[Batch]]
    hooks: Sequence[Hook] = ()

    @abstractmethod
    def batch(self, step: Step, progress: float, generator: torch.Generator) -> Batch: ...

    def losses(self, step: Step, progress: float, generator: torch.Generator) -> dict[str, Scalar]:
        batch = self.batch(step, progress, generator)
        acting = [term for term in self.terms if term.weight and progress >= term.start]
        return {term.name: term.weight * term.formula(batch) for term in acting}


@runtime_checkable
class Method(Protocol[ModelType]):
    """A `model=` config: it makes a model, and what trains it."""

    name: str
    active: bool  # Whether it uses the projector's images.
    has_level_set: ClassVar[bool] = False  # If not, its surface is fused from depth maps.

    def sized(self, scene: Scene, views: Sequence[View]) -> Scene:
        """A new run's scene, with any sizes that the model takes from the views. Checkpoints keep it."""
        return scene

    def build(self, scene: Scene, backend: Backend, device: torch.device) -> ModelType:
        """The model on `device`, of the right sizes to load a checkpoint into."""
        ...

    def initialise(self, model: ModelType, views: Sequence[View]) -> None:
        """Gives a new model its first guess. Not called on one that is loaded."""
        ...

    def objective(self, model: ModelType, views: Sequence[View], seed: int) -> Objective: ...
