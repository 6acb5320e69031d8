"""The `data.` keys. configs/data/default.yaml explains each."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from anerf.capture.conventions import PoseConvention
from anerf.capture.limits import MAX_EMITTERS, MAX_MARKER_SIZE
from anerf.errors import require
from anerf.geometry.bounds import Bounds

Layout = Literal["realsense", "blender", "nerfstudio", "colmap", "nerf"]
Orientation = Literal["upright", "stored", "tiffs_upright"]
Check = Literal["dark", "swapped", "pattern", "moved", "masks", "intrinsics", "poses", "units"]


@dataclass(frozen=True)
class ProjectorConfig:
    intrinsics: list[float] | None = None
    rotation: list[float] | None = None
    position: list[float] | None = None
    further_emitters: list[list[float]] | None = None

    def __post_init__(self) -> None:
        lens = self.intrinsics
        require(
            lens is None or (_are_finite(lens, 4, 6) and min(lens[:2] + lens[4:]) >= 1),
            "data.projector.intrinsics must be [fx,fy,cx,cy] or [fx,fy,cx,cy,width,height], in pixels",
        )
        require(
            self.rotation is None or _are_finite(self.rotation, 3),
            "data.projector.rotation must be a rotation vector in degrees: [x,y,z]",
        )
        require(
            self.position is None or _are_finite(self.position, 3),
            "data.projector.position must be [x,y,z], in metres in the camera's frame",
        )
        further = self.further_emitters or []
        require(
            len(further) < MAX_EMITTERS and all(_are_finite(position, 3) for position in further),
            "data.projector.further_emitters must be [[x,y,z],...], in metres in the camera's frame: "
            f"under {MAX_EMITTERS} of them",
        )


@dataclass(frozen=True)
class MarkersConfig:
    size: float | None = None

    def __post_init__(self) -> None:
        require(
            self.size is None or 0 < self.size < MAX_MARKER_SIZE,
            "data.markers.size must be the side of the black square in metres, such as 0.05",
        )


@dataclass(frozen=True, kw_only=True)
class ReadingConfig:
    """What the user knows better than the files do. Left empty, the files are taken as they are."""

    layout: Layout | None = None
    poses: PoseConvention = PoseConvention()  # noqa: RUF009 (frozen)
    calibration: Path | None = None
    projector: ProjectorConfig = ProjectorConfig()
    markers: MarkersConfig = MarkersConfig()
    masks: bool = True
    far_is_background: bool = True
    right: bool = True
    white_level: float | None = None
    orientation: Orientation | None = None
    undo_applied_transform: bool = True

    def __post_init__(self) -> None:
        require(
            self.white_level is None or 0 < self.white_level < math.inf, "data.white_level must be above 0"
        )


@dataclass(frozen=True, kw_only=True)
class DataConfig(ReadingConfig):
    path: Path | None
    views: int | list[int] | None
    downscale: int
    box: list[float] | None
    ignore_checks: list[Check]

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.downscale >= 1, "data.downscale must be 1 or more")
        box = self.box
        require(
            box is None or (_are_finite(box, 6) and all(box[i] < box[i + 3] for i in range(3))),
            "data.box must be [xmin,ymin,zmin,xmax,ymax,zmax] in metres, each min below its max",
        )

    def bounds(self, scale: float = 1.0) -> Bounds | None:
        """The box, in a world whose poses were scaled by so much."""
        return None if self.box is None else Bounds.between(*scale * np.reshape(self.box, (2, 3)))


def _are_finite(values: list[float], *lengths: int) -> bool:
    return len(values) in lengths and all(map(math.isfinite, values))
