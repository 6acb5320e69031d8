"""Where nothing can be matched: volume rendering of small images finds a rough depth for every pixel.

The projector serves as a flash here. Its dots are averaged away, so nothing can lock on to a wrong one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad, softplus
from tqdm import tqdm

from anerf.capture.images import block_mean
from anerf.capture.types import View
from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera
from anerf.geometry.rays import Rays, Rig
from anerf.kernels import Backend
from anerf.kernels.features import sample_features
from anerf.preflight.shape.fusion import DepthMap

_STAGES = ((24, 120, 40), (48, 160, 64), (96, 120, 96))  # Resolution, steps, samples a ray.
_RAYS = 2048
_PIXELS_ACROSS = 80  # The cube's width in the small images.
_VISIBLE_WEIGHT = 1e-3
EXTENT = 1.5  # The grid's half side. The cube of half side 1 keeps its shape, and the rest is squeezed.
_FIRST_DENSITY = 0.1


def contract(points: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 3"]:
    reach = points.abs().amax(-1, keepdim=True).clamp(min=1)
    return points / reach * (EXTENT - (EXTENT - 1) / reach)


class RoughField(nn.Module):
    """Density, ambient radiance, and albedo times normal, which is what a Lambertian flash image needs."""

    def __init__(self, resolution: int, backend: Backend) -> None:
        super().__init__()
        self.backend = backend
        self.raw_density = nn.Parameter(torch.zeros(resolution, resolution, resolution, 1))
        self.appearance = nn.Parameter(torch.zeros(resolution, resolution, resolution, 4))

    @torch.no_grad()
    def refine(self, resolution: int) -> None:
        for name, grid in list(self.named_parameters()):
            finer = interpolate(
                grid.movedim(-1, 0)[None], [resolution] * 3, mode="trilinear", align_corners=True
            )
            setattr(self, name, nn.Parameter(finer[0].movedim(0, -1).contiguous()))

    def density(self, contracted: Float[Tensor, "n 3"]) -> Float[Tensor, "n"]:
        raw = self._read(self.raw_density, contracted)[:, 0]
        return 10 * softplus(raw + math.log(_FIRST_DENSITY / 10))

    def look(self, contracted: Float[Tensor, "n 3"], to_light: Float[Tensor, "n 3"]) -> Float[Tensor, "n 2"]:
        """Brightness under the room's light, and under the projector's at unit distance."""
        ambient, facing = self._read(self.appearance, contracted).split([1, 3], 1)
        return softplus(torch.cat([ambient, (facing * to_light).sum(1, keepdim=True)], 1) - 0.5, beta=3)

    def _read(self, grid: Tensor, contracted: Float[Tensor, "n 3"]) -> Tensor:
        half = (len(grid) - 1) / 2
        return sample_features(grid, contracted * (half / EXTENT) + half, self.backend)


def rough_depths(views: Sequence[View], cube: Bounds, use_flash: bool, backend: Backend) -> list[DepthMap]:
    small, generator = [_shrunk(view, cube) for view in views], torch.Generator().manual_seed(0)
    field = RoughField(_STAGES[0][0], backend)
    fit = _Fit(field, small, cube, use_flash)
    with tqdm(desc="finding the object", total=sum(steps for _, steps, _ in _STAGES), unit="step") as bar:
        for resolution, steps, fit.samples in _STAGES:
            field.refine(resolution)
            groups = [{"params": [field.raw_density], "lr": 0.5}, {"params": [field.appearance], "lr": 0.1}]
            optimiser = torch.optim.Adam(groups, betas=(0.9, 0.99), eps=1e-15, fused=True)
            decay = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.3 ** (1 / steps))
            for _ in range(steps):
                optimiser.zero_grad()
                fit.loss(generator).backward()
                optimiser.step()
                decay.step()
                bar.update()
    return [DepthMap(v.camera, cube.scale * fit.depth_image(i, v.camera)) for i, v in enumerate(small)]


def _shrunk(view: View, cube: Bounds) -> View:
    across = (
        2 * cube.scale * view.camera.intrinsics.focal / np.linalg.norm(view.camera.position - cube.centre)
    )
    factor = max(1, round(across / _PIXELS_ACROSS))
    off = block_mean(view.off, factor)
    flash = cv2.GaussianBlur(block_mean(view.on - view.off, factor), (0, 0), 0.6)
    valid = None if view.valid is None else block_mean(view.valid, factor) == 1
    camera, unsaturated = view.camera.downscaled(factor), np.zeros(off.shape, bool)
    return View(view.name, camera, view.projector, off + flash.clip(min=0), off, unsaturated, None, valid)


@dataclass(frozen=True)
class _Samples:
    edges: Float[Tensor, "n samples+1"]  # Distances along the rays.
    points: Float[Tensor, "n samples 3"]  # Contracted.
    weights: Float[Tensor, "n samples"]


class _Fit:
    def __init__(self, field: RoughField, views: Sequence[View], cube: Bounds, use_flash: bool) -> None:
        self.field, self.use_flash, self.samples = field, use_flash, 0
        self.rig = Rig([v.camera for v in views], [v.projector for v in views], cube)
        # What fills the cube is usually the brightest thing under the flash, and sets the scale.
        bright = np.mean([np.percentile([v.off, v.on - v.off], 95, axis=(1, 2)) for v in views], 0)
        levels, rows = np.maximum(bright, 0.1 * max(bright) + 1e-9), []
        for index, view in enumerate(views):
            images = np.dstack([view.off, view.on - view.off]) / levels
            table = np.dstack([np.full(view.off.shape, index), view.camera.intrinsics.pixel_grid(), images])
            rows.append(table.reshape(-1, 5) if view.valid is None else table[view.valid])
        self.pixels = torch.tensor(np.concatenate(rows), dtype=torch.float32)

    def loss(self, generator: torch.Generator) -> Float[Tensor, ""]:
        drawn = torch.randint(len(self.pixels), (_RAYS,), generator=generator).sort().values
        view, position, captured = self.pixels[drawn].split([1, 2, 2], 1)
        rays = self.rig.rays(view[:, 0].long(), position)
        samples = self._march(rays, torch.rand(len(rays), 1, generator=generator))
        ray, sample = (samples.weights > _VISIBLE_WEIGHT).nonzero(as_tuple=True)
        distance = samples.edges[ray, sample]
        looks = self.field.look(samples.points[ray, sample], -rays.directions[ray])
        falloff = (rays.origins.norm(dim=1)[ray] / distance).square()
        looks = (
            looks * torch.stack([torch.ones_like(falloff), falloff], 1) * samples.weights[ray, sample, None]
        )
        predicted = looks.new_zeros(len(rays), 2).index_add(0, ray, looks)
        # Square roots, so that a dark table counts too.
        error = (predicted + 0.01).sqrt() - (captured.relu() + 0.01).sqrt()
        error = (error.square() + 0.02**2).sqrt()
        grid = self.field.raw_density
        inner = samples.points.abs().amax(-1) < 1
        return (
            (error.mean() if self.use_flash else error[:, 0].mean())
            + 0.02 * _spread(samples.weights).mean()
            + 0.01 * (samples.weights * inner).sum(1).mean()
            + 2e-5 * torch.stack([grid.diff(dim=i).square().mean() for i in range(3)]).sum()
        )

    @torch.no_grad()
    def depth_image(self, view: int, camera: Camera) -> Float[np.ndarray, "height width"]:
        grid = camera.intrinsics.pixel_grid()
        depths = []
        for pixels in torch.tensor(grid.reshape(-1, 2), dtype=torch.float32).split(_RAYS):
            rays = self.rig.rays(pixels.new_full((len(pixels),), view, dtype=torch.long), pixels)
            samples = self._march(rays, pixels.new_full((len(pixels), 1), 0.5))
            halfway = (samples.weights.cumsum(1) < 0.5).sum(1, keepdim=True)
            depths.append(samples.edges.gather(1, halfway)[:, 0] * rays.z_per_distance)
        return torch.cat(depths).numpy().reshape(grid.shape[:2])

    def _march(self, rays: Rays, jitter: Float[Tensor, "n 1"]) -> _Samples:
        """Evenly from halfway to the cube until past it, and then evenly in inverse distance."""
        centre = rays.origins.norm(dim=1, keepdim=True)
        near, far = (centre - 1.4).clamp(min=0.3 * centre), centre + 1.4
        share = (torch.arange(self.samples + 1) + jitter) / (self.samples + 1.2) / 0.8
        edges = torch.where(share < 1, near + share * (far - near), far / (1 - 4 * (share - 1)))
        points = contract(rays.points_at(edges[:, :-1]))
        density = self.field.density(points.view(-1, 3)).view(points.shape[:2])
        optical_depth = density * (far - near) / (0.8 * self.samples)
        passed = (-pad(optical_depth.cumsum(1), (1, 0))).exp()
        return _Samples(edges, points, -passed.diff(dim=1))


def _spread(weights: Float[Tensor, "n samples"]) -> Float[Tensor, "n"]:
    """The mean distance between two draws from a ray's weights: small for a surface, large for fog."""
    before = weights.cumsum(1)
    return 2 * (before * (before[:, -1:] - before)).mean(1)
