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
from anerf.rendering.scene import Scene
from anerf.rendering.surface import SurfaceModel, SurfaceShape
from anerf.training.surface_objective import LossWeights, Rates, SurfaceObjective


@dataclass(frozen=True)
class SurfaceConfig:
    name: Literal["surface"]
    active: bool
    brdf: bool
    rays: int
    size: SurfaceShape
    rates: Rates
    weights: LossWeights

    def __post_init__(self) -> None:
        require(64 <= self.rays <= 1 << 22, f"model.rays must be from 64 to {1 << 22}")

    def build(self, scene: Scene, backend: Backend, device: torch.device) -> SurfaceModel:
        return SurfaceModel(scene, self.size, self.active, self.brdf, backend).to(device)

    def initialise(self, model: SurfaceModel, views: Sequence[View]) -> None:
        for view in views:
            require(view.mask is not None, f"view {view.name} has no mask: model=surface needs one for each")
        layout, bounds = model.shape.layout, model.scene.bounds
        metres = VisualHull(views).signed_distance(layout.world_bounds(bounds), layout.shape)
        model.shape.reset(torch.from_numpy(gaussian_filter(metres, 0.6) / bounds.scale))

    def objective(self, model: SurfaceModel, views: Sequence[View], seed: int) -> SurfaceObjective:
        return SurfaceObjective(model, views, self.rays, self.rates, self.weights, seed)
