"""`model=paper`: the authors' settings, losses and schedule."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import mse_loss

from anerf.capture.types import View
from anerf.errors import require
from anerf.geometry.rays import Rig
from anerf.kernels import Backend
from anerf.models.density.nerf import NerfShape
from anerf.models.density.paper import PaperModel, PaperSampling
from anerf.models.density.staging import Stages
from anerf.rendering.scene import Scene
from anerf.training.objective import ParameterGroup
from anerf.training.pixels import PixelTable

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PaperConfig:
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

    def __post_init__(self) -> None:
        require(1 <= self.rays <= 1 << 22, f"model.rays must be from 1 to {1 << 22}")
        require(0.25 <= self.texels_per_pixel <= 4, "model.texels_per_pixel must be from 0.25 to 4")
        require(self.rate > 0, "model.rate must be above 0")
        require(self.rate_falls >= 1, "model.rate_falls must be 1 or more")

    def build(self, scene: Scene, backend: Backend, device: torch.device) -> PaperModel:
        logger.info("frequency encoding: torch; coarse and fine sampling: torch; compositing: nerfacc")
        model = PaperModel(scene, self.network, self.sampling, self.texels_per_pixel, self.active, self.brdf)
        return model.to(device)

    def initialise(self, model: PaperModel, views: Sequence[View]) -> None:
        model.keep_masks(views)

    def objective(self, model: PaperModel, views: Sequence[View], seed: int) -> "PaperObjective":
        return PaperObjective(model, views, self, seed)


class PaperObjective:
    """Squared errors on every pixel of both images. It uses no masks."""

    def __init__(self, model: PaperModel, views: Sequence[View], config: PaperConfig, seed: int) -> None:
        self.model, self.config, self.seed = model, config, seed
        scene, device = model.scene, model.has_mask.device
        self.rig = Rig(scene.cameras, scene.projectors, scene.bounds).to(device)
        self.pixels = PixelTable.of_views(views, [np.ones(view.off.shape, bool) for view in views], device)

    def parameter_groups(self) -> list[ParameterGroup]:
        def rate(progress: float) -> float:
            return self.config.rate * self.config.rate_falls**-progress

        return [ParameterGroup(self.model.parameters(), rate, betas=(0.9, 0.999), epsilon=1e-8)]

    def losses(self, step: int, progress: float, generator: torch.Generator) -> dict[str, Float[Tensor, ""]]:
        stage = self.config.stages.at(progress)
        self.model.brdf_joined.fill_(stage.brdf)
        pixels = self.pixels.batch(self.config.rays, step, self.seed)
        shading = self.model.shade(self.rig.rays(pixels.view, pixels.position), stage, generator)
        losses = {
            "coarse": mse_loss(shading.coarse_off, pixels.off),
            "ambient": mse_loss(shading.off, pixels.off),
        }
        if self.model.pattern is not None:
            off = shading.off if stage.joint else shading.off.detach()
            losses["active"] = mse_loss((off + shading.active).clamp(0, 1), pixels.on)
        return losses
