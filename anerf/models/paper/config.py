"""`model=paper`: the authors' settings, losses and schedule."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch.nn.functional import mse_loss

from anerf.capture.types import View
from anerf.errors import require
from anerf.geometry.rays import Rig
from anerf.kernels import Backend
from anerf.light.given import GivenPattern
from anerf.models.paper.model import PaperModel, PaperSampling, PaperShading
from anerf.models.paper.network import NerfShape
from anerf.models.paper.volume import Stages
from anerf.rendering.scene import Scene
from anerf.training.objective import Loss, Method, ParameterGroup, Scalar, SumOfLosses
from anerf.training.pixels import Pixels, PixelTable, Step
from anerf.training.schedules import Decay

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PaperConfig(Method[PaperModel]):
    name: Literal["paper"]
    active: bool
    brdf: bool
    rays: int
    network: NerfShape
    sampling: PaperSampling
    texels_per_pixel: float
    rate: float
    rate_falls: float
    stages: Stages
    pattern: GivenPattern

    def __post_init__(self) -> None:
        require(1 <= self.rays <= 1 << 22, f"model.rays must be from 1 to {1 << 22}")
        require(0.25 <= self.texels_per_pixel <= 4, "model.texels_per_pixel must be from 0.25 to 4")
        require(self.rate > 0, "model.rate must be above 0")
        require(self.rate_falls >= 1, "model.rate_falls must be 1 or more")

    def build(self, scene: Scene, backend: Backend, device: torch.device) -> PaperModel:
        logger.info("frequency encoding: torch; coarse and fine sampling: torch; compositing: nerfacc")
        model = PaperModel(
            scene,
            self.network,
            self.sampling,
            self.texels_per_pixel,
            self.active,
            self.brdf,
            self.pattern.fixed,
        )
        return model.to(device)

    def initialise(self, model: PaperModel, views: Sequence[View]) -> None:
        require(
            model.scene.has_off, "model=paper needs off images, as its authors do: choose model=activenerf"
        )
        model.keep_masks(views)
        self.pattern.start(
            model.patterns, model.scene.projectors[0].intrinsics, model.scene.pattern_window.focal
        )

    def objective(self, model: PaperModel, views: Sequence[View], seed: int) -> "PaperObjective":
        if model.scene.right_cameras:
            logger.warning("model=paper trains on the left imager only, as its authors do")
        return PaperObjective(model, views, self, seed)


@dataclass(frozen=True)
class Batch:
    pixels: Pixels
    shading: PaperShading
    is_joint: bool


def _active_loss(batch: Batch) -> Scalar:
    off = batch.shading.off if batch.is_joint else batch.shading.off.detach()
    return mse_loss((off + batch.shading.active).clamp(0, 1), batch.pixels.on)


class PaperObjective(SumOfLosses[Batch]):
    """Squared errors on every pixel of both images. It uses no masks."""

    def __init__(self, model: PaperModel, views: Sequence[View], config: PaperConfig, seed: int) -> None:
        self.model, self.config, self.seed = model, config, seed
        scene, device = model.scene, model.has_mask.device
        self.rig = Rig(scene.cameras, scene.projectors, scene.bounds, scene.sources).to(device)
        self.pixels = PixelTable.of_views(views, [np.ones(view.off.shape, bool) for view in views], device)
        self.hooks = [config.stages.hook(model)]
        self.terms = [
            Loss("coarse", lambda batch: mse_loss(batch.shading.coarse_off, batch.pixels.off)),
            Loss("ambient", lambda batch: mse_loss(batch.shading.off, batch.pixels.off)),
            Loss("active", _active_loss, config.active),
        ]

    def parameter_groups(self) -> list[ParameterGroup]:
        rate = Decay(0, self.config.rate_falls).rate(self.config.rate)
        return [ParameterGroup(self.model.parameters(), rate, betas=(0.9, 0.999), epsilon=1e-8)]

    def batch(self, step: Step, progress: float, generator: torch.Generator) -> Batch:
        stage = self.config.stages.at(progress)
        pixels = self.pixels.batch(self.config.rays, step, self.seed)
        shading = self.model.shade(self.rig.rays(pixels.view, pixels.position), stage, generator)
        return Batch(pixels, shading, stage.joint)
