"""The paper's three stages: the pattern alone, then with the BRDF, then both with the geometry."""

from dataclasses import dataclass

from anerf.errors import require
from anerf.models.density.volume import Stage, VolumeModel
from anerf.training.objective import Hook


@dataclass(frozen=True)
class Stages:
    """When each stage begins, as a share of the steps."""

    brdf: float
    joint: float

    def __post_init__(self) -> None:
        require(0 <= self.brdf <= 1, "model.stages.brdf must be from 0 to 1")
        require(0 <= self.joint <= 1, "model.stages.joint must be from 0 to 1")

    def at(self, progress: float) -> Stage:
        return Stage(brdf=progress >= self.brdf, joint=progress >= self.joint)

    def hook(self, model: VolumeModel) -> Hook:
        """Notes in the model whether its BRDF has joined, so that a checkpoint renders as it trained."""

        def note(step: int, progress: float) -> None:
            model.brdf_joined.fill_(self.at(progress).brdf)

        return note
