"""Which views of a capture a run uses, and with which projector."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from anerf.capture.types import ViewFiles
from anerf.errors import require
from anerf.geometry.camera import Camera, Intrinsics


@dataclass(frozen=True)
class ProjectorConfig:
    intrinsics: list[float] | None
    rotation: list[float] | None

    def __post_init__(self) -> None:
        require(
            self.intrinsics is None
            or (len(self.intrinsics) in (4, 6) and min(self.intrinsics[:2] + self.intrinsics[4:]) >= 1),
            "data.projector.intrinsics must be [fx,fy,cx,cy] or [fx,fy,cx,cy,width,height], in pixels",
        )
        require(
            self.rotation is None or len(self.rotation) == 3,
            "data.projector.rotation must be a rotation vector in degrees: [x,y,z]",
        )


@dataclass(frozen=True)
class DataConfig:
    path: Path | None
    views: int | list[int] | None
    downscale: int
    projector: ProjectorConfig

    def __post_init__(self) -> None:
        require(self.downscale >= 1, "data.downscale must be 1 or more")


def select_views(views: Sequence[ViewFiles], choice: int | list[int] | None) -> list[ViewFiles]:
    """All views, those at the listed positions, or that many well-spread ones."""
    if choice is None:
        positions = list(range(len(views)))
    elif isinstance(choice, int):
        require(0 < choice <= len(views), f"data.views={choice}: choose from 2 to {len(views)} views")
        positions = spread_order([view.camera for view in views])[:choice]
    else:
        positions = choice
        require(
            len(set(choice)) == len(choice) and all(0 <= i < len(views) for i in choice),
            f"data.views={choice}: list different positions from 0 to {len(views) - 1}",
        )
    require(len(positions) >= 2, "training needs two views or more: add views, or raise data.views")
    return [views[i] for i in sorted(positions)]


def spread_order(cameras: Sequence[Camera]) -> list[int]:
    """Farthest-point order of the cameras' positions: every prefix is well spread."""
    positions = np.array([camera.position for camera in cameras])
    order = [0]
    gap = np.full(len(cameras), np.inf)
    while len(order) < len(cameras):
        gap = np.minimum(gap, np.linalg.norm(positions - positions[order[-1]], axis=1))
        gap[order[-1]] = -1
        order.append(int(gap.argmax()))
    return order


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
    return replace(view, projector=Camera(intrinsics, world_from_projector))
