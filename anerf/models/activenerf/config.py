"""`model=activenerf`: its settings, and how they become a model and its training."""

import logging
import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import torch

from anerf.capture.types import View
from anerf.errors import require
from anerf.kernels import Backend
from anerf.light.given import GivenPattern
from anerf.models.activenerf import losses
from anerf.models.activenerf.cuda_libraries import CudaLibraries
from anerf.models.activenerf.field import FrequencyEncoding, HashEncoding, HashGridShape
from anerf.models.activenerf.losses import Batch
from anerf.models.activenerf.migration import convert_former_parts
from anerf.models.activenerf.model import ActiveNerfModel, VolumeShape
from anerf.models.activenerf.objective import HULL_MARGIN, ActiveNerfObjective, Intricate, Recipe, Span
from anerf.rendering.scene import Scene
from anerf.training.objective import Loss, Method

logger = logging.getLogger(__name__)

_FOG = 3.0  # The first density, per normalised unit: thin enough for a ray to try the pattern at every depth.
_HEADROOM = 1.3  # Of radiance, over the brightest pixels.


@dataclass(frozen=True)
class ActiveNerfConfig(Recipe, Method[ActiveNerfModel]):
    name: Literal["activenerf"]
    active: bool
    brdf: bool
    encoding: Literal["hashgrid", "frequency"]
    hashgrid: HashGridShape
    frequencies: int
    size: VolumeShape
    cuda: CudaLibraries
    pattern: GivenPattern

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.frequencies <= 20, "model.frequencies must be from 0 to 20")
        require(
            self.encoding == "hashgrid" or self.cuda.tinycudann != "always",
            "model.cuda.tinycudann=always needs model.encoding=hashgrid: change one of them",
        )

    def fitted_to(self, scene: Scene) -> Self:
        """With the factors of `intricate`, as far as the object is so."""
        if not scene.intricacy:
            return self
        more = Intricate(*map(scene.by_intricacy, astuple(self.intricate)))
        grid, size, weights = self.hashgrid, self.size, self.weights
        finer = round(math.log(more.resolution, max(grid.growth, 1.1)))
        return replace(
            self,
            hashgrid=replace(grid, levels=grid.levels + finer, log2_size=min(grid.log2_size + finer, 24)),
            size=replace(
                size,
                samples=round(size.samples * more.samples),
                rendered_samples=round(size.rendered_samples * more.samples),
                occupancy=min(round(size.occupancy * more.resolution), 512),
                feature_resolution=min(round(size.feature_resolution * more.features), 256),
            ),
            rays=round(self.rays * more.rays),
            weights=replace(
                weights,
                ambient=weights.ambient * more.ambient,
                distortion=weights.distortion * more.priors,
                smoothness=weights.smoothness * more.priors,
            ),
            settling=Span(
                self.settling.start * more.settling,
                self.settling.end + self.settling.start * (more.settling - 1),
            ),
        )

    def build(self, scene: Scene, backend: Backend, device: torch.device) -> ActiveNerfModel:
        fitted = self.fitted_to(scene)
        encoding: HashEncoding | FrequencyEncoding
        if self.encoding == "hashgrid":
            tinycudann = self.cuda.load_tinycudann(device)
            encoding = HashEncoding(fitted.hashgrid, backend, tinycudann)
            encoder = "tinycudann" if tinycudann else backend
        else:
            encoding, encoder = FrequencyEncoding(self.frequencies), "torch"
        use_nerfacc = self.cuda.has_nerfacc_kernels(device)
        sampler = "nerfacc" if use_nerfacc else backend
        logger.info(
            "%s encoding: %s; occupancy grid: %s; compositing: nerfacc", self.encoding, encoder, sampler
        )
        model = ActiveNerfModel(
            scene, encoding, fitted.size, self.active, self.brdf, backend, use_nerfacc, self.pattern.fixed
        )
        model.register_load_state_dict_pre_hook(convert_former_parts)
        return model.to(device)

    @torch.no_grad()
    def initialise(self, model: ActiveNerfModel, views: Sequence[View]) -> None:
        model.keep_masks(views)
        scene, layout = model.scene, model.occupancy.layout
        box, cell = layout.world_bounds(scene.bounds), layout.cell * scene.bounds.scale
        assert scene.solid is not None
        allowed = scene.solid.signed_distance(box, layout.shape) < HULL_MARGIN * cell
        model.occupancy.allowed.copy_(torch.from_numpy(allowed))
        self.pattern.start(model.patterns, scene.projectors[0].intrinsics, scene.pattern_window.focal)
        model.field.start_as_fog(_FOG)
        shown = (view.room_light[scene.silhouette(view) > 0] for view in views)
        highlights = [np.percentile(pixels, 99.9) for pixels in shown if len(pixels)]
        model.brightest.fill_(_HEADROOM * max(float(np.median(highlights)) / scene.ambient_level, 1))
        if unmasked := [imager for view in views for imager in view.imagers if imager.mask is None]:
            off = np.median([np.median(view.off) for view in unmasked]) / scene.ambient_level
            active = np.median([np.median(view.on - view.off) for view in unmasked]) / scene.active_level
            model.backdrop.log_values.copy_(torch.tensor([off, active]).clamp(min=0.01).log())

    def losses(self, model: ActiveNerfModel) -> list[Loss[Batch]]:
        """Extend this list to add a loss."""
        weights = self.fitted_to(model.scene).weights
        ambient_weight = weights.ambient * model.scene.has_off if self.active else 1
        scales: dict[str, Any] = {"small_error": self.small_error, "large_error": self.large_error}
        return [
            Loss("ambient", partial(losses.ambient, **scales), ambient_weight),
            Loss("active", partial(losses.active, **scales), self.active),
            Loss("mask", losses.mask, weights.mask),
            Loss("outline", losses.outline, weights.outline),
            Loss("haze", losses.haze, weights.haze),
            Loss("distortion", losses.distortion, weights.distortion),
            Loss("smooth", losses.smoothness, weights.smoothness),
        ]

    def objective(self, model: ActiveNerfModel, views: Sequence[View], seed: int) -> ActiveNerfObjective:
        self.cuda.require_demanded(model.has_mask.device)
        return ActiveNerfObjective(model, views, self.fitted_to(model.scene), self.losses(model), seed)
