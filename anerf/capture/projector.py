"""Where the projector and the right imager sit on the camera."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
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


def on_rig(
    view: ViewFiles,
    projector_at: Float[np.ndarray, "3"] | None,
    right: tuple[Float[np.ndarray, "3"], Path, Path | None] | None,
    further: ArrayLike = (),
) -> ViewFiles:
    """`view` with a projector and, given its position and its on and off images, a right imager."""
    position = projector_at if right is None or projector_at is not None else right[0] / 2
    projector = view.projector if position is None else projector_beside(view.camera, position)
    left = replace(view, projector=with_emitters(view.camera, projector, further))
    if right is None:
        return left
    left, (right_at, on, off) = replace(left, projector_is_known=projector_at is not None), right
    camera = projector_beside(view.camera, right_at)
    return replace(left, right=replace(left, camera=camera, on=on, off=off, mask=None))


def projector_position(camera: Camera, projector: Camera) -> Float[np.ndarray, "3"]:
    """In the camera's frame."""
    return (projector.position - camera.position) @ camera.rotation


def rides_on_camera(cameras: Sequence[Camera], projectors: Sequence[Camera]) -> bool:
    """Whether it keeps its place in the camera's frame, to a hundredth of the cameras' spread."""
    positions = np.array([projector_position(*pair) for pair in zip(cameras, projectors, strict=True)])
    return bool(
        np.ptp(positions, axis=0).max()
        <= 0.01 * np.ptp([one.position for one in cameras], axis=0).max() + 1e-9
    )


def declared_position(config: ProjectorConfig, is_needed: bool, why: str) -> Float[np.ndarray, "3"]:
    if config.position is None and is_needed:
        raise AnerfError(f"{why}: give data.projector.position=[x,y,z], in metres from the camera")
    return np.array(config.position or [0.0] * 3)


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
    projector = replace(view.projector, intrinsics=intrinsics, world_from_camera=world_from_projector)
    if config.further_emitters is not None:
        projector = with_emitters(view.camera, projector, config.further_emitters)
    return view.with_fields(projector=projector)


def with_emitters(camera: Camera, projector: Camera, further: ArrayLike) -> Camera:
    """The `further` positions are in the camera's frame."""
    offsets = np.reshape(further, (-1, 3)) - projector_position(camera, projector)
    return replace(projector, further_emitters=(offsets @ camera.rotation.T @ projector.rotation).tolist())
