"""What the one training loop needs to know about a method."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar, runtime_checkable

import torch
from jaxtyping import Float
from torch import Tensor, nn

from anerf.capture.types import View
from anerf.kernels import Backend
from anerf.rendering.model import Model
from anerf.rendering.scene import Scene

ModelType = TypeVar("ModelType", bound=Model)


@dataclass(frozen=True)
class ParameterGroup:
    parameters: Iterable[nn.Parameter]
    rate: Callable[[float], float]  # Of progress, from 0 to 1. At zero the group is frozen.
    betas: tuple[float, float] = (0.9, 0.99)
    epsilon: float = 1e-15


class Objective(Protocol):
    """It keeps no state between steps outside the model, or a resumed run would differ."""

    def parameter_groups(self) -> list[ParameterGroup]: ...

    def losses(self, step: int, progress: float, generator: torch.Generator) -> dict[str, Float[Tensor, ""]]:
        """Named and already weighted. All randomness comes from `generator` and `step`.

        Losses without an autograd graph mean that the objective has set the parameters' gradients itself.
        """
        ...


@runtime_checkable
class Method(Protocol[ModelType]):
    """A `model=` config: it makes a model, and what trains it."""

    name: str
    active: bool  # Whether it uses the projector's images.

    def build(self, scene: Scene, backend: Backend, device: torch.device) -> ModelType:
        """The model on `device`, of the right sizes to load a checkpoint into."""
        ...

    def initialise(self, model: ModelType, views: Sequence[View]) -> None:
        """Gives a new model its first guess. Not called on one that is loaded."""
        ...

    def objective(self, model: ModelType, views: Sequence[View], seed: int) -> Objective: ...
