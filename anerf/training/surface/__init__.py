"""`model=surface`: a signed distance, traced to one point a ray. Start at `model.py`, then `losses.py`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Literal

import torch

from anerf.capture.outlines import thin_width
from anerf.capture.types import View
from anerf.kernels import Backend
from anerf.light.given import GivenPattern
from anerf.rendering.scene import Scene
from anerf.training.objective import Loss, Method
from anerf.training.surface import losses
from anerf.training.surface.batch import Batch
from anerf.training.surface.first_shape import first_distances, typical_depth
from anerf.training.surface.model import SurfaceModel
from anerf.training.surface.objective import SurfaceObjective
from anerf.training.surface.settings import SurfaceRecipe, SurfaceShape

_VIEWS_MEASURED = 101


@dataclass(frozen=True)
class SurfaceConfig(SurfaceRecipe, Method[SurfaceModel]):
    has_level_set: ClassVar[bool] = True

    name: Literal["surface"]
    active: bool
    brdf: bool
    size: SurfaceShape
    pattern: GivenPattern

    def sized(self, scene: Scene, views: Sequence[View]) -> Scene:
        shapes = [scene.silhouette(view) for view in views[:: len(views) // _VIEWS_MEASURED + 1]]
        return replace(
            scene,
            grid=self.size.grid(scene, thin_width(shapes), scene.by_intricacy(self.intricate.resolution)),
        )

    def build(self, scene: Scene, backend: Backend, device: torch.device) -> SurfaceModel:
        parts = self.size, self.active, self.brdf, self.pattern.fixed, self.scales.axial_weight
        return SurfaceModel(scene, *parts, backend).to(device)

    @torch.no_grad()
    def initialise(self, model: SurfaceModel, views: Sequence[View]) -> None:
        scene = model.scene
        model.shape.reset(torch.from_numpy(first_distances(scene, model.shape.layout)))
        model.calibration.distance.fill_(typical_depth(scene, model.shape()))
        self.pattern.start(model.patterns, scene.projectors[0].intrinsics, scene.pattern_window.focal)

    def losses(self, model: SurfaceModel) -> list[Loss[Batch]]:
        """Extend this list to add a loss."""
        weights, scales, starts = self.weights, self.scales, self.starts
        # It brakes the digging of a hollow, but an occluding edge is found by true distances.
        by_edges = max(model.scene.measured, model.scene.intricacy)
        eikonal = weights.eikonal + by_edges * (weights.edge_eikonal - weights.eikonal)
        return [
            Loss("active", partial(losses.active, small_error=scales.small_error), self.active),
            Loss("ambient", losses.ambient, weights.ambient * model.scene.has_off if self.active else 1),
            Loss("smoothness", partial(losses.smoothness, crease=scales.crease), weights.smoothness),
            Loss("fairness", partial(losses.fairness, kink=scales.kink), weights.fairness, starts.fairness),
            Loss("eikonal", partial(losses.eikonal, ridge=scales.ridge), eikonal),
            Loss("outline", partial(losses.outline, slack=scales.mask_slack), weights.outline),
            Loss(
                "edges",
                partial(losses.edges, reach=scales.edge_reach),
                weights.edges * (1 - model.scene.measured),
            ),
            Loss("rig", partial(losses.rig, exact=scales.exact_rig), weights.rig),
            Loss("noise", losses.noise),
        ]

    def objective(self, model: SurfaceModel, views: Sequence[View], seed: int) -> SurfaceObjective:
        return SurfaceObjective(model, views, self, self.losses(model), seed)
