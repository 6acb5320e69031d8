"""NeuS's volume rendering of a signed distance f, in a window around each ray's traced hit.

αᵢ = max(1 − Φ(s · f(tᵢ₊₁)) / Φ(s · f(tᵢ)), 0), where Φ is the logistic function and s is learned.
The pattern is read in every section. All else is shaded once, at the weighted mean of points and normals.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from jaxtyping import Float
from nerfacc import render_weight_from_alpha
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, pad

from anerf.fields.distance import DistanceField
from anerf.geometry.rays import Rays
from anerf.geometry.vectors import dot, unit
from anerf.models.surface.model import Hits, SurfaceModel, following
from anerf.rendering.model import Rendering

REACH = 6.0  # Of the window each way, as s · f. Beyond it lies 0.25% of the weight.
_LEAST_SLOPE = 0.1  # Caps the window of a grazing ray.


@dataclass(frozen=True)
class VolumeHits(Hits):
    distances: Float[Tensor, "n samples"]  # Of the sections' middles.
    shares: Float[Tensor, "n samples"]  # Their weights, over the ray's opacity.
    opacity: Float[Tensor, "n"]


def section_weights(logits: Float[Tensor, "n ends"]) -> Float[Tensor, "n ends-1"]:
    """From s · f at the sections' ends. The first section also stands for all that lies before it."""
    outside = pad(logsigmoid(logits[:, 1:]), (1, 0))
    return render_weight_from_alpha(-outside.diff().clamp(max=0).expm1())[0]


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
            ends = centre[:, None] + reach[:, None] * torch.linspace(-1, 1, self.samples + 1).to(traced)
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

    def pattern_seen(self, rays: Rays, hits: Hits) -> Float[Tensor, "n"]:
        assert isinstance(hits, VolumeHits)
        return (hits.shares * self.pattern_at(rays, hits.distances)).sum(1)

    def renderer(self) -> Callable[[Rays], Rendering]:
        field = self.shape()

        def render(rays: Rays) -> Rendering:
            hits = self.cast(field, rays)
            off, active = (hits.opacity * light for light in self.shade(field, rays, hits))
            return Rendering(off, off + active, hits.distance, hits.normal, hits.opacity)

        return render
