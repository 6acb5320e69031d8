"""Rays in the normalised frame, and the camera-projector rig that casts them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera


@dataclass(frozen=True)
class Rays:
    """Each ray twice: in the normalised frame, and in the frame of its view's projector."""

    origins: Float[Tensor, "n 3"]
    directions: Float[Tensor, "n 3"]  # Unit length, so distances along rays are not z-depths.
    z_per_distance: Float[Tensor, "n"]
    light_positions: Float[Tensor, "n 3"]
    origins_in_projector: Float[Tensor, "n 3"]
    directions_in_projector: Float[Tensor, "n 3"]

    def __len__(self) -> int:
        return len(self.origins)

    def __getitem__(self, index: slice | Tensor) -> "Rays":
        return Rays(*(getattr(self, field.name)[index] for field in fields(self)))

    def points_at(self, distances: Float[Tensor, "n *samples"]) -> Float[Tensor, "n *samples 3"]:
        return _along(self.origins, self.directions, distances)

    def seen_from_projector(self, distances: Float[Tensor, "n *samples"]) -> Float[Tensor, "n *samples 2"]:
        """(x / z, y / z) in the projector's frame. Its change with distance is all that the pattern tells."""
        points = _along(self.origins_in_projector, self.directions_in_projector, distances)
        return points[..., :2] / points[..., 2:].clamp(min=1e-6)


class Rig(nn.Module):
    """The posed cameras and projectors of some views, as tensors."""

    camera_from_pixel: Float[Tensor, "views 3 3"]
    world_from_camera: Float[Tensor, "views 3 4"]
    projector_from_camera: Float[Tensor, "views 3 4"]
    light_in_camera: Float[Tensor, "views 3"]

    def __init__(self, cameras: Sequence[Camera], projectors: Sequence[Camera], bounds: Bounds) -> None:
        super().__init__()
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
            "projector_from_camera": np.linalg.inv(camera_from_projector)[:, :3],
            "light_in_camera": camera_from_projector[:, :3, 3],
        }
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.float32), persistent=False)

    def rays(self, views: Int[Tensor, "n"], pixels: Float[Tensor, "n 2"]) -> Rays:
        rotation, position = self.world_from_camera.split([3, 1], -1)
        to_projector, origin_in_projector = self.projector_from_camera.split([3, 1], -1)
        light = position + rotation @ self.light_in_camera[..., None]
        from_pixel = torch.cat([rotation, to_projector], 1) @ self.camera_from_pixel
        per_view = torch.cat(
            [*from_pixel.unbind(2), *(x[..., 0] for x in (position, light, origin_in_projector))], 1
        )
        by_u, by_v, offset, origins, lights, origins_in_projector = per_view.index_select(0, views).split(
            [6, 6, 6, 3, 3, 3], 1
        )
        at_unit_z = by_u * pixels[:, :1] + by_v * pixels[:, 1:] + offset
        z_per_distance = at_unit_z[:, :3].square().sum(1).rsqrt()
        directions, directions_in_projector = (at_unit_z * z_per_distance[:, None]).split(3, 1)
        return Rays(
            origins, directions, z_per_distance, lights, origins_in_projector, directions_in_projector
        )


def _along(
    origins: Float[Tensor, "n 3"], directions: Float[Tensor, "n 3"], distances: Float[Tensor, "n *samples"]
) -> Float[Tensor, "n *samples 3"]:
    shape = (-1, *[1] * (distances.ndim - 1), 3)
    return origins.reshape(shape) + distances[..., None] * directions.reshape(shape)
