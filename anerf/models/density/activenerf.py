"""The paper's method, made fast: one small field, samples only where there is matter, and shading once a ray.

f   = Σ w · features(x) / Σ w
off = Σ w × radiance(f, view)
on  = off + (Σ w · pattern(project(x))) × brdf(f, view, light) / r²

The field holds the object alone. Without masks, the table or else a backdrop shows wherever Σ w is under 1.
"""

from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from nerfacc import accumulate_along_rays
from torch import Tensor, nn

from anerf.errors import require
from anerf.fields.mlp import SmallMlp
from anerf.geometry.rays import Rays, distance_to_plane
from anerf.geometry.vectors import dot, unit
from anerf.kernels import Backend
from anerf.light.stray import StrayLight
from anerf.models.density.backdrop import Backdrop
from anerf.models.density.bilinear_pattern import BilinearPattern
from anerf.models.density.compositing import Samples, composite, expected_distance
from anerf.models.density.encodings import FrequencyEncoding, HashEncoding
from anerf.models.density.field import DensityField
from anerf.models.density.occupancy import OccupancyGrid
from anerf.models.density.volume import Shading, Stage, VolumeModel
from anerf.rendering.scene import Scene

_DENSEST = 3.0  # The most optical depth across a pixel's width.
# A weak view direction allows highlights, but makes it hard to explain a wrong shape away.
_VIEW_STRENGTH = 0.2


@dataclass(frozen=True)
class VolumeShape:
    """The sizes of the model's parts."""

    samples: int
    rendered_samples: int
    occupancy: int
    width: int
    features: int
    texels_per_pixel: float

    def __post_init__(self) -> None:
        require(2 <= self.samples <= 1024, "model.size.samples must be from 2 to 1024")
        require(2 <= self.rendered_samples <= 1024, "model.size.rendered_samples must be from 2 to 1024")
        require(4 <= self.occupancy <= 512, "model.size.occupancy must be from 4 to 512")
        require(self.width >= 1, "model.size.width must be 1 or more")
        require(self.features >= 1, "model.size.features must be 1 or more")
        require(0.25 <= self.texels_per_pixel <= 4, "model.size.texels_per_pixel must be from 0.25 to 4")


class ActiveNerfModel(VolumeModel):
    rays_at_once = 2048
    # Radiance has this ceiling, over the ambient level, or a faint glowing haze could pass for a surface.
    brightest: Float[Tensor, ""]

    def __init__(
        self,
        scene: Scene,
        encoding: HashEncoding | FrequencyEncoding,
        size: VolumeShape,
        active: bool,
        brdf: bool,
        backend: Backend,
        use_nerfacc: bool,
    ) -> None:
        super().__init__(scene)
        self.size, self.light_distance = size, scene.camera_distance
        self.field = DensityField(encoding, size.width, size.features, _DENSEST / scene.pixel_size)
        self.occupancy = OccupancyGrid(scene.bounds, size.occupancy, backend, use_nerfacc)
        self.radiance = SmallMlp(size.features + 3, size.width, 1)
        self.register_buffer("brightest", torch.tensor(2.0))
        self.backdrop = Backdrop(backend)
        self.pattern = BilinearPattern(scene.pattern_window, size.texels_per_pixel, 1.0) if active else None
        self.brdf = SmallMlp(size.features + 6, size.width, 1) if active and brdf else None
        self.stray_light = StrayLight(scene.imagers, backend) if active else None
        self.log_right_gain = nn.Parameter(torch.zeros(())) if scene.right_cameras else None

    def sample(self, rays: Rays) -> Samples:
        return self._query(rays, None)[0]

    def shade(self, rays: Rays, stage: Stage, generator: torch.Generator | None = None) -> Shading:
        samples, features = self._query(rays, generator)
        off, active = self._light(rays, samples, features, stage)
        if self.scene.table is None and (self.scene.right_cameras or not self.has_mask.all()):
            opacity = samples.weights.sum(1)
            off_behind, active_behind = self.backdrop(rays.directions).unbind(1)
            off = off + (1 - opacity) * off_behind
            if self.pattern is not None:
                active = active + (1 - (opacity if stage.joint else opacity.detach())) * active_behind
        return Shading(self.scene.ambient_level * off, self.scene.active_level * active, samples)

    def shade_table(self, rays: Rays, passed: Float[Tensor, "n"], stage: Stage) -> Shading:
        """What the table adds, for the share of each ray that `passed` the object. It is one more sample."""
        assert self.scene.table is not None
        distance = distance_to_plane(rays, self.scene.table)
        unused = torch.zeros_like(passed)[:, None]
        samples = Samples(distance[:, None], lengths=unused, densities=unused, weights=passed[:, None])
        _, features = self.field.outputs(rays.points_at(distance))
        off, active = self._light(rays, samples, features[:, None], stage)
        return Shading(self.scene.ambient_level * off, self.scene.active_level * active, samples)

    def gains(self, imagers: Int[Tensor, "n"]) -> Float[Tensor, "n"] | float:
        """Of each ray's imager, against the left one's."""
        if self.log_right_gain is None:
            return 1.0
        return (self.log_right_gain * (imagers >= len(self.scene.cameras))).exp()

    def solidity(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n"]:
        return self.field.outputs(points)[0]

    def refresh_occupancy(self) -> None:
        self.occupancy.refresh(lambda points: self.field(points)[0])

    def _query(
        self, rays: Rays, generator: torch.Generator | None
    ) -> tuple[Samples, Float[Tensor, "n samples features"]]:
        count = self.size.rendered_samples if generator is None else self.size.samples
        distances, lengths = self.occupancy.place(rays, count, generator)
        densities, features = self.field(rays.points_at(distances).flatten(0, 1))
        densities = densities.view_as(distances)
        if self.scene.table is not None:
            densities = densities * (distances < distance_to_plane(rays, self.scene.table)[:, None])
        return composite(distances, lengths, densities), features.unflatten(0, distances.shape)

    def _light(
        self, rays: Rays, samples: Samples, features: Float[Tensor, "n samples features"], stage: Stage
    ) -> tuple[Float[Tensor, "n"], Float[Tensor, "n"]]:
        """Off, and on − off, each relative to the capture's mean."""
        opacity = samples.weights.sum(1)
        features = accumulate_along_rays(samples.weights, features) / (opacity[:, None] + 1e-3)
        radiance = self.radiance(torch.cat([features, _VIEW_STRENGTH * rays.directions], 1))[:, 0].sigmoid()
        off = opacity * self.brightest * radiance
        if self.pattern is None:
            return off, torch.zeros_like(off)
        # The features share their network with the density, so they too must wait for the last stage.
        reflectance = self._reflectance(rays, samples, features if stage.joint else features.detach(), stage)
        return off, self.pattern_seen(rays, samples, stage) * reflectance

    def _reflectance(
        self, rays: Rays, samples: Samples, features: Float[Tensor, "n features"], stage: Stage
    ) -> Float[Tensor, "n"]:
        with torch.no_grad():
            distance = expected_distance(samples).maximum(samples.distances[:, 0])
            to_light = rays.light_positions - rays.points_at(distance)
            falloff = self.light_distance**2 / dot(to_light, to_light).clamp(
                min=0.01 * self.light_distance**2
            )
        if self.brdf is None or not stage.brdf:
            return falloff
        return falloff * self.brdf(torch.cat([features, -rays.directions, unit(to_light)], 1))[:, 0].exp()
