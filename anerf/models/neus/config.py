"""`model=neus`: its settings, and how they become a model and its training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import torch

from anerf.capture.types import View
from anerf.errors import require
from anerf.kernels import Backend
from anerf.models.neus.model import NeusModel
from anerf.models.neus.objective import NeusObjective, mask
from anerf.models.surface.batch import Batch
from anerf.models.surface.model import SurfaceModel
from anerf.rendering.scene import Scene
from anerf.training.objective import Loss
from anerf.training.surface import SurfaceConfig


@dataclass(frozen=True)
class Volume:
    samples: int
    first_blur: float
    sharpness_rate: float
    mask_weight: float

    def __post_init__(self) -> None:
        require(2 <= self.samples <= 256, "model.volume.samples must be from 2 to 256")
        require(self.first_blur > 0, "model.volume.first_blur must be above 0")
        require(self.sharpness_rate >= 0, "model.volume.sharpness_rate must be 0 or more")
        require(self.mask_weight >= 0, "model.volume.mask_weight must be 0 or more")


@dataclass(frozen=True)
class NeusConfig(SurfaceConfig):
    name: Literal["neus"]  # type: ignore[assignment]
    volume: Volume

    def build(self, scene: Scene, backend: Backend, device: torch.device) -> NeusModel:
        parts = self.size, self.active, self.brdf, self.pattern.fixed, self.scales.axial_weight
        return NeusModel(self.volume.samples, self.volume.first_blur, scene, *parts, backend).to(device)

    def losses(self, model: SurfaceModel) -> list[Loss[Batch]]:
        """Opacity takes over from the silhouette rays, as far as there are masks."""
        kept = [
            replace(loss, weight=loss.weight * model.scene.unmasked)
            if loss.name in ("outline", "edges")
            else loss
            for loss in super().losses(model)
        ]
        return [*kept, Loss("mask", mask, self.volume.mask_weight)]

    def objective(self, model: SurfaceModel, views: Sequence[View], seed: int) -> NeusObjective:
        assert isinstance(model, NeusModel)
        return NeusObjective(model, views, self, self.volume.sharpness_rate, self.losses(model), seed)
