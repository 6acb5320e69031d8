"""How the settings of `model=stereo` become a model. All its work is done before the one, empty step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import torch

from anerf.capture.types import View
from anerf.correction.search import Allowed
from anerf.errors import require
from anerf.geometry.bounds import Bounds
from anerf.kernels import Backend
from anerf.matching.images import each
from anerf.matching.stereo import stereo_depth
from anerf.models.stereo.model import StereoModel
from anerf.rendering.scene import Scene
from anerf.training.finding import survey_object
from anerf.training.objective import Method, ParameterGroup, Scalar
from anerf.training.survey import survey_scene


@dataclass(frozen=True)
class StereoConfig(Method[StereoModel]):
    refine: ClassVar[Allowed] = Allowed(poses=False, projector=False, exposure=False)

    name: Literal["stereo"]
    active: bool
    resolution: int

    def __post_init__(self) -> None:
        require(8 <= self.resolution <= 256, "model.resolution must be from 8 to 256")

    def survey(
        self, views: Sequence[View], box: Bounds | None, seed: int, backend: Backend, device: torch.device
    ) -> Scene:
        require(
            all(view.right for view in views),
            "model=stereo needs a right imager: add its images and leave data.right=true, or use "
            "model=surface. For a rendered scene, set rig.right and rig.layout=realsense",
        )
        if all(view.mask is not None for view in views):  # The right imager needs none of its own.
            return survey_scene(views, box)
        return survey_object(views, box, self.active, seed, backend, device)

    def build(self, scene: Scene, backend: Backend, device: torch.device) -> StereoModel:
        return StereoModel(scene, self.resolution, backend).to(device)

    def initialise(self, model: StereoModel, views: Sequence[View]) -> None:
        model.measure(views, each(lambda view: stereo_depth(view, model.scene.bounds, self.active), views))

    def objective(self, model: StereoModel, views: Sequence[View], seed: int) -> "_NothingToLearn":
        depths = [model.measured_depth(view)[1] for view in range(len(views))]
        gaps, pixels = np.sum([(np.isnan(depth).sum(), np.count_nonzero(depth)) for depth in depths], 0)
        return _NothingToLearn(torch.tensor(gaps / max(pixels, 1)))


@dataclass(frozen=True)
class _NothingToLearn:
    unmatched: Scalar  # The share of the depth maps' pixels that are gaps, for `curves.csv`.

    def parameter_groups(self) -> list[ParameterGroup]:
        return []

    def losses(self, step: int, progress: float, generator: torch.Generator) -> dict[str, Scalar]:
        return {"unmatched": self.unmatched}
