"""`model=neus`: the surface model's parts, volume rendered as in NeuS (Wang et al., 2021).

αᵢ = max(1 − Φ(s · f(tᵢ₊₁)) / Φ(s · f(tᵢ)), 0), where Φ is the logistic function and s is learned.
The sections lie in a window around each ray's traced hit, and the pattern is read in every one.
All else is shaded once, at the weighted mean of points and normals.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from jaxtyping import Float
from nerfacc import render_weight_from_density
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, pad

from anerf.capture.types import View
from anerf.errors import require
from anerf.fields.distance import DistanceField
from anerf.geometry.rays import Rays
from anerf.geometry.vectors import dot, unit
from anerf.kernels import Backend
from anerf.rendering.model import Rendering
from anerf.rendering.scene import Scene
from anerf.training.objective import ParameterGroup
from anerf.training.surface import SurfaceConfig
from anerf.training.surface.model import Hits, SurfaceModel, following
from anerf.training.surface.objective import SurfaceObjective

REACH = 6.0  # Of the window each way, as s · f. Beyond it lies 0.25% of the weight.
_LEAST_SLOPE = 0.1  # Caps the window of a grazing ray.


@dataclass(frozen=True)
class VolumeHits(Hits):
    distances: Float[Tensor, "n samples"]  # Of the sections' middles.
    shares: Float[Tensor, "n samples"]  # Their weights, over the ray's opacity.
    opacity: Float[Tensor, "n"]


def section_weights(logits: Float[Tensor, "n ends"]) -> Float[Tensor, "n ends-1"]:
    """From s · f at the sections' ends. The first section also stands for all that lies before it."""
    depths = -pad(logsigmoid(logits[:, 1:]), (1, 0)).diff().clamp(max=0)
    return render_weight_from_density(torch.zeros_like(depths), torch.ones_like(depths), depths)[0]


class NeusModel(SurfaceModel):
    rays_at_once = 8192

    def __init__(self, samples: int, first_blur: float, *parts: Any) -> None:
        super().__init__(*parts)
        self.samples = samples
        self.log_sharpness = nn.Parameter(-torch.tensor(first_blur * self.scene.pixel_size).log())

    def hits(
        self,
        field: DistanceField,
        rays: Rays,
        traced: Float[Tensor, "n"],
        points: Float[Tensor, "n 3"],
        values: Float[Tensor, "n"],
        gradients: Float[Tensor, "n 3"],
    ) -> VolumeHits:
        sharpness, directions = self.log_sharpness.exp(), rays.directions.detach()
        with torch.no_grad():
            slope = -dot(gradients, directions)
            # The tracer reads the grid roughly, and a sharp window would miss the spline's own zero.
            centre = traced + values / slope.clamp(min=_LEAST_SLOPE) * (slope > _LEAST_SLOPE)
            reach = REACH / sharpness / slope.clamp(min=_LEAST_SLOPE)
            ends = centre[:, None] + reach[:, None] * torch.linspace(
                -1, 1, self.samples + 1, device=traced.device
            )
        along = rays.points_at(ends).flatten(0, 1)
        heights, slopes = field(along.detach())
        weights = section_weights(sharpness * following(along, heights, slopes).view_as(ends))
        shares = (weights + 1e-6) / (weights + 1e-6).sum(1, keepdim=True)
        middles, slopes = (ends[:, 1:] + ends[:, :-1]) / 2, slopes.unflatten(0, ends.shape)
        distance = centre + (shares * (middles - centre[:, None])).sum(1)
        normal = unit(((pad(shares, (1, 0)) + pad(shares, (0, 1)))[..., None] * slopes).sum(1))
        incidence = -dot(normal.detach(), directions)
        point = rays.points_at(distance)
        return VolumeHits(distance, point, normal, incidence, middles, shares, weights.sum(1))

    def cast(self, field: DistanceField, rays: Rays) -> VolumeHits:
        traced, _ = self.trace(field, rays)
        points = rays.points_at(traced).detach()
        with torch.no_grad():
            values, gradients = field(points)
        return self.hits(field, rays, traced, points, values, gradients)

    def table_hits(self, rays: Rays) -> VolumeHits:
        """The table is sharp and opaque."""
        hits = super().table_hits(rays)
        distances = hits.distance[:, None].expand(-1, self.samples)
        shares, opacity = torch.full_like(distances, 1 / self.samples), torch.ones_like(hits.distance)
        return VolumeHits(**vars(hits), distances=distances, shares=shares, opacity=opacity)

    def pattern_seen(self, rays: Rays, hits: Hits, emitter: int = 0) -> Float[Tensor, "n"]:
        assert isinstance(hits, VolumeHits)
        return (hits.shares * self.pattern_at(rays, hits.distances, emitter)).sum(1)

    def renderer(self) -> Callable[[Rays], Rendering]:
        field = self.shape()

        def render(rays: Rays) -> Rendering:
            hits = self.cast(field, rays)
            off, active = (hits.opacity * light for light in self.shade(field, rays, hits))
            return Rendering(off, off + active, hits.distance, hits.normal, hits.opacity)

        return render


class NeusObjective(SurfaceObjective):
    model: NeusModel
    recipe: "NeusConfig"

    def parameter_groups(self) -> list[ParameterGroup]:
        rate = self.recipe.decay.rate(self.recipe.volume.sharpness_rate, self.recipe.starts.shape)
        return [*super().parameter_groups(), ParameterGroup([self.model.log_sharpness], rate)]


@dataclass(frozen=True)
class Volume:
    samples: int
    first_blur: float
    sharpness_rate: float

    def __post_init__(self) -> None:
        require(2 <= self.samples <= 256, "model.volume.samples must be from 2 to 256")
        require(self.first_blur > 0, "model.volume.first_blur must be above 0")
        require(self.sharpness_rate >= 0, "model.volume.sharpness_rate must be 0 or more")


@dataclass(frozen=True)
class NeusConfig(SurfaceConfig):
    name: Literal["neus"]  # type: ignore[assignment]
    volume: Volume

    def build(self, scene: Scene, backend: Backend, device: torch.device) -> NeusModel:
        parts = self.size, self.active, self.brdf, self.pattern.fixed, self.scales.axial_weight
        return NeusModel(self.volume.samples, self.volume.first_blur, scene, *parts, backend).to(device)

    def objective(self, model: SurfaceModel, views: Sequence[View], seed: int) -> NeusObjective:
        assert isinstance(model, NeusModel)
        return NeusObjective(model, views, self, self.losses(model), seed)
