"""`calibration.json`: the poses, projector and focal length that a run refined, for another to start from."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from anerf.capture.calibration import as_array
from anerf.capture.conventions import OURS
from anerf.capture.projector import projector_position
from anerf.capture.records import read_record
from anerf.capture.types import ViewFiles
from anerf.errors import require
from anerf.geometry.camera import Camera
from anerf.runs.files import atomic_path


@dataclass(frozen=True, eq=False)
class RefinedCalibration:
    path: Path
    projector_position: list[float]
    poses: dict[str, Float[np.ndarray, "4 4"]]
    focal_factor: float  # On the capture's own focal lengths, so that images of any size will do.

    def applied_to(self, training_views: Sequence[ViewFiles]) -> list[ViewFiles]:
        """Moves each listed view's camera, and the rest of its rig with it."""
        unknown = self.poses.keys() - {view.name for view in training_views}
        require(
            not unknown,
            f"{self.path} lists views that the capture does not train on ({', '.join(sorted(unknown)[:5])}): "
            "give this capture's own calibration, or remove those views from the file",
        )
        return [
            view.at(self.poses[view.name]) if view.name in self.poses else view for view in training_views
        ]


def write_calibration(
    path: Path,
    names: Sequence[str],
    cameras: Sequence[Camera],
    projectors: Sequence[Camera],
    focal_factor: float = 1.0,
) -> None:
    """Poses of training views, in metres with OpenCV axes."""
    positions = [projector_position(*pair) for pair in zip(cameras, projectors, strict=True)]
    views = [
        {"name": name, "world_from_camera": camera.world_from_camera.tolist()}
        for name, camera in zip(names, cameras, strict=True)
    ]
    values = {
        "projector_position": np.mean(positions, 0).tolist(),
        "focal_factor": focal_factor,
        "views": views,
    }
    with atomic_path(path) as partial:
        partial.write_text(json.dumps(values, indent=1) + "\n", encoding="utf-8")


def read_calibration(path: Path) -> RefinedCalibration:
    record = read_record(path)
    position = as_array(record["projector_position"], (3,), record.at("projector_position"))
    views = record.records("views", "view")
    poses = {
        view.text("name"): OURS.read(view["world_from_camera"], view.at("world_from_camera"))
        for view in views
    }
    require(len(poses) == len(views), f"{path} lists a view twice: remove one")
    focal_factor = record.number("focal_factor", 1.0)
    require(focal_factor > 0, f"{record.at('focal_factor')} must be above 0")
    return RefinedCalibration(path, position.tolist(), poses, focal_factor)
