"""Where the projector sits on the camera."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from anerf.capture.config import ProjectorConfig
from anerf.capture.types import ViewFiles
from anerf.errors import AnerfError
from anerf.geometry.camera import Camera, Intrinsics


def projector_beside(camera: Camera, position: Float[np.ndarray, "3"]) -> Camera:
    """A projector that faces the camera's way, at `position` in the camera's frame."""
    camera_from_projector = np.eye(4)
    camera_from_projector[:3, 3] = position
    return Camera(camera.intrinsics, camera.world_from_camera @ camera_from_projector)


def projector_position(camera: Camera, projector: Camera) -> Float[np.ndarray, "3"]:
    """In the camera's frame."""
    return (projector.position - camera.position) @ camera.rotation


def declared_position(config: ProjectorConfig, why_needed: str) -> Float[np.ndarray, "3"]:
    if config.position is None:
        raise AnerfError(f"{why_needed}: give data.projector.position=[x,y,z], in metres from the camera")
    return np.array(config.position)


def with_projector(view: ViewFiles, config: ProjectorConfig) -> ViewFiles:
    """`view`, with whatever the config knows about the projector in place of the capture's own."""
    intrinsics, world_from_projector = view.projector.intrinsics, view.projector.world_from_camera.copy()
    if config.intrinsics is not None:
        fx, fy, cx, cy, *size = config.intrinsics
        width, height = size or (intrinsics.width, intrinsics.height)
        intrinsics = Intrinsics(fx, fy, cx, cy, int(width), int(height))
    if config.rotation is not None:
        camera_from_projector = Rotation.from_rotvec(config.rotation, degrees=True).as_matrix()
        world_from_projector[:3, :3] = view.camera.rotation @ camera_from_projector
    if config.position is not None:
        world_from_projector[:3, 3] = view.camera.position + view.camera.rotation @ config.position
    return replace(view, projector=Camera(intrinsics, world_from_projector))
