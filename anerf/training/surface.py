"""`model=surface`: its settings, and how they become a model and its training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch

from anerf.capture.types import View
from anerf.errors import require
from anerf.kernels import Backend
from anerf.light.given import GivenPattern
from anerf.models.surface.first_shape import first_distances
from anerf.models.surface.model import SurfaceModel, SurfaceShape
from anerf.models.surface.objective import LossWeights, SurfaceObjective
from anerf.models.surface.schedule import Rates, Refinement, parameter_groups
from anerf.rendering.scene import Scene
from anerf.training.fused.objective import FusedObjective, can_be_fused
from anerf.training.objective import Objective


@dataclass(frozen=True)
class SurfaceConfig:
    name: Literal["surface"]
    active: bool
    brdf: bool
    rays: int
    size: SurfaceShape
    pattern: GivenPattern
    refine: Refinement
    rates: Rates
    weights: LossWeights

    def __post_init__(self) -> None:
        require(64 <= self.rays <= 1 << 22, f"model.rays must be from 64 to {1 << 22}")

    def build(self, scene: Scene, backend: Backend, device: torch.device) -> SurfaceModel:
        return SurfaceModel(scene, self.size, self.active, self.brdf, self.pattern.fixed, backend).to(device)

    def initialise(self, model: SurfaceModel, views: Sequence[View]) -> None:
        scene = model.scene
        model.shape.reset(torch.from_numpy(first_distances(scene, model.shape.layout, views)))
        if model.pattern is not None and self.pattern.path is not None:
            projector, focal = scene.projectors[0].intrinsics, scene.pattern_window.focal
            model.pattern.start_from(self.pattern.resampled(projector, model.pattern.intrinsics, focal))

    def objective(self, model: SurfaceModel, views: Sequence[View], seed: int) -> Objective:
        groups = parameter_groups(model, self.rates, self.refine)
        objective = SurfaceObjective(model, views, self.rays, groups, self.weights, seed)
        return (
            FusedObjective(objective) if model.shape.backend == "numba" and can_be_fused(model) else objective
        )
