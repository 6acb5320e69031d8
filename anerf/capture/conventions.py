"""The ways to write a pose down, and how each becomes ours: camera-to-world, OpenCV axes, metres."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from jaxtyping import Float

from anerf.capture.calibration import as_array, rigid_pose
from anerf.errors import require
from anerf.geometry.camera import OPENGL_FROM_OPENCV

Direction = Literal["camera_to_world", "world_to_camera"]
Axes = Literal["opencv", "opengl"]

_METRES_IN = {"m": 1.0, "cm": 1e-2, "mm": 1e-3}


@dataclass(frozen=True)
class PoseConvention:
    """None is undeclared: see `over`."""

    direction: Direction | None = None
    axes: Axes | None = None
    units: float | str | None = None

    def __post_init__(self) -> None:
        units = self.units
        require(
            units is None or (units in _METRES_IN if isinstance(units, str) else 0 < units < math.inf),
            f"poses.units is {units}: give m, cm, mm, or the metres in one unit",
        )

    def __str__(self) -> str:
        units = self.units if isinstance(self.units, str) else f"units of {self.units:g} m"
        return f"{self.direction}, {self.axes} axes, {units}"

    def over(self, usual: "PoseConvention") -> "PoseConvention":
        """What is declared here, and the `usual` for the rest."""
        return PoseConvention(
            self.direction or usual.direction, self.axes or usual.axes, self.units or usual.units
        )

    @property
    def metres_per_unit(self) -> float:
        assert self.units is not None
        return _METRES_IN[self.units] if isinstance(self.units, str) else self.units

    def read(self, values: object, source: str) -> Float[np.ndarray, "4 4"]:
        """A file's numbers as a `world_from_camera`. Errors name the `source`."""
        return self.to_ours(rigid_pose(as_array(values, (4, 4), source), source))

    def to_ours(self, written: Float[np.ndarray, "*batch 4 4"]) -> Float[np.ndarray, "*batch 4 4"]:
        poses = np.linalg.inv(written) if self.direction == "world_to_camera" else written.copy()
        poses[..., :3, 3] *= self.metres_per_unit
        return poses @ OPENGL_FROM_OPENCV if self.axes == "opengl" else poses

    def from_ours(self, poses: Float[np.ndarray, "*batch 4 4"]) -> Float[np.ndarray, "*batch 4 4"]:
        written = poses @ OPENGL_FROM_OPENCV if self.axes == "opengl" else poses.copy()
        written[..., :3, 3] /= self.metres_per_unit
        return np.linalg.inv(written) if self.direction == "world_to_camera" else written


OURS = PoseConvention("camera_to_world", "opencv", "m")
