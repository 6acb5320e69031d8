"""`model=surface`: its settings, and how they become a model and its training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from scipy.ndimage import gaussian_filter

from anerf.capture.hull import VisualHull
from anerf.capture.types import View
from anerf.errors import require
from anerf.kernels import Backend
from anerf.light.given import GivenPattern
from anerf.rendering.scene import Scene
from anerf.rendering.surface import SurfaceModel, SurfaceShape
from anerf.training.fused.objective import FusedObjective, can_be_fused
from anerf.training.objective import Objective
from anerf.training.surface_objective import LossWeights, SurfaceObjective
from anerf.training.surface_schedule import Rates, Refinement, parameter_groups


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
        scene, layout = model.scene, model.shape.layout
        box = layout.world_bounds(scene.bounds)
        metres = gaussian_filter((scene.solid or VisualHull(views)).signed_distance(box, layout.shape), 0.6)
        require(
            (metres < 0).any(),
            "nothing in the box lies inside every mask: check that data.box is in metres, and the poses",
        )
        model.shape.reset(torch.from_numpy(metres / scene.bounds.scale))
        if model.pattern is not None and self.pattern.path is not None:
            projector, focal = scene.projectors[0].intrinsics, scene.pattern_window.focal
            model.pattern.start_from(self.pattern.resampled(projector, model.pattern.intrinsics, focal))

    def objective(self, model: SurfaceModel, views: Sequence[View], seed: int) -> Objective:
        groups = parameter_groups(model, self.rates, self.refine)
        objective = SurfaceObjective(model, views, self.rays, groups, self.weights, seed)
        return (
            FusedObjective(objective) if model.shape.backend == "numba" and can_be_fused(model) else objective
        )
