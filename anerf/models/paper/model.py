"""The authors' model as they built it: a coarse and a fine NeRF, a pattern, and a BRDF network.

off = Σ w · radiance(x, view)
on  = off + (Σ w · pattern(project(x))) × (Σ w · brdf(x, view, light))
"""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import grid_sample, softplus

from anerf.errors import require
from anerf.geometry.rays import Rays
from anerf.geometry.vectors import constant, unit
from anerf.light.pattern import Pattern
from anerf.models.paper.compositing import Samples, accumulate, composite, expected_distance
from anerf.models.paper.network import Nerf, NerfNetwork, NerfShape
from anerf.models.paper.volume import Shading, Stage, VolumeModel
from anerf.rendering.scene import Scene

_TABLE_TOP_RANGE, _BLENDER_RANGE = (0.01, 4.0), (2.0, 6.0)  # The authors' two, in metres.
_FARTHEST_TABLE_TOP = 3.0
_ENDLESS = 1e10  # The last sample stands for all that lies behind it.
_SOFTPLUS_BETA = 5


class BilinearPattern(Pattern):
    """Texels made positive by a softplus, then read bilinearly. Beyond its edges the image is mirrored."""

    def read(self, positions: Float[Tensor, "n 2"]) -> Float[Tensor, "n"]:
        image = softplus(self.free_texels, _SOFTPLUS_BETA)
        centred = positions * (2 / (constant(image.shape[::-1], positions) - 1)) - 1
        values = grid_sample(
            image[None, None], centred[None, None], padding_mode="reflection", align_corners=True
        )
        return values.flatten()

    def texels_for(self, image: Float[np.ndarray, "height width"]) -> Float[np.ndarray, "height width"]:
        """As bright as the blank one, on average."""
        return np.log(np.expm1(np.log(2) * image)) / _SOFTPLUS_BETA


@dataclass(frozen=True)
class PaperSampling:
    coarse: int
    fine: int
    depths: list[float] | None
    density_noise: float

    def __post_init__(self) -> None:
        require(self.coarse >= 3, "model.sampling.coarse must be 3 or more")
        require(self.fine >= 1, "model.sampling.fine must be 1 or more")
        require(
            self.depths is None or (len(self.depths) == 2 and 0 < self.depths[0] < self.depths[1]),
            "model.sampling.depths must be [near,far] in metres, with 0 < near < far",
        )
        require(self.density_noise >= 0, "model.sampling.density_noise must be 0 or more")

    def depths_for(self, scene: Scene) -> tuple[float, float]:
        metres = scene.camera_distance * scene.bounds.scale
        near, far = self.depths or (_TABLE_TOP_RANGE if metres < _FARTHEST_TABLE_TOP else _BLENDER_RANGE)
        require(
            near < metres < far,
            f"the object is {metres:.3g} m from the cameras, but rays are sampled from {near} to {far} m: "
            "give model.sampling.depths=[near,far]",
        )
        return near, far


@dataclass(frozen=True)
class PaperShading(Shading):
    coarse_off: Float[Tensor, "n"]


class PaperModel(VolumeModel):
    rays_at_once = 256

    def __init__(
        self,
        scene: Scene,
        network: NerfShape,
        sampling: PaperSampling,
        texels_per_pixel: float,
        active: bool,
        brdf: bool,
        fixed_pattern: bool = False,
    ) -> None:
        super().__init__(scene)
        self.sampling = sampling
        self.near, self.far = np.divide(sampling.depths_for(scene), scene.bounds.scale).tolist()
        self.coarse, self.fine = Nerf(network), Nerf(network)
        # The whole of the projector's field, as this model renders the room too.
        self.pattern = (
            BilinearPattern(scene.projectors[0].intrinsics, texels_per_pixel, 0.0, fixed_pattern)
            if active
            else None
        )
        self.brdf = NerfNetwork(network, directions=2) if active and brdf else None

    def sample(self, rays: Rays) -> Samples:
        coarse, _ = self._query(self.coarse, rays, self._coarse_distances(rays, None), None)
        return self._query(self.fine, rays, self._fine_distances(coarse, None), None)[0]

    def shade(self, rays: Rays, stage: Stage, generator: torch.Generator | None = None) -> PaperShading:
        coarse, hidden = self._query(self.coarse, rays, self._coarse_distances(rays, generator), generator)
        coarse_off = accumulate(coarse.weights, self.coarse.head(hidden, rays.directions))
        samples, hidden = self._query(self.fine, rays, self._fine_distances(coarse, generator), generator)
        off = accumulate(samples.weights, self.fine.head(hidden, rays.directions))
        if self.pattern is None:
            return PaperShading(off, torch.zeros_like(off), samples, coarse_off)

        brdf = torch.ones_like(samples.weights)
        if self.brdf is not None and stage.brdf:
            to_light = unit(rays.light_positions - rays.points_at(expected_distance(samples).detach()))
            hidden = self.brdf.trunk(self._in_metres(rays.points_at(samples.distances)))
            brdf = self.brdf.head(hidden, -rays.directions, to_light)
        reflectance = accumulate(samples.weights if stage.joint else samples.weights.detach(), brdf)
        return PaperShading(off, self.pattern_seen(rays, samples, stage) * reflectance, samples, coarse_off)

    def solidity(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n"]:
        return self.fine.raw_density(self.fine.trunk(self._in_metres(points)))[:, 0]

    def _in_metres(self, points: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 3"]:
        return points * self.scene.bounds.scale + constant(self.scene.bounds.centre, points)

    def _query(
        self, nerf: Nerf, rays: Rays, distances: Float[Tensor, "n samples"], generator: torch.Generator | None
    ) -> tuple[Samples, Float[Tensor, "n samples width"]]:
        hidden = nerf.trunk(self._in_metres(rays.points_at(distances)))
        raw = nerf.raw_density(hidden)[..., 0]
        if generator is not None:
            noise = torch.randn(raw.shape, generator=generator, device=raw.device)
            raw = raw + self.sampling.density_noise * noise
        lengths = distances.diff(dim=1, append=distances[:, -1:] + _ENDLESS)
        # The network's density is per metre.
        return composite(distances, lengths, raw.relu() * self.scene.bounds.scale), hidden

    def _coarse_distances(self, rays: Rays, generator: torch.Generator | None) -> Float[Tensor, "n samples"]:
        depths = torch.linspace(self.near, self.far, self.sampling.coarse, device=rays.origins.device)
        if generator is not None:
            edges = torch.cat([depths[:1], (depths[1:] + depths[:-1]) / 2, depths[-1:]])
            shares = torch.rand(len(rays), len(depths), generator=generator, device=depths.device)
            depths = torch.lerp(edges[:-1], edges[1:], shares)
        return depths / rays.z_per_distance[:, None]

    @torch.no_grad()
    def _fine_distances(
        self, coarse: Samples, generator: torch.Generator | None
    ) -> Float[Tensor, "n samples"]:
        """The coarse distances, and more where the coarse network found weight."""
        shape, device = (len(coarse.distances), self.sampling.fine), coarse.distances.device
        if generator is None:
            quantiles = torch.linspace(0, 1, shape[1], device=device).repeat(shape[0], 1)
        else:
            quantiles = torch.rand(shape, generator=generator, device=device)
        edges = (coarse.distances[:, 1:] + coarse.distances[:, :-1]) / 2
        added = inverse_distribution(edges, coarse.weights[:, 1:-1] + 1e-5, quantiles)
        return torch.cat([coarse.distances, added], 1).sort(1).values


def inverse_distribution(
    edges: Float[Tensor, "n edges"], masses: Float[Tensor, "n edges-1"], quantiles: Float[Tensor, "n samples"]
) -> Float[Tensor, "n samples"]:
    """The quantiles of a histogram."""
    below = torch.nn.functional.pad(masses.cumsum(1) / masses.sum(1, keepdim=True), (1, 0))
    upper = torch.searchsorted(below, quantiles, right=True).clamp(1, masses.shape[1])
    low, high = below.gather(1, upper - 1), below.gather(1, upper)
    shares = ((quantiles - low) / (high - low).clamp(min=1e-10)).clamp(0, 1)
    return torch.lerp(edges.gather(1, upper - 1), edges.gather(1, upper), shares)
