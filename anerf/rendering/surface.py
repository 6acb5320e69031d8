"""The signed-distance model: each ray is traced to one surface point, which is then lit.

off = ambient(x, n, view)
on  = off + (pattern(project(x)) × reflectance(x, n, view, light) × unshadowed + bounce(x)) / r²
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from anerf.errors import require
from anerf.fields.ambient import AmbientRadiance
from anerf.fields.distance import DistanceField, DistancePyramid
from anerf.fields.features import FeatureGrid
from anerf.fields.grid import GridLayout
from anerf.geometry.rays import Rays
from anerf.geometry.vectors import dot, unit
from anerf.kernels import Backend
from anerf.light.pattern import SplinePattern
from anerf.light.reflectance import Reflectance
from anerf.light.stray import StrayLight
from anerf.rendering.model import Model, Rendering
from anerf.rendering.scene import Scene

_FEATURES_PER_HEAD = 2
_LEAST_INCIDENCE = 0.25  # Caps how far a grazing hit slides when the field changes.


@dataclass(frozen=True)
class SurfaceShape:
    """The sizes of the model's parts."""

    resolution: int
    levels: int
    feature_resolution: int
    width: int
    texels_per_pixel: float

    def __post_init__(self) -> None:
        require(16 <= self.resolution <= 512, "model.size.resolution must be from 16 to 512")
        require(1 <= self.levels <= 7, "model.size.levels must be from 1 to 7")
        require(2 <= self.feature_resolution <= 256, "model.size.feature_resolution must be from 2 to 256")
        require(self.width >= 1, "model.size.width must be 1 or more")
        require(0.25 <= self.texels_per_pixel <= 4, "model.size.texels_per_pixel must be from 0.25 to 4")


@dataclass(frozen=True)
class Hits:
    """Where rays meet the surface or, if they miss, come closest to it."""

    found: Bool[Tensor, "n"]
    distance: Float[Tensor, "n"]  # Differentiable in the field.
    point: Float[Tensor, "n 3"]  # Not differentiable.
    normal: Float[Tensor, "n 3"]
    incidence: Float[Tensor, "n"]  # The cosine between normal and the way back to the camera.


def differentiable_hits(
    rays: Rays,
    traced: Float[Tensor, "n"],
    found: Bool[Tensor, "n"],
    values: Float[Tensor, "n"],
    gradients: Float[Tensor, "n 3"],
) -> Hits:
    """One Newton step from the traced point, given the field there.

    It moves nothing, as the field is zero at a hit. But its derivative is that of the true intersection,
    which is the sharp limit of volume rendering at one sample a ray.
    """
    slope = -dot(gradients.detach(), rays.directions.detach())
    normal = unit(gradients)
    distance = traced + (values - values.detach()) / slope.clamp(min=_LEAST_INCIDENCE)
    incidence = -dot(normal.detach(), rays.directions.detach())
    return Hits(found, distance, rays.points_at(traced).detach(), normal, incidence)


class SurfaceModel(Model):
    rays_at_once = 32768

    def __init__(self, scene: Scene, size: SurfaceShape, active: bool, brdf: bool, backend: Backend) -> None:
        super().__init__()
        self.scene = scene
        self.light_distance = scene.camera_distance
        layout = GridLayout.covering(scene.bounds, size.resolution, multiple_of=2 ** (size.levels - 1))
        self.shape = DistancePyramid(layout, size.levels, backend)
        feature_layout = GridLayout.covering(scene.bounds, size.feature_resolution)
        self.features = FeatureGrid(feature_layout, 2 * _FEATURES_PER_HEAD, backend)
        self.ambient = AmbientRadiance(_FEATURES_PER_HEAD, size.width)
        self.pattern = SplinePattern(scene.pattern_window, size.texels_per_pixel, backend) if active else None
        self.reflectance = Reflectance(_FEATURES_PER_HEAD, size.width, brdf)
        self.stray_light = StrayLight(scene.cameras, backend)

    def renderer(self) -> Callable[[Rays], Rendering]:
        field = self.shape()

        def render(rays: Rays) -> Rendering:
            traced, found = field.trace(rays.origins, rays.directions)
            hits = differentiable_hits(rays, traced, found, *field(rays.points_at(traced)))
            off, active = self.shade(field, rays, hits)
            return Rendering(off * found, (off + active) * found, hits.distance, hits.normal, found.float())

        return render

    def shade(
        self, field: DistanceField, rays: Rays, hits: Hits
    ) -> tuple[Float[Tensor, "n"], Float[Tensor, "n"]]:
        """The off image, and what the projector adds to it."""
        # Without a pattern, the surface's own texture is the only thing that can place it.
        features = self.features(rays.points_at(hits.distance) if self.pattern is None else hits.point)
        ambient_features, reflectance_features = features.split(_FEATURES_PER_HEAD, 1)
        off = self.scene.ambient_level * self.ambient(ambient_features, hits.normal, rays.directions)
        if self.pattern is None:
            return off, torch.zeros_like(off)

        to_light = rays.light_positions.detach() - hits.point
        falloff = self.light_distance**2 / dot(to_light, to_light)
        to_light = unit(to_light)
        direct, bounce = self.reflectance(
            reflectance_features, hits.normal, to_light, -rays.directions.detach()
        )
        unshadowed = field.is_visible(hits.point, hits.normal.detach(), to_light)
        pattern = self.pattern(rays.seen_from_projector(hits.distance))
        return off, self.scene.active_level * falloff * (pattern * direct * unshadowed + bounce)
