"""The signed-distance model: each ray is traced to one surface point, which is then lit.

off = ambient(x, n, view)
on  = off + (pattern(project(x)) × reflectance(x, n, view, light) × unshadowed + bounce(x)) / r²
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from anerf.errors import require
from anerf.fields.ambient import AmbientRadiance
from anerf.fields.distance import DistanceField, DistancePyramid
from anerf.fields.features import FeatureGrid
from anerf.fields.grid import GridLayout
from anerf.geometry.camera import Camera, Intrinsics
from anerf.geometry.rays import Rays
from anerf.geometry.vectors import dot, side_by_side, unit
from anerf.kernels import Backend
from anerf.light.pattern import SplinePattern
from anerf.light.reflectance import Reflectance
from anerf.light.stray import StrayLight
from anerf.rendering.calibration import Calibration
from anerf.rendering.model import Model, Rendering
from anerf.rendering.scene import Scene

_FEATURES_PER_HEAD = 2
_CELLS_ACROSS_THIN_PARTS, _MOST_REFINEMENT, _MOST_REFINED_RESOLUTION = 3, 1.7, 224
LEAST_SLOPE = 0.25  # Caps how far a grazing hit slides when the field changes.
DIM = 0.6  # Of the direct light. A pixel that was captured brighter is in no shadow, and is spared the test.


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

    def shape_layout(self, scene: Scene) -> GridLayout:
        """Finer than `resolution` if the scene's thin parts need it. Stored runs depend on this rule."""
        resolution: float = self.resolution
        if scene.thin_width is not None:
            usual_cell = GridLayout.covering(scene.bounds, resolution).cell
            needed = (
                resolution * usual_cell / (scene.thin_width * scene.pixel_size / _CELLS_ACROSS_THIN_PARTS)
            )
            resolution = max(resolution, min(needed, _MOST_REFINEMENT * resolution, _MOST_REFINED_RESOLUTION))
        return GridLayout.covering(scene.bounds, resolution, multiple_of=2 ** (self.levels - 1))


@dataclass(frozen=True)
class Hits:
    distance: Float[Tensor, "n"]  # Differentiable in the field and in the rays.
    point: Float[Tensor, "n 3"]  # Not differentiable.
    normal: Float[Tensor, "n 3"]
    incidence: Float[Tensor, "n"]  # The cosine between the normal and the way back to the camera.


@dataclass(frozen=True)
class Clues:
    """What a training view's own pixels add. A new view does without."""

    texture: Float[Tensor, "n"]  # The log of captured over rendered off: detail too fine for the features.
    active: Float[Tensor, "n"]  # The captured on − off.


def differentiable_hits(
    rays: Rays,
    traced: Float[Tensor, "n"],
    points: Float[Tensor, "n 3"],
    values: Float[Tensor, "n"],
    gradients: Float[Tensor, "n 3"],
) -> Hits:
    """One Newton step from the traced `points`, given the field's `values` and `gradients` there.

    It hardly moves them. But its derivative is that of the true intersection, which is the sharp limit of
    volume rendering at one sample a ray.
    """
    directions, normal = rays.directions.detach(), unit(gradients)
    slope = -dot(gradients.detach(), directions)
    if points.requires_grad:
        values = values + dot(gradients.detach(), points - points.detach())
    distance = traced + values / slope.clamp(min=LEAST_SLOPE)
    return Hits(distance, rays.points_at(distance).detach(), normal, -dot(normal.detach(), directions))


class SurfaceModel(Model):
    rays_at_once = 32768
    pattern: SplinePattern | None
    mask_misfit: Float[Tensor, "views"]

    def __init__(
        self,
        scene: Scene,
        size: SurfaceShape,
        active: bool,
        brdf: bool,
        fixed_pattern: bool,
        backend: Backend,
    ) -> None:
        super().__init__()
        self.scene = scene
        self.light_distance = scene.camera_distance
        layout = size.shape_layout(scene)
        self.shape = DistancePyramid(layout, size.levels, backend)
        feature_layout = GridLayout.covering(scene.bounds, size.feature_resolution)
        self.features = FeatureGrid(feature_layout, 2 * _FEATURES_PER_HEAD, backend)
        self.ambient = AmbientRadiance(_FEATURES_PER_HEAD, size.width)
        self.pattern = (
            SplinePattern(scene.pattern_window, size.texels_per_pixel, fixed_pattern, backend)
            if active
            else None
        )
        self.reflectance = Reflectance(_FEATURES_PER_HEAD + 1, size.width, brdf)
        self.calibration = Calibration(scene)
        # How far each view's mask lies from the surface's silhouette, in pixels.
        self.register_buffer("mask_misfit", torch.ones(len(scene.cameras)))
        self.stray_light = StrayLight(scene.cameras, backend)

    @torch.no_grad()
    def pattern_image(self, lens: Intrinsics) -> Float[np.ndarray, "height width"]:
        scale, offset = self.calibration.pattern_alignment(self.shape.inflation)
        fx, fy, (x, y) = lens.fx / float(scale), lens.fy / float(scale), offset.tolist()
        return super().pattern_image(replace(lens, fx=fx, fy=fy, cx=lens.cx - fx * x, cy=lens.cy - fy * y))

    def calibrated(self, name: str | None, camera: Camera, projector: Camera) -> tuple[Camera, Camera]:
        view = None if name is None else self.scene.view_names.index(name)
        return self.calibration.refined(view, camera, projector)

    def renderer(self) -> Callable[[Rays], Rendering]:
        field = self.shape()

        def render(rays: Rays) -> Rendering:
            traced, found = field.trace(rays.origins, rays.directions)
            seen = found.nonzero()[:, 0]
            rays, points = rays[seen], rays.points_at(traced)[seen]
            hits = differentiable_hits(rays, traced[seen], points, *field(points))
            features = self.features(hits.point)
            off = self.ambient_light(rays, hits, features)
            on = off
            if self.pattern is not None:
                on = off + self.active_light(field, rays, hits, features)
            channels = traced.new_zeros(len(traced), 5).index_copy(
                0, seen, side_by_side([off, on, hits.normal])
            )
            distance = traced.index_copy(0, seen, hits.distance)
            return Rendering(channels[:, 0], channels[:, 1], distance, channels[:, 2:], found.float())

        return render

    def ambient_light(
        self, rays: Rays, hits: Hits, features: Float[Tensor, "n features"]
    ) -> Float[Tensor, "n"]:
        """The off image."""
        own = features[:, :_FEATURES_PER_HEAD]
        return self.scene.ambient_level * self.ambient(own, hits.normal, rays.directions.detach())

    def active_light(
        self,
        field: DistanceField,
        rays: Rays,
        hits: Hits,
        features: Float[Tensor, "n features"],
        clues: Clues | None = None,
    ) -> Float[Tensor, "n"]:
        """What the projector adds to the off image."""
        assert self.pattern is not None
        to_light = rays.light_positions - hits.point
        falloff = self.scene.active_level * self.light_distance**2 / dot(to_light, to_light)
        to_light = unit(to_light)
        texture = torch.zeros_like(falloff) if clues is None else clues.texture
        material = side_by_side([features[:, _FEATURES_PER_HEAD:], texture])
        gain, bounce = self.reflectance(material, hits.normal, to_light, -rays.directions.detach())
        scale, offset = self.calibration.pattern_alignment(self.shape.inflation)
        direct = gain * self.pattern(rays.seen_from_projector(hits.distance) * scale + offset)
        with torch.no_grad():
            is_dim = falloff > 0 if clues is None else clues.active < falloff * (DIM * direct + bounce)
            lit = ~field.is_hidden(hits.point, hits.normal, to_light, is_dim)
        return falloff * (direct * lit + bounce)
