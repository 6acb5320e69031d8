"""The surface model's training, with rays around the masks' outlines whose opacity is to match them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from anerf.capture.types import View, imagers_of
from anerf.models.neus.model import REACH, NeusModel, VolumeHits
from anerf.models.surface.batch import Batch
from anerf.models.surface.objective import SurfaceObjective
from anerf.models.surface.settings import SurfaceRecipe
from anerf.training.objective import Loss, ParameterGroup, Scalar
from anerf.training.pixels import PixelTable

_INSIDE, _OUTSIDE = 1.5, 4.0  # Pixels from an outline. The images' own rays take the rest of the mask.
_RAYS_PER_RIM_RAY = 5
_FAINT = 1e-4


@dataclass(frozen=True)
class NeusBatch(Batch):
    opacity: Float[Tensor, "m"]  # Of the images' rays, and then of those around the outlines.
    coverage: Float[Tensor, "m"]  # The masks' there; NaN in a view without one.


def mask(batch: Batch) -> Scalar:
    """NeuS's cross-entropy. A window is never quite opaque, so asking that would swell the surface."""
    assert isinstance(batch, NeusBatch)
    wanted = batch.coverage.nan_to_num().clamp(max=1 / (1 + np.exp(-REACH)))
    entropy = wanted * (batch.opacity + _FAINT).log() + (1 - wanted) * (1 - batch.opacity + _FAINT).log()
    return -batch.prior_strength * (entropy * ~batch.coverage.isnan()).mean()


class NeusObjective(SurfaceObjective):
    model: NeusModel

    def __init__(
        self,
        model: NeusModel,
        views: Sequence[View],
        recipe: SurfaceRecipe,
        sharpness_rate: float,
        terms: list[Loss[Batch]],
        seed: int,
    ) -> None:
        super().__init__(model, views, recipe, terms, seed)
        self.sharpness_rate, imagers = sharpness_rate, imagers_of(views)
        rims = [
            (distance >= -_INSIDE) & (distance < _OUTSIDE) & (view.mask is not None)
            for view, distance in zip(imagers, self.batches.source.silhouettes.distances, strict=True)
        ]
        self.rims = PixelTable.of_views(imagers, rims, model.log_sharpness.device)

    def batch(self, step: int, progress: float, generator: torch.Generator) -> NeusBatch:
        batch = super().batch(step, progress, generator)
        assert isinstance(batch.hits, VolumeHits)
        opacity, coverage = batch.hits.opacity, batch.pixels.coverage
        if len(self.rims):
            rim = self.rims.batch(self.recipe.rays // _RAYS_PER_RIM_RAY, step, self.batches.seed)
            rays = self.batches.rig.rays(rim.view, rim.position, self.model.calibration.motion())
            opacity = torch.cat([opacity, self.model.cast(batch.field, rays).opacity])
            coverage = torch.cat([coverage, rim.coverage])
        return NeusBatch(**vars(batch), opacity=opacity, coverage=coverage)

    def parameter_groups(self) -> list[ParameterGroup]:
        rate = self.recipe.decay.rate(self.sharpness_rate, self.recipe.starts.shape)
        return [*super().parameter_groups(), ParameterGroup([self.model.log_sharpness], rate)]
