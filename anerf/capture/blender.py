"""The authors' Blender layout: one `transforms.json` a split, with OpenGL axes."""

import json
import math
from pathlib import Path, PureWindowsPath
from typing import Any

from anerf.capture.calibration import as_array, rigid_pose
from anerf.capture.images import image_size
from anerf.capture.types import ViewFiles
from anerf.errors import AnerfError, require
from anerf.geometry.camera import OPENGL_FROM_OPENCV, Camera, Intrinsics


def read_split(split: Path) -> list[ViewFiles]:
    path = split / "transforms.json"
    require(path.is_file(), f"{path} is missing: restore it, or remove {split}")
    try:
        transforms = json.loads(path.read_bytes())
    except ValueError as error:
        raise AnerfError(f"{path} is not valid JSON: {error}") from error
    fov = float(as_array(_entry(transforms, "camera_angle_x", str(path)), (), f"camera_angle_x in {path}"))
    require(0 < fov < math.pi, f"camera_angle_x in {path} is {fov}: give it in radians")
    frames = _entry(transforms, "frames", str(path))
    require(isinstance(frames, list), f"frames in {path} must be a list")
    return [_read_frame(frame, fov, split, f"frame {i} of {path}") for i, frame in enumerate(frames)]


def _read_frame(frame: object, fov: float, split: Path, source: str) -> ViewFiles:
    # A Windows path splits at either kind of slash.
    folder = split / PureWindowsPath(str(_entry(frame, "file_path", source))).as_posix()
    on, off, depth = folder / "ir_on.png", folder / "ir_off.png", folder / "depth.png"
    intrinsics = Intrinsics.from_fov(fov, *image_size(on))

    def posed(key: str) -> Camera:
        matrix = as_array(_entry(frame, key, source), (4, 4), f"{key} in {source}")
        return Camera(intrinsics, rigid_pose(matrix, f"{key} in {source}") @ OPENGL_FROM_OPENCV)

    camera, projector = posed("transform_matrix"), posed("transform_ir")
    mask = depth if depth.exists() else None
    return ViewFiles(folder.name, camera, projector, on, off, mask, mask_is_depth=True)


def _entry(record: object, key: str, source: str) -> Any:
    if not isinstance(record, dict) or key not in record:
        raise AnerfError(f"{source} has no {key}: add it")
    return record[key]
