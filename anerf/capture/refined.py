"""`calibration.json`: the poses, projector and optics that a run refined, for another to start from."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from jaxtyping import Float

from anerf.adjustment.optics import Optics
from anerf.capture.calibration import as_array
from anerf.capture.conventions import OURS
from anerf.capture.limits import MAX_EMITTERS
from anerf.capture.projector import projector_position, rides_on_camera
from anerf.capture.records import Record, read_record
from anerf.capture.types import ViewFiles
from anerf.errors import require
from anerf.geometry.camera import Camera
from anerf.runs.files import atomic_path

_OPTICS = [name for name in asdict(Optics()) if name not in ("focal", "depths")]


@dataclass(frozen=True, eq=False)
class RefinedCalibration:
    path: Path
    projector_position: list[float] | None  # None if it does not ride on the camera.
    further_emitters: list[list[float]] | None
    poses: dict[str, Float[np.ndarray, "4 4"]]
    projector_poses: dict[str, Float[np.ndarray, "4 4"]]
    optics: Optics  # Against the capture's own calibration, so that images of any size will do.

    def applied_to(self, training_views: Sequence[ViewFiles]) -> list[ViewFiles]:
        """Moves each listed view's camera, and the rest of its rig with it."""
        unknown = self.poses.keys() - {view.name for view in training_views}
        require(
            not unknown,
            f"{self.path} lists views that the capture does not train on ({', '.join(sorted(unknown)[:5])}): "
            "give this capture's own calibration, or remove those views from the file",
        )
        return list(map(self._moved, training_views))

    def _moved(self, view: ViewFiles) -> ViewFiles:
        view = view.at(self.poses[view.name]) if view.name in self.poses else view
        pose = self.projector_poses.get(view.name, view.projector.world_from_camera)
        return view.with_fields(projector=replace(view.projector, world_from_camera=pose))


def write_calibration(
    path: Path,
    names: Sequence[str],
    cameras: Sequence[Camera],
    projectors: Sequence[Camera],
    optics: Optics | None = None,
) -> None:
    """Poses of training views, in metres with OpenCV axes."""
    optics = optics or Optics()
    pairs = zip(cameras, projectors, strict=True)
    first, *further = np.mean(
        [[projector_position(camera, one) for one in whole.emitters] for camera, whole in pairs], 0
    ).tolist()
    views = [
        {"name": name, "world_from_camera": camera.world_from_camera.tolist()}
        for name, camera in zip(names, cameras, strict=True)
    ]
    if not rides_on_camera(cameras, projectors):
        first = further = None
        for view, projector in zip(views, projectors, strict=True):
            view["world_from_projector"] = projector.world_from_camera.tolist()
    values = {
        "projector_position": first,
        "further_emitters": further,
        "focal_factor": float(np.exp(optics.focal)),
        "optics": {name: getattr(optics, name) for name in _OPTICS},
        "views": views,
    }
    with atomic_path(path) as partial:
        partial.write_text(json.dumps(values, indent=1) + "\n", encoding="utf-8")


def read_calibration(path: Path) -> RefinedCalibration:
    record = read_record(path)
    views, position = record.records("views", "view"), None

    def poses_at(key: str, among: Sequence[Record]) -> dict[str, Float[np.ndarray, "4 4"]]:
        return {view.text("name"): OURS.read(view[key], view.at(key)) for view in among}

    poses = poses_at("world_from_camera", views)
    projector_poses = poses_at(
        "world_from_projector", [view for view in views if "world_from_projector" in view]
    )
    if "projector_position" in record or not projector_poses:
        position = as_array(record["projector_position"], (3,), record.at("projector_position")).tolist()
    require(len(poses) == len(views), f"{path} lists a view twice: remove one")
    focal_factor = record.number("focal_factor", 1.0)
    require(focal_factor > 0, f"{record.at('focal_factor')} must be above 0")
    stated = Record(record.values.get("optics", {}), record.at("optics"))
    require(
        all(name in _OPTICS and abs(stated.number(name)) < 1 for name in stated.values),
        f"{stated.source} may hold only {', '.join(_OPTICS)}, each between -1 and 1",
    )
    optics = Optics(float(np.log(focal_factor)), **{name: stated.number(name, 0.0) for name in _OPTICS})
    return RefinedCalibration(path, position, further_emitters(record), poses, projector_poses, optics)


def further_emitters(record: Record) -> list[list[float]] | None:
    if "further_emitters" not in record:
        return None
    positions, source = record["further_emitters"], record.at("further_emitters")
    require(
        isinstance(positions, list) and len(positions) < MAX_EMITTERS,
        f"{source} must list under {MAX_EMITTERS} positions",
    )
    return [as_array(position, (3,), source).tolist() for position in positions]
