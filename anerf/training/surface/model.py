"""How the signed-distance model forms an image: each ray is traced to one surface point, which is then lit.

off = texture(x) × ambient(x, n, view)
on  = off + (pattern(project(x)) × reflectance(x, n, view, light) × unshadowed + bounce(x)) / r²

Training and rendering both go through `shade`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from anerf.fields.ambient import AmbientRadiance
from anerf.fields.distance import DistanceField, DistancePyramid
from anerf.fields.features import FeatureGrid
from anerf.fields.grid import GridLayout
from anerf.geometry.camera import Camera, Intrinsics
from anerf.geometry.rays import Rays, distance_down, distance_to_plane
from anerf.geometry.vectors import constant, dot, side_by_side, unit
from anerf.kernels import Backend
from anerf.kernels.fusing import fused
from anerf.kernels.trace import SHORTEST_STEP
from anerf.light.pattern import SplinePattern, one_for_each_emitter
from anerf.light.reflectance import Reflectance
from anerf.light.stray import NoiseLevel, StrayLight
from anerf.rendering.calibration import Calibration, Mount
from anerf.rendering.model import Model, Rendering
from anerf.rendering.scene import Scene
from anerf.training.losses import PerRay
from anerf.training.surface.settings import SurfaceShape

_FEATURES_PER_HEAD = 2
_LEAST_SLOPE = 0.25  # Caps how far a grazing hit slides when the field changes.
_DARK = 0.1  # Of the ambient level. Darker pixels say little about the surface's texture.
_SHADOW = 0.4  # Of the direct light. A pixel that lacks less is in no shadow, and is spared the test.

Factors = tuple[PerRay, PerRay, PerRay, PerRay]  # Of one emitter: falloff, gain, pattern and bounce.


@dataclass(frozen=True)
class Hits:
    distance: Float[Tensor, "n"]  # Differentiable in the field and in the rays.
    point: Float[Tensor, "n 3"]  # Likewise.
    normal: Float[Tensor, "n 3"]
    incidence: Float[Tensor, "n"]  # The cosine between the normal and the way back to the camera.

    def first(self, count: int) -> "Hits":
        return type(self)(*(part[:count] for part in vars(self).values()))

    @fused
    def where(self, chosen: Bool[Tensor, "n"], others: "Hits") -> "Hits":
        pairs = zip(vars(self).values(), vars(others).values(), strict=True)
        return type(self)(
            *(own.where(chosen if own.ndim == 1 else chosen[:, None], other) for own, other in pairs)
        )


@dataclass(frozen=True)
class Captured:
    """What a training view's own pixels add, at unit exposure. A new view does without."""

    off: Float[Tensor, "n"]
    on: Float[Tensor, "n"]


@fused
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
    step = following(points, values, gradients) / slope.clamp(min=_LEAST_SLOPE)
    point = torch.addcmul(points, directions, step[:, None])
    return Hits(traced + step, point, normal, -dot(normal.detach(), directions))


def following(
    points: Float[Tensor, "n 3"], values: Float[Tensor, "n"], gradients: Float[Tensor, "n 3"]
) -> Float[Tensor, "n"]:
    """The field's `values`, made differentiable in the `points` at which they were read."""
    return values + dot(gradients.detach(), points - points.detach())


class SurfaceModel(Model):
    rays_at_once = 32768
    pattern: SplinePattern | None

    def __init__(
        self,
        scene: Scene,
        size: SurfaceShape,
        active: bool,
        brdf: bool,
        fixed_pattern: bool,
        axial_weight: float,
        backend: Backend,
    ) -> None:
        super().__init__()
        self.scene = scene
        self.shape = DistancePyramid(scene.grid or size.grid(scene), size.levels, backend)
        feature_layout = GridLayout.covering(scene.bounds, size.feature_resolution)
        self.features = FeatureGrid(feature_layout, 2 * _FEATURES_PER_HEAD, backend)
        self.log_texture = None
        if scene.intricacy or not scene.has_off:  # Otherwise each pixel's own off value shows the texture.
            layout = GridLayout.covering(scene.bounds, size.texture_resolution * (1 + scene.intricacy))
            self.log_texture = FeatureGrid(layout, 1, backend)
        self.ambient = AmbientRadiance(_FEATURES_PER_HEAD, size.width)
        self.pattern, self.further_patterns = one_for_each_emitter(
            scene.projectors[0],
            active,
            lambda: SplinePattern(scene.pattern_window, size.texels_per_pixel, fixed_pattern, backend),
        )
        self.reflectance = Reflectance(_FEATURES_PER_HEAD + 1, size.width, brdf)
        self.calibration = Calibration(scene, axial_weight)
        self.stray_light = StrayLight(scene.imagers, backend)
        self.log_sheen = StrayLight(scene.imagers, backend)  # On the off image: gloss and vignetting.
        self.noise = NoiseLevel()
        # How far each view's mask usually lies from the surface's silhouette, in pixels.
        self.log_mask_misfit = nn.Parameter(torch.zeros(len(scene.imagers)))

    def shade(
        self, field: DistanceField, rays: Rays, hits: Hits, captured: Captured | None = None
    ) -> tuple[Float[Tensor, "n"], Float[Tensor, "n"]]:
        """The off image, and what the projector adds to it."""
        features = self.features(hits.point).T
        sizes = [_FEATURES_PER_HEAD, len(features) - _FEATURES_PER_HEAD]
        of_room, of_projector = (part.T for part in features.split(sizes))
        scene, texture = self.scene, None
        ambient = self.ambient(of_room, hits.normal, rays.directions.detach())
        if self.log_texture is not None:  # Learned from on images alone, it would pass for parallax.
            texture = self.log_texture(hits.point if scene.has_off else hits.point.detach()).squeeze(1)
        off, material, added = _under_room_light(
            ambient, texture, of_projector, captured, scene.ambient_level, scene.has_off
        )
        if self.pattern is None:
            return off, torch.zeros_like(off)
        return off, self._projected(field, rays, hits, material, added)

    def _projected(
        self,
        field: DistanceField,
        rays: Rays,
        hits: Hits,
        material: Float[Tensor, "n features"],
        added: Float[Tensor, "n"] | None,
    ) -> Float[Tensor, "n"]:
        """The light of every emitter. `added` is as much of it as was captured."""
        level = self.scene.active_level * self.scene.camera_distance**2 / len(self.patterns)
        point, to_camera, ways, factors = hits.point.detach(), -rays.directions.detach(), [], []
        for emitter, own in enumerate(rays.from_each_emitter()):
            to_light, falloff = _towards(own.light_positions, point, level)
            gain, bounce = self.reflectance(material, hits.normal, to_light, to_camera)
            ways.append(to_light)
            factors.append((falloff, gain, self.pattern_seen(own, hits, emitter), bounce))
        with torch.no_grad():
            pairs = zip(ways, _may_be_shadowed(factors, added), strict=True)
            shadows = [field.is_hidden(point, hits.normal, to_light, asked) for to_light, asked in pairs]
        return _light(factors, shadows)

    def pattern_seen(self, rays: Rays, hits: Hits, emitter: int = 0) -> Float[Tensor, "n"]:
        return self.pattern_at(rays, hits.distance, emitter)

    def pattern_at(
        self, rays: Rays, distances: Float[Tensor, "n *samples"], emitter: int = 0
    ) -> Float[Tensor, "n *samples"]:
        mount = self.calibration.mount(emitter)
        return self.patterns[emitter](_aligned(rays, distances, mount=mount, inflation=self.shape.inflation))

    def hits(
        self,
        field: DistanceField,
        rays: Rays,
        traced: Float[Tensor, "n"],
        points: Float[Tensor, "n 3"],
        values: Float[Tensor, "n"],
        gradients: Float[Tensor, "n 3"],
    ) -> Hits:
        """Where training rays end, given what the tracer found and the field there."""
        return differentiable_hits(rays, traced, points, values, gradients)

    def trace(
        self,
        field: DistanceField,
        rays: Rays,
        level: float = 0.0,
        shortest_step: float = SHORTEST_STEP,
        starts: PerRay | None = None,
    ) -> tuple[PerRay, Bool[Tensor, "n"]]:
        """As `DistanceField.trace`, but rays end at the table: below it the field means nothing."""
        with torch.no_grad():
            origins = rays.origins if starts is None else rays.points_at(starts)
            traced, found = field.trace(origins, rays.directions, level, shortest_step)
            traced = traced if starts is None else traced + starts
            if self.scene.table is None:
                return traced, found
            to_table = distance_to_plane(rays, self.scene.table)
            return traced.minimum(to_table), found & (traced < to_table)

    def table_hits(self, rays: Rays) -> Hits:
        assert self.scene.table is not None
        return _on_plane(rays, plane=constant(self.scene.table, rays.origins))

    def renderer(self) -> Callable[[Rays], Rendering]:
        field = self.shape()

        def render(rays: Rays) -> Rendering:
            traced, found = self.trace(field, rays)
            seen = found.nonzero()[:, 0]
            rays = rays[seen]
            points = rays.points_at(traced[seen])
            hits = differentiable_hits(rays, traced[seen], points, *field(points))
            off, active = self.shade(field, rays, hits)
            channels = traced.new_zeros(len(traced), 5)
            channels[seen] = side_by_side([off, off + active, hits.normal])
            distance = traced.index_copy(0, seen, hits.distance)
            return Rendering(channels[:, 0], channels[:, 1], distance, channels[:, 2:], found.float())

        return render

    def level_set(self) -> DistanceField:
        return self.shape()

    @torch.no_grad()
    def albedo(self, points: Float[Tensor, "n 3"], normals: Float[Tensor, "n 3"]) -> Float[Tensor, "n"]:
        """What the projector's light shows, from straight above each point; failing that, the room's."""
        features = self.features(points)
        texture = (
            points.new_zeros(len(points)) if self.log_texture is None else self.log_texture(points)[:, 0]
        )
        if self.pattern is None:
            return self.ambient(features[:, :_FEATURES_PER_HEAD], normals, -normals) * texture.exp()
        # The camera stands aside, clear of any highlight.
        aside = unit(
            normals + unit(torch.linalg.cross(normals, normals.roll(1, 1) - normals.roll(2, 1) + 0.1))
        )
        material = side_by_side([features[:, _FEATURES_PER_HEAD:], texture])
        return self.reflectance(material, normals, aside, aside)[0]

    @torch.no_grad()
    def pattern_image(self, lens: Intrinsics, emitter: int = 0) -> Float[np.ndarray, "height width"]:
        scale, offset = self.calibration.mount(emitter).alignment(self.shape.inflation)
        fx, fy, (x, y) = lens.fx / float(scale), lens.fy / float(scale), offset.tolist()
        return super().pattern_image(
            replace(lens, fx=fx, fy=fy, cx=lens.cx - fx * x, cy=lens.cy - fy * y), emitter
        )

    def calibrated(self, name: str | None, camera: Camera, projector: Camera) -> tuple[Camera, Camera]:
        view = None if name is None else self.scene.view_names.index(name)
        return self.calibration.refined(view, camera, projector)


@fused
def _under_room_light(
    ambient: PerRay,
    texture: PerRay | None,
    features: Float[Tensor, "n features"],
    captured: Captured | None,
    level: float,
    has_off: bool,
) -> tuple[PerRay, Float[Tensor, "n features+1"], PerRay | None]:
    """The off image; the material as the projector lights it; and how much of that light was captured."""
    off = level * ambient if texture is None else level * ambient * texture.exp()
    texture = torch.zeros_like(off) if texture is None else texture.detach()
    if captured is not None and has_off:
        texture = texture + ((captured.off.relu() + _DARK * level) / (off.detach() + _DARK * level)).log()
    added = None if captured is None else (captured.on - (captured.off if has_off else off)).detach()
    return off, side_by_side([features, texture]), added


@fused
def _towards(
    lights: Float[Tensor, "n 3"], points: Float[Tensor, "n 3"], level: float
) -> tuple[Float[Tensor, "n 3"], PerRay]:
    """The way to each light, and how much of it arrives."""
    return unit(lights - points), level / dot(lights - points, lights - points)


@fused
def _aligned(
    rays: Rays, distances: Float[Tensor, "n *samples"], *, mount: Mount, inflation: Float[Tensor, ""]
) -> Float[Tensor, "n *samples 2"]:
    scale, offset = mount.alignment(inflation)
    return rays.seen_from_projector(distances) * scale + offset


@fused
def _light(emitters: Sequence[Factors], shadows: Sequence[Bool[Tensor, "n"] | None]) -> PerRay:
    parts = (
        falloff * (gain * pattern * (1 if is_shadowed is None else ~is_shadowed) + bounce)
        for (falloff, gain, pattern, bounce), is_shadowed in zip(emitters, shadows, strict=True)
    )
    return reduce(add, parts)


@fused
def _may_be_shadowed(emitters: Sequence[Factors], added: PerRay | None) -> list[Bool[Tensor, "n"]]:
    missing = torch.inf if added is None else _light(emitters, [None] * len(emitters)) - added
    return [_SHADOW * falloff * gain * pattern < missing for falloff, gain, pattern, _ in emitters]


@fused
def _on_plane(rays: Rays, *, plane: Float[Tensor, "4"]) -> Hits:
    distance = distance_down(rays.origins, rays.directions, plane=plane)
    normal = torch.zeros_like(rays.origins) + plane[:3]
    return Hits(distance, rays.points_at(distance), normal, -dot(rays.directions.detach(), normal))
