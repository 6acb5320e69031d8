"""The authors' Blender layout: one `transforms.json` a split, with OpenGL axes."""

import math
from pathlib import Path

from anerf.capture.config import ReadingConfig
from anerf.capture.conventions import PoseConvention
from anerf.capture.decoding import image_size
from anerf.capture.images import ImageFolder
from anerf.capture.projector import with_emitters
from anerf.capture.records import Record, read_record
from anerf.capture.refined import further_emitters
from anerf.capture.types import SPLITS, CaptureFiles, ViewFiles
from anerf.errors import require
from anerf.geometry.camera import Camera, Intrinsics

_USUAL = PoseConvention("camera_to_world", "opengl", "m")


def recognises(folder: Path) -> bool:
    return (folder / "train" / "transforms.json").exists()


def read_capture(folder: Path, config: ReadingConfig, needs_on: bool) -> CaptureFiles:
    convention = config.poses.over(_USUAL)
    splits = {split: _read_split(folder / split, convention, config, needs_on) for split in SPLITS}
    return CaptureFiles(folder, splits, "blender", convention)


def field_of_view(record: Record) -> float:
    fov = record.number("camera_angle_x")
    require(0 < fov < math.pi, f"{record.at('camera_angle_x')} is {fov}: give it in radians")
    return fov


def _read_split(
    split: Path, convention: PoseConvention, config: ReadingConfig, needs_on: bool
) -> list[ViewFiles]:
    path = split / "transforms.json"
    if not path.exists() and not any(split.glob("[!.]*/")):
        return []
    transforms = read_record(path)
    fov = field_of_view(transforms)

    def read_frame(frame: Record) -> ViewFiles:
        folder = frame.path("file_path", split)
        images = ImageFolder(folder)
        on, off = images.expected("ir_on"), images.expected("ir_off")
        intrinsics = Intrinsics.from_fov(fov, *image_size(off, config.orientation))
        at_camera = "transform_ir" not in frame and (config.projector.position is not None or not needs_on)
        camera, projector = (
            Camera(intrinsics, convention.read(frame[key], frame.at(key)))
            for key in ("transform_matrix", "transform_matrix" if at_camera else "transform_ir")
        )
        projector = with_emitters(camera, projector, further_emitters(transforms) or ())
        mask = images.optional("mask")
        return ViewFiles(
            folder.name, camera, projector, on, off, mask or images.optional("depth"), mask_is_depth=not mask
        )

    return [read_frame(frame) for frame in transforms.records("frames", "frame")]
