"""The authors' RealSense layout: a folder a view, with the rig's calibration beside the scene."""

from pathlib import Path

import numpy as np

from anerf.capture.calibration import pinhole_matrix, read_array
from anerf.capture.config import ReadingConfig
from anerf.capture.conventions import PoseConvention
from anerf.capture.images import ImageFolder, image_size
from anerf.capture.projector import projector_beside
from anerf.capture.types import SPLITS, CaptureFiles, ViewFiles
from anerf.geometry.camera import Camera, Intrinsics

_USUAL = PoseConvention("camera_to_world", "opencv", "mm")
_METRES_PER_MM = 1e-3


def recognises(folder: Path) -> bool:
    return any(_has_view_files(view) for view in folder.glob("train/[!.]*/"))


def read_capture(folder: Path, config: ReadingConfig) -> CaptureFiles:
    convention = config.poses.over(_USUAL)
    lens_file = folder.parent / "cam_intr.npy"
    matrix = pinhole_matrix(read_array(lens_file, (3, 3)), str(lens_file))
    position = np.array(
        config.projector.position or read_array(folder.parent / "light_point.npy", (3,)) * _METRES_PER_MM
    )

    def read_view(view: Path) -> ViewFiles:
        images, pose_file = ImageFolder(view), view / "trans.npy"
        on, off = images.expected("img_ir_on"), images.expected("img_ir_off")
        pose = convention.read(read_array(pose_file, (4, 4)), str(pose_file))
        camera = Camera(Intrinsics.from_matrix(matrix, *image_size(off)), pose)
        return ViewFiles(
            view.name, camera, projector_beside(camera, position), on, off, images.optional("sam")
        )

    splits = {split: [read_view(view) for view in _view_folders(folder / split)] for split in SPLITS}
    return CaptureFiles(folder, splits, "realsense", convention)


def _view_folders(split: Path) -> list[Path]:
    """Folders with any of a view's files, or with a view's number: one that lacks the rest is a fault."""
    return [view for view in split.glob("[!.]*/") if view.name.isdecimal() or _has_view_files(view)]


def _has_view_files(view: Path) -> bool:
    return (view / "trans.npy").exists() or any(view.glob("img_ir_o*"))
