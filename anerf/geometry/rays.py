"""Rays in the normalised frame, and the camera-projector rig that casts them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera, Flaws
from anerf.geometry.vectors import constant, dot, side_by_side
from anerf.kernels.fusing import fused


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

    def from_each_emitter(self) -> list["Rays"]:
        """The same rays, as if that emitter were the whole projector."""
        further = (
            () if self.further_emitters is None else self.further_emitters.unflatten(1, (-1, 6)).unbind(1)
        )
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

    turns: Float[Tensor, "views 3"]  # Small ones, as rotation vectors.
    translations: Float[Tensor, "views 3"]
    projector_shift: Float[Tensor, "3"]
    further_shifts: Float[Tensor, "further 3"] | None = None  # Of emitters, within the projector's frame.

    @property
    def rotations(self) -> Float[Tensor, "views 3 3"]:
        return _turned(torch.eye(3).to(self.turns)[None], self.turns)


class Rig(nn.Module):
    """The posed cameras and projectors of some views, as tensors."""

    lenses: Float[Tensor, "views 13"]  # The principal point, the focal lengths, and `projector_from_camera`.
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
        projector_from_camera = np.linalg.inv(camera_from_projector)[:, :3, :3]
        lenses = [(lens.cx, lens.cy, lens.fx, lens.fy) for lens in (camera.intrinsics for camera in cameras)]
        arrays = {
            "lenses": np.hstack([lenses, projector_from_camera.reshape(-1, 9)]),
            "world_from_camera": world_from_camera[:, :3],
            "projector_from_camera": projector_from_camera,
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
        further, flaws = self.further_emitters, self.flaws
        poses = self.world_from_camera, self.projector_from_camera, self.light_in_camera
        if correction is None:
            placed = _placed(*poses, None, None, shift=None, further=further, further_shifts=None)
        else:
            turns, translations, shift, further_shifts = vars(correction).values()
            placed = _placed(
                *poses, turns, translations, shift=shift, further=further, further_shifts=further_shifts
            )

        # Rays run along the last axis in memory, which lets torch vectorise everything done with them.
        def for_each_ray(per_view: Tensor) -> Tensor:
            return per_view.T.contiguous().index_select(1, views).T

        lenses = for_each_ray(self.lenses)
        parts = _cast(pixels, for_each_ray(placed), lenses, None if flaws is None else for_each_ray(flaws))
        return Rays(*parts[:6], self.sources.index_select(0, views), parts[6])


@fused
def _placed(
    world_from_camera: Float[Tensor, "views 3 4"],
    projector_from_camera: Float[Tensor, "views 3 3"],
    light_in_camera: Float[Tensor, "views 3"],
    turns: Float[Tensor, "views 3"] | None,
    translations: Float[Tensor, "views 3"] | None,
    *,
    shift: Float[Tensor, "3"] | None,
    further: Float[Tensor, "further 3"],
    further_shifts: Float[Tensor, "further 3"] | None,
) -> Float[Tensor, "views 18+6*further"]:
    """Each camera's rotation and position; its light's position; where that sees it; further emitters."""
    moved = world_from_camera if turns is None else _turned(world_from_camera, turns)
    rotation, position = moved[..., :3], moved[..., 3]
    if translations is not None and shift is not None:
        position, light_in_camera = position + translations, light_in_camera + shift
    light = position + _times(rotation, light_in_camera)
    parts = [rotation.flatten(1), position, light.detach(), -_times(projector_from_camera, light_in_camera)]
    for emitter, offset in enumerate(further.unbind(0)):
        own = light + _times(rotation, _times(projector_from_camera.mT, offset[None]))
        moved_offset = offset if further_shifts is None else offset + further_shifts[emitter]
        parts += own.detach(), torch.zeros_like(own) + moved_offset
    return side_by_side(parts)


@fused
def _cast(
    pixels: Float[Tensor, "n 2"],
    placed: Float[Tensor, "n 18+6*further"],
    lenses: Float[Tensor, "n 13"],
    flaws: Float[Tensor, "n 7"] | None,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor | None]:
    """The parts of `Rays`, but for `source`."""
    rotation, origins, lights, in_projector, further = placed.split([9, 3, 3, 3, placed.shape[1] - 18], 1)
    to_world, (centre, focal, to_projector) = rotation.unflatten(1, (3, 3)), lenses.split([2, 2, 9], 1)
    tangents = (pixels - centre) / focal
    grown = tangents if flaws is None else tangents * (1 + flaws[:, 0] * dot(tangents, tangents))[:, None]
    z_per_distance = (1 + dot(grown, grown)).rsqrt()
    in_camera = swept = side_by_side([grown * z_per_distance[:, None], z_per_distance])
    if flaws is not None:  # The projector moves with each row's camera, so in its frame nothing changes.
        spin, drift = (tangents[:, 1:] * flaws[:, 1:]).split([3, 3], 1)
        swept, origins = in_camera + torch.linalg.cross(spin, in_camera), origins + _times(to_world, drift)
    turned = _times(to_projector.unflatten(1, (3, 3)), in_camera)
    further = further if further.shape[1] else None
    return origins, _times(to_world, swept), z_per_distance, lights.detach(), in_projector, turned, further


def _times(matrices: Float[Tensor, "n 3 3"], vectors: Float[Tensor, "#n 3"]) -> Float[Tensor, "n 3"]:
    return dot(matrices, vectors[:, None])


def _turned(columns: Float[Tensor, "#n 3 k"], turns: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3 k"]:
    once = torch.linalg.cross(turns[..., None], columns, dim=1)
    return columns + once + torch.linalg.cross(turns[..., None], once, dim=1) / 2


def span_in_box(rays: Rays, bounds: Bounds) -> tuple[Float[Tensor, "n"], Float[Tensor, "n"]]:
    """Where rays enter and leave the scene's box. One that misses leaves before it enters."""
    inverse = 1 / rays.directions.where(rays.directions.abs() > 1e-9, 1e-9)
    middle, reach = -rays.origins * inverse, inverse.abs() * constant(bounds.normalised_half_size, inverse)
    return (middle - reach).amax(1).clamp(min=0), (middle + reach).amin(1)


def distance_to_plane(rays: Rays, plane: Float[np.ndarray, "4"]) -> Float[Tensor, "n"]:
    """From above. It is very large for a ray that does not descend."""
    return distance_down(rays.origins, rays.directions, plane=constant(plane, rays.origins))


@fused
def distance_down(
    origins: Float[Tensor, "n 3"], directions: Float[Tensor, "n 3"], *, plane: Float[Tensor, "4"]
) -> Float[Tensor, "n"]:
    return (dot(origins, plane[:3]) + plane[3]) / (-dot(directions, plane[:3])).clamp(min=1e-6)


def _along(
    origins: Float[Tensor, "n 3"], directions: Float[Tensor, "n 3"], distances: Float[Tensor, "n *samples"]
) -> Float[Tensor, "n *samples 3"]:
    for _ in range(distances.ndim - 1):
        origins, directions = origins.contiguous()[:, None], directions.contiguous()[:, None]
    return torch.addcmul(origins, directions, distances[..., None])
