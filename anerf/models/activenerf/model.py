"""The paper's method, made fast: one small field, samples only where there is matter, and shading once a ray.

f   = Σ w · features(x) / Σ w
off = Σ w × radiance(f, view)
on  = off + (Σ w · pattern(project(x))) × brdf(f, normal, view, light) / r²

The field holds the object alone. Without masks, the table or else a backdrop shows wherever Σ w is under 1.
"""

import math
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from nerfacc import accumulate_along_rays
from torch import Tensor, nn

from anerf.errors import require
from anerf.fields.features import FeatureGrid
from anerf.fields.grid import GridLayout
from anerf.fields.mlp import SmallMlp
from anerf.geometry.camera import Intrinsics
from anerf.geometry.rays import Rays, distance_to_plane
from anerf.geometry.vectors import constant, dot, unit
from anerf.kernels import Backend
from anerf.kernels.features import sample_features
from anerf.light.pattern import SplinePattern, one_for_each_emitter
from anerf.light.reflectance import Reflectance
from anerf.light.stray import StrayLight
from anerf.models.activenerf.field import DensityField, FrequencyEncoding, HashEncoding
from anerf.models.activenerf.occupancy import OccupancyGrid
from anerf.models.paper.compositing import Samples, composite_between, expected_distance
from anerf.models.paper.volume import Shading, Stage, VolumeModel
from anerf.rendering.scene import Scene

_CLEAR = -30.0  # The logit below a table.
_DENSEST = 3.0  # Optical depth across a pixel's width, at a logit of 0.
_WINDOW_SECTIONS = 3
_NORMAL_REACH = 0.7  # Pixels.
_SHADING_PULL = 0.3  # Of its true gradient. At full strength, shading biases the shape.
# A weak view direction allows highlights, but makes it hard to explain a wrong shape away.
_VIEW_STRENGTH = 0.2
_CELLS = 24  # About 5° each.


class SlidingPattern(SplinePattern):
    """A surface that is too fat all over fits a shifted pattern, and the two would hold each other there."""

    def __init__(self, window: Intrinsics, texels_per_pixel: float, fixed: bool, backend: Backend) -> None:
        super().__init__(window, texels_per_pixel, fixed, backend)
        self.shift = nn.Parameter(torch.zeros(2))  # In texels.

    def read(self, positions: Float[Tensor, "n 2"]) -> Float[Tensor, "n"]:
        return super().read(positions + self.shift if self.is_fixed is None else positions)


class Backdrop(nn.Module):
    """The same for every view, so that it cannot stand in for the object."""

    def __init__(self, backend: Backend) -> None:
        super().__init__()
        self.backend = backend
        # A cube of which only the inscribed sphere is read: it has no seams and no poles.
        self.log_values = nn.Parameter(torch.zeros(_CELLS, _CELLS, _CELLS, 2))

    def forward(self, directions: Float[Tensor, "n 3"]) -> Float[Tensor, "n 2"]:
        """Off, and on − off, each relative to the capture's mean."""
        cells = (directions + 1) * ((len(self.log_values) - 1) / 2)
        return sample_features(self.log_values, cells, self.backend).exp()


@dataclass(frozen=True)
class VolumeShape:
    """The model's parts, and their sizes."""

    samples: int
    rendered_samples: int
    occupancy: int
    width: int
    features: int
    feature_resolution: int
    texels_per_pixel: float

    def __post_init__(self) -> None:
        require(2 <= self.samples <= 1024, "model.size.samples must be from 2 to 1024")
        require(2 <= self.rendered_samples <= 1024, "model.size.rendered_samples must be from 2 to 1024")
        require(4 <= self.occupancy <= 512, "model.size.occupancy must be from 4 to 512")
        require(self.width >= 1, "model.size.width must be 1 or more")
        require(self.features >= 1, "model.size.features must be 1 or more")
        require(2 <= self.feature_resolution <= 256, "model.size.feature_resolution must be from 2 to 256")
        require(0.25 <= self.texels_per_pixel <= 4, "model.size.texels_per_pixel must be from 0.25 to 4")


class ActiveNerfModel(VolumeModel):
    rays_at_once = 2048
    pattern: SlidingPattern | None
    # Radiance has this ceiling, over the ambient level, or a faint glowing haze could pass for a surface.
    brightest: Float[Tensor, ""]
    settled = 0.0  # How far training has gone from a fog, at 0, to a surface, at 1.

    def __init__(
        self,
        scene: Scene,
        encoding: HashEncoding | FrequencyEncoding,
        size: VolumeShape,
        active: bool,
        brdf: bool,
        backend: Backend,
        use_nerfacc: bool,
        fixed_pattern: bool = False,
    ) -> None:
        super().__init__(scene)
        self.size, self.light_distance = size, scene.camera_distance
        self.field = DensityField(encoding, size.width, _DENSEST / scene.pixel_size)
        layout = GridLayout.covering(scene.bounds, size.feature_resolution)
        self.features = FeatureGrid(layout, size.features, backend)
        self.occupancy = OccupancyGrid(scene.bounds, size.occupancy, backend, use_nerfacc)
        self.radiance = SmallMlp(size.features + 3, size.width, 1)
        self.register_buffer("brightest", torch.tensor(2.0))
        self.backdrop = Backdrop(backend)
        self.pattern, self.further_patterns = one_for_each_emitter(
            scene.projectors[0],
            active,
            lambda: SlidingPattern(scene.pattern_window, size.texels_per_pixel, fixed_pattern, backend),
        )
        self.brdf = Reflectance(size.features + 6, size.width, True) if active and brdf else None
        self.stray_light = StrayLight(scene.imagers, backend) if active else None
        self.log_right_gain = nn.Parameter(torch.zeros(())) if scene.right_cameras else None

    def _save_to_state_dict(self, state: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        """`settled` is no buffer, as Python branches on it, and would wait for a GPU to read it."""
        super()._save_to_state_dict(state, prefix, keep_vars)
        state[f"{prefix}settled"] = torch.tensor(self.settled)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        self.settled = float(state.pop(f"{prefix}settled", 0))
        super()._load_from_state_dict(state, prefix, *others)

    def sample(self, rays: Rays) -> Samples:
        return self._query(rays, None)[0]

    def shade(self, rays: Rays, stage: Stage, generator: torch.Generator | None = None) -> Shading:
        samples, features = self._query(rays, generator)
        light = self._light(rays, samples, features, stage)
        off, active = light.off, light.active
        if self.scene.table is None and (self.scene.right_cameras or not self.has_mask.all()):
            opacity = samples.weights.sum(1)
            off_behind, active_behind = self.backdrop(rays.directions).unbind(1)
            off = off + (1 - opacity) * off_behind
            if self.pattern is not None:
                active = active + (1 - (opacity if stage.joint else opacity.detach())) * active_behind
        return replace(light, off=self.scene.ambient_level * off, active=self.scene.active_level * active)

    def shade_table(self, rays: Rays, passed: Float[Tensor, "n"], stage: Stage) -> Shading:
        """What the table adds, for the share of each ray that `passed` the object. It is one more sample."""
        assert self.scene.table is not None
        distance = distance_to_plane(rays, self.scene.table)
        unused = torch.zeros_like(passed)[:, None]
        samples = Samples(distance[:, None], lengths=unused, densities=unused, weights=passed[:, None])
        features = self.features(rays.points_at(distance))
        light = self._light(rays, samples, passed[:, None] * features, stage, self.scene.table[:3])
        return Shading(self.scene.ambient_level * light.off, self.scene.active_level * light.active, samples)

    def gains(self, imagers: Int[Tensor, "n"]) -> Float[Tensor, "n"] | float:
        """Of each ray's imager, against the left one's."""
        if self.log_right_gain is None:
            return 1.0
        return (self.log_right_gain * (imagers >= len(self.scene.cameras))).exp()

    def solidity(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n"]:
        return self.field(points)

    def refresh_occupancy(self) -> None:
        """The density is levelled off, as the grid takes it to be constant across a cell."""
        self.occupancy.refresh(lambda points: self.field.densest * self.field(points).sigmoid())

    def _query(
        self, rays: Rays, generator: torch.Generator | None
    ) -> tuple[Samples, Float[Tensor, "n features"]]:
        """The samples, and the weighted sum of the features."""
        distances, length, searched = self._place(rays, generator)
        points = rays.points_at(distances).flatten(0, 1)
        logits = self._above_table(rays, distances, self.field(points))
        samples, weights = composite_between(distances, length, logits + math.log(self.field.densest))
        summed = accumulate_along_rays(weights, self.features(points).unflatten(0, distances.shape))
        peak = logits.amax(1)
        if searched is not None:  # A ray that clips a rim may be far more solid behind it.
            peak = peak + (searched - peak.detach()).relu()
        return replace(samples, peak=peak), summed

    @torch.no_grad()
    def _place(
        self, rays: Rays, generator: torch.Generator | None
    ) -> tuple[Float[Tensor, "n samples"], Float[Tensor, "n 1"], Float[Tensor, "n"] | None]:
        """Where the field is to be read, the spacing, and the largest logit that a search met.

        A fog is read throughout. A surface is searched for, and then read nearby.
        """
        is_surface = self.settled == 1
        count = self.size.rendered_samples if generator is None or is_surface else self.size.samples
        distances, lengths = self.occupancy.place(rays, count, generator)
        length = lengths[:, :1]
        if is_surface:
            logits = self._above_table(
                rays, distances, self.solidity(rays.points_at(distances).flatten(0, 1))
            )
            first_solid_or_densest = logits.clamp(max=0).argmax(1, keepdim=True)
            window = length * torch.linspace(-1, 1, _WINDOW_SECTIONS + 1, device=length.device)
            ends = distances.gather(1, first_solid_or_densest) + window
            return ends, length * (2 / _WINDOW_SECTIONS), logits.amax(1)
        return torch.cat([distances[:, :1] - length, distances], 1), length, None  # To start in the clear.

    def _above_table(
        self, rays: Rays, distances: Float[Tensor, "n samples"], logits: Float[Tensor, "n*samples"]
    ) -> Float[Tensor, "n samples"]:
        logits = logits.view_as(distances)
        if self.scene.table is None:
            return logits
        return logits.where(distances < distance_to_plane(rays, self.scene.table)[:, None], _CLEAR)

    def _light(
        self,
        rays: Rays,
        samples: Samples,
        features: Float[Tensor, "n features"],
        stage: Stage,
        normal: Float[np.ndarray, "3"] | None = None,
    ) -> Shading:
        """Off, and on − off, each relative to the capture's mean. `normal` is a table's."""
        opacity = samples.weights.sum(1)
        features = features / (opacity[:, None] + 1e-3)
        radiance = self.radiance(torch.cat([features, _VIEW_STRENGTH * rays.directions], 1))[:, 0].sigmoid()
        off = opacity * self.brightest * radiance
        if self.pattern is None:
            return Shading(off, torch.zeros_like(off), samples)
        points = rays.points_at(expected_distance(samples).maximum(samples.distances[:, 0])).detach()
        brdf, to_camera = self.brdf if stage.brdf else None, -rays.directions
        normals = to_camera
        if normal is not None:
            normals = constant(normal, points).expand_as(points)
        elif brdf and self.settled > 0:  # A fog has none.
            own = -unit(self.slopes(points, _NORMAL_REACH * self.scene.pixel_size))
            normals = unit(normals.lerp(own.detach().lerp(own, _SHADING_PULL), self.settled))
        # Through their weights the features would move the geometry, so they too wait for the last stage.
        features, squared, lights = features if stage.joint else features.detach(), self.light_distance**2, []
        for emitter, seen in enumerate(rays.from_each_emitter()):
            to_light = seen.light_positions - points
            falloff = squared / len(self.patterns) / dot(to_light, to_light).clamp(min=0.01 * squared)
            lit = self.pattern_seen(seen, samples, stage, emitter)
            if brdf:
                to_light = unit(to_light)
                gain, bounce = brdf(
                    torch.cat([features, to_camera, to_light], 1), normals, to_light, to_camera
                )
                lit = lit * gain + opacity.detach() * bounce
            lights.append(falloff * lit)
        return Shading(
            off, reduce(torch.add, lights), samples, incidence=dot(normals, to_camera) if brdf else None
        )
