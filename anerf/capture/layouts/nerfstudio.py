"""nerfstudio's `transforms.json`, with keys of our own for the on image, the projector and a right imager."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from jaxtyping import Float

from anerf.capture.calibration import as_array, rigid_pose
from anerf.capture.config import ReadingConfig
from anerf.capture.conventions import PoseConvention
from anerf.capture.decoding import image_size
from anerf.capture.distortion import COEFFICIENTS, Distortion, named_distortion
from anerf.capture.images import image_finder
from anerf.capture.layouts.blender import field_of_view
from anerf.capture.layouts.names import view_names
from anerf.capture.projector import declared_position, on_rig
from anerf.capture.records import Record, read_record, relative_path
from anerf.capture.refined import further_emitters
from anerf.capture.types import SPLITS, CaptureFiles, Split, ViewFiles
from anerf.errors import AnerfError, require
from anerf.geometry.camera import Camera, Intrinsics
from anerf.runs.settings import typed_config

PIXEL_CENTRE = 0.5  # nerfstudio and COLMAP count from the image's corner, OpenCV from the first centre.
_USUAL = PoseConvention("camera_to_world", "opengl", "m")
# What one frame has of these, all must have.
_OPTIONAL = ("file_path", "transform_matrix", "right_on_file_path")
_DISTORTION_PARAMS = ("k1", "k2", "k3", "k4", "p1", "p2")


def recognises(folder: Path) -> bool:
    return (folder / "transforms.json").exists()


def read_capture(folder: Path, config: ReadingConfig, needs_on: bool) -> CaptureFiles:
    return read_transforms(folder / "transforms.json", config, needs_on)


def read_transforms(path: Path, config: ReadingConfig, needs_on: bool) -> CaptureFiles:
    folder, transforms = path.parent, read_record(path)
    convention = config.poses.over(_declared_convention(transforms)).over(_USUAL)
    # A frame inherits whatever it does not say itself.
    frames = [
        Record(transforms.values | frame.values, frame.source)
        for frame in transforms.records("frames", "frame")
    ]
    find = image_finder()

    def locate(name: str) -> Path:
        return find(relative_path(folder, name))

    keys = {key for key in _OPTIONAL if any(key in frame for frame in frames)}
    require(
        not needs_on or not frames or any("on_file_path" in frame for frame in frames),
        f"{transforms.source} has no on_file_path: name each frame's image with the projector on or, for "
        "ordinary photographs, give experiment=passive",
    )
    views = [_read_frame(frame, keys, locate, convention, config, needs_on) for frame in frames]
    views = [
        replace(view, name=name, right=view.right and replace(view.right, name=name))
        for view, name in zip(views, view_names([view.off or view.on for view in views]), strict=True)
    ]
    splits = _splits(transforms, views, locate)
    return CaptureFiles(folder, splits, "nerfstudio", convention, has_poses="transform_matrix" in keys)


def _declared_convention(transforms: Record) -> PoseConvention:
    values = Record(transforms.values.get("poses", {}), transforms.at("poses")).values
    try:
        return typed_config(PoseConvention, values)
    except AnerfError as error:
        raise AnerfError(f"{transforms.at('poses')}: {error}") from error


def _read_frame(
    frame: Record,
    keys: set[str],
    locate: Callable[[str], Path],
    convention: PoseConvention,
    config: ReadingConfig,
    needs_on: bool,
) -> ViewFiles:
    def pair(imager: str) -> tuple[Path, Path | None]:
        off = locate(frame.text(f"{imager}file_path")) if "file_path" in keys else None
        if off and not needs_on and f"{imager}on_file_path" not in frame:
            return off, off
        return locate(frame.text(f"{imager}on_file_path")), off

    (on, off), pose, right, position = pair(""), np.eye(4), None, None
    if "transform_matrix" in keys:
        pose = convention.read(frame["transform_matrix"], frame.at("transform_matrix"))
        if config.undo_applied_transform:
            pose = _in_original_world(pose, frame, convention.metres_per_unit)
    camera = Camera(_intrinsics(frame, *image_size(off or on, config.orientation)), pose)
    if config.right and "right_on_file_path" in keys:
        right = (as_array(frame["right_position"], (3,), frame.at("right_position")), *pair("right_"))
    if "projector_position" in frame:
        position = as_array(frame["projector_position"], (3,), frame.at("projector_position"))
    elif right is None or config.projector.position is not None:
        position = declared_position(config.projector, needs_on, f"{frame.source} has no projector_position")
    mask = locate(frame.text("mask_path")) if "mask_path" in frame else None
    view = ViewFiles(on.stem, camera, camera, on, off, mask, distortion=_distortion(frame))
    return on_rig(view, position, right, further_emitters(frame) or ())


def _in_original_world(
    pose: Float[np.ndarray, "4 4"], frame: Record, metres_per_unit: float
) -> Float[np.ndarray, "4 4"]:
    """nerfstudio moves the poses that it is given by `applied_transform`, and then scales them."""
    scale, applied = frame.number("applied_scale", 1.0), np.eye(4)
    require(scale > 0, f"{frame.at('applied_scale')} must be above 0")
    if "applied_transform" in frame:
        rows, source = frame["applied_transform"], frame.at("applied_transform")
        applied[:3] = as_array(rows[:3] if isinstance(rows, list) else rows, (3, 4), source)
        applied = rigid_pose(applied, source)
        applied[:3, 3] *= metres_per_unit
    unscaled = pose.copy()
    unscaled[:3, 3] /= scale
    return np.linalg.inv(applied) @ unscaled


def _intrinsics(frame: Record, image_width: int, image_height: int) -> Intrinsics:
    width, height = round(frame.number("w", image_width)), round(frame.number("h", image_height))
    if "fl_x" not in frame:
        require("camera_angle_x" in frame, f"{frame.source} has no fl_x or camera_angle_x: add one")
        fx = Intrinsics.from_fov(field_of_view(frame), width, height).fx
        fy, cx, cy = frame.number("fl_y", fx), frame.number("cx", width / 2), frame.number("cy", height / 2)
    else:
        fx, fy, cx, cy = (frame.number(key) for key in ("fl_x", "fl_y", "cx", "cy"))
    require(min(fx, fy) > 0, f"fl_x and fl_y in {frame.source} must be above 0, in pixels")
    return Intrinsics(fx, fy, cx - PIXEL_CENTRE, cy - PIXEL_CENTRE, width, height)


def _distortion(frame: Record) -> Distortion | None:
    values = {name: frame.number(name, 0.0) for name in COEFFICIENTS}
    if "distortion_params" in frame:
        listed = as_array(frame["distortion_params"], (6,), frame.at("distortion_params"))
        values = dict(zip(_DISTORTION_PARAMS, listed.tolist(), strict=True))
    usual = "OPENCV_FISHEYE" if frame.values.get("is_fisheye") is True else "OPENCV"
    model = frame.text("camera_model") if "camera_model" in frame else usual
    return named_distortion(model, values, frame.source)


def _splits(
    transforms: Record, views: list[ViewFiles], locate: Callable[[str], Path]
) -> dict[Split, list[ViewFiles]]:
    """Without `train_filenames`, every view that is not held out is trained on."""
    by_path = {view.off or view.on: view for view in views}
    require(len(by_path) == len(views), f"{transforms.source} has two frames with one file_path: remove one")
    splits: dict[Split, list[ViewFiles]] = {}
    for split in SPLITS:
        key = f"{split}_filenames"
        names = transforms.values.get(key, [])
        require(isinstance(names, list), f"{transforms.at(key)} must be a list")
        paths = [locate(str(name)) for name in names]
        for path in paths:
            require(path in by_path, f"{transforms.at(key)} lists {path}, which no frame has: remove it")
        splits[split] = [by_path[path] for path in paths]
    if "train_filenames" not in transforms:
        splits["train"] = [view for view in views if view not in splits["val"] + splits["test"]]
    for view in splits["val"] + splits["test"]:
        require(
            view not in splits["train"],
            f"{transforms.source} both trains on {(view.off or view.on).name} and holds it out: list it once",
        )
    return splits
