"""Rays in the normalised frame, and the camera-projector rig that casts them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn.functional import pad

from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera, Flaws
from anerf.geometry.vectors import constant


@dataclass(frozen=True)
class Rays:
    """Each ray twice: in the normalised frame, and in the frame of its view's projector."""

    origins: Float[Tensor, "n 3"]
    directions: Float[Tensor, "n 3"]  # Unit length, so distances along rays are not z-depths.
    z_per_distance: Float[Tensor, "n"]
    light_positions: Float[Tensor, "n 3"]
    origins_in_projector: Float[Tensor, "n 3"]
    directions_in_projector: Float[Tensor, "n 3"]
    source: Int[Tensor, "n"]  # Twice the `view`, plus the `imager`.
    # For each further emitter, its position, and its offset in the projector's frame.
    further_emitters: Float[Tensor, "n 6*further"] | None = None

    def __len__(self) -> int:
        return len(self.origins)

    @property
    def view(self) -> Int[Tensor, "n"]:
        """Its place in `Scene.view_names`; −1 for a view that was not trained on."""
        return self.source // 2

    @property
    def imager(self) -> Int[Tensor, "n"]:
        """0 for the left one, and 1 for the right."""
        return self.source % 2

    def __getitem__(self, index: slice | Tensor) -> "Rays":
        parts = [part.t() for part in self._parts]  # Batch along memory.
        if isinstance(index, Tensor) and index.dtype == torch.long:  # Its gradient needs no sorting.
            return Rays(*(part.index_select(-1, index).t() for part in parts))
        return Rays(*(part[..., index].t() for part in parts))

    def split(self, count: int) -> tuple["Rays", "Rays"]:
        """The first `count` and the rest. Unlike slices, their gradients keep the batch along memory."""
        sizes = [count, len(self) - count]
        halves = [[half.t() for half in part.t().split(sizes, -1)] for part in self._parts]
        return Rays(*(first for first, _ in halves)), Rays(*(rest for _, rest in halves))

    def from_each_emitter(self) -> list["Rays"]:
        """The same rays, as if that emitter were the whole projector."""
        further = () if self.further_emitters is None else self.further_emitters.split(6, 1)
        others = (
            replace(
                self,
                light_positions=own[:, :3].detach(),
                origins_in_projector=self.origins_in_projector - own[:, 3:],
            )
            for own in further
        )
        return [self, *others]

    def points_at(self, distances: Float[Tensor, "n *samples"]) -> Float[Tensor, "n *samples 3"]:
        return _along(self.origins, self.directions, distances)

    def seen_from_projector(self, distances: Float[Tensor, "n *samples"]) -> Float[Tensor, "n *samples 2"]:
        """(x / z, y / z) in the projector's frame. Its change with distance is all that the pattern tells."""
        points = _along(self.origins_in_projector, self.directions_in_projector, distances)
        return points[..., :2] / points[..., 2:].clamp(min=1e-6)

    @property
    def _parts(self) -> list[Tensor]:
        return [part for part in vars(self).values() if part is not None]


@dataclass(frozen=True)
class RigMotion:
    """Each view's rigid motion in the normalised frame, and the projector's within the camera's frame."""

    rotations: Float[Tensor, "views 3 3"]
    translations: Float[Tensor, "views 3"]
    projector_shift: Float[Tensor, "3"]
    further_shifts: Float[Tensor, "further 3"] | None = None  # Of emitters, within the projector's frame.


class Rig(nn.Module):
    """The posed cameras and projectors of some views, as tensors."""

    camera_from_pixel: Float[Tensor, "views 3 3"]
    world_from_camera: Float[Tensor, "views 3 4"]
    projector_from_camera: Float[Tensor, "views 3 3"]
    light_in_camera: Float[Tensor, "views 3"]
    further_emitters: Float[Tensor, "further 3"]
    sources: Int[Tensor, "views"]
    flaws: Float[Tensor, "views 7"] | None

    def __init__(
        self,
        cameras: Sequence[Camera],
        projectors: Sequence[Camera],
        bounds: Bounds,
        sources: Sequence[int] | None = None,
    ) -> None:
        """Without `sources`, as `Rays` has them, they are views that were not trained on."""
        super().__init__()
        self.register_buffer("sources", torch.tensor(sources or [-2] * len(cameras)), persistent=False)
        world_from_camera, world_from_projector = (
            np.array([device.world_from_camera for device in devices]) for devices in (cameras, projectors)
        )
        # Still in float64, so that a scene far from the world's origin loses nothing.
        for poses in (world_from_camera, world_from_projector):
            poses[:, :3, 3] = bounds.to_normalised(poses[:, :3, 3])
        camera_from_projector = np.linalg.inv(world_from_camera) @ world_from_projector
        arrays = {
            "camera_from_pixel": np.linalg.inv([camera.intrinsics.matrix for camera in cameras]),
            "world_from_camera": world_from_camera[:, :3],
            "projector_from_camera": np.linalg.inv(camera_from_projector)[:, :3, :3],
            "light_in_camera": camera_from_projector[:, :3, 3],
            "further_emitters": np.reshape(projectors[0].further_emitters, (-1, 3)) / bounds.scale,
        }
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.float32), persistent=False)
        flaws = [
            [one.bend, *one.spin, *(metres / bounds.scale for metres in one.drift)]
            for one in (camera.flaws or Flaws() for camera in cameras)
        ]
        self.register_buffer("flaws", torch.tensor(flaws) if np.any(flaws) else None, persistent=False)

    def rays(
        self, views: Int[Tensor, "n"], pixels: Float[Tensor, "n 2"], correction: RigMotion | None = None
    ) -> Rays:
        """Origins and directions are differentiable in the `correction`."""
        world_from_camera, light_in_camera = self.world_from_camera, self.light_in_camera
        if correction is not None:
            turned = correction.rotations @ world_from_camera
            world_from_camera = turned + pad(correction.translations[..., None], (3, 0))
            light_in_camera = light_in_camera + correction.projector_shift
        rotation, position = world_from_camera[..., :3], world_from_camera[..., 3]
        light = position + (rotation @ light_in_camera[..., None])[..., 0]
        origin_in_projector = -(self.projector_from_camera @ light_in_camera[..., None])[..., 0]

        # Rays run along the last axis in memory, which lets torch vectorise everything done with them.
        def for_each_ray(per_view: Tensor) -> Tensor:
            return per_view.flatten(1).T.contiguous().index_select(1, views).unflatten(0, per_view.shape[1:])

        further, offsets = None, self.further_emitters
        if len(offsets):
            lights = light[:, None] + offsets @ self.projector_from_camera @ rotation.mT
            if correction is not None and correction.further_shifts is not None:
                offsets = offsets + correction.further_shifts
            further = for_each_ray(torch.cat([lights.detach(), offsets.expand_as(lights)], 2).flatten(1)).T

        u, v = pixels.T.contiguous()
        in_camera = (for_each_ray(self.camera_from_pixel) * torch.stack([u, v, torch.ones_like(u)])).sum(1)
        origins, to_world, flaws = for_each_ray(position), for_each_ray(rotation), None
        if self.flaws is not None:
            flaws, (x, y, z) = for_each_ray(self.flaws), in_camera
            grown = 1 + flaws[0] * (x * x + y * y)
            in_camera = torch.stack([grown * x, grown * y, z])
        z_per_distance = in_camera.square().sum(0).rsqrt()
        in_camera = swept = in_camera * z_per_distance
        if flaws is not None:  # The projector moves with each row's camera, so in its frame nothing changes.
            spin, drift = (y * flaws[1:]).split(3)
            swept = in_camera + torch.linalg.cross(spin, in_camera, dim=0)
            origins = origins + (to_world * drift).sum(1)
        return Rays(
            origins.T,
            (to_world * swept).sum(1).T,
            z_per_distance,
            for_each_ray(light.detach()).T,
            for_each_ray(origin_in_projector).T,
            (for_each_ray(self.projector_from_camera) * in_camera).sum(1).T,
            self.sources.index_select(0, views),
            further,
        )


def span_in_box(rays: Rays, bounds: Bounds) -> tuple[Float[Tensor, "n"], Float[Tensor, "n"]]:
    """Where rays enter and leave the scene's box. One that misses leaves before it enters."""
    inverse = 1 / rays.directions.where(rays.directions.abs() > 1e-9, 1e-9)
    middle, reach = -rays.origins * inverse, inverse.abs() * constant(bounds.normalised_half_size, inverse)
    return (middle - reach).amax(1).clamp(min=0), (middle + reach).amin(1)


def distance_to_plane(rays: Rays, plane: Float[np.ndarray, "4"]) -> Float[Tensor, "n"]:
    """From above. It is very large for a ray that does not descend."""
    normal = constant(plane[:3], rays.origins)
    return (rays.origins @ normal + float(plane[3])) / (-rays.directions @ normal).clamp(min=1e-6)


def _along(
    origins: Float[Tensor, "n 3"], directions: Float[Tensor, "n 3"], distances: Float[Tensor, "n *samples"]
) -> Float[Tensor, "n *samples 3"]:
    if distances.ndim > 1:
        shape = (-1, *[1] * (distances.ndim - 1), 3)
        origins, directions = origins.contiguous().view(shape), directions.contiguous().view(shape)
    return torch.addcmul(origins, directions, distances[..., None])
