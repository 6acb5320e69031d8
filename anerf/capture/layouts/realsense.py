"""The authors' RealSense layout: a folder a view, with the rig's calibration beside the scene."""

from pathlib import Path

import numpy as np

from anerf.capture.calibration import pinhole_matrix, read_array, read_emitters
from anerf.capture.config import ReadingConfig
from anerf.capture.conventions import PoseConvention
from anerf.capture.decoding import image_size
from anerf.capture.images import ImageFolder
from anerf.capture.projector import on_rig
from anerf.capture.types import SPLITS, CaptureFiles, ViewFiles
from anerf.findings import Finding
from anerf.geometry.camera import Camera, Intrinsics

_USUAL = PoseConvention("camera_to_world", "opencv", "mm")
_METRES_PER_MM = 1e-3


def recognises(folder: Path) -> bool:
    return any(_has_view_files(view) for view in folder.glob("train/[!.]*/"))


def read_capture(folder: Path, config: ReadingConfig, needs_on: bool) -> CaptureFiles:
    convention = config.poses.over(_USUAL)
    lens_file, light_file = folder.parent / "cam_intr.npy", folder.parent / "light_point.npy"
    matrix = pinhole_matrix(read_array(lens_file, (3, 3)), str(lens_file))
    folders = {split: _view_folders(folder / split) for split in SPLITS}
    listed = {view: ImageFolder(view) for views in folders.values() for view in views}

    def any_has(*stems: str) -> bool:
        """What one view has, all must have."""
        return any(images.optional(stem) for images in listed.values() for stem in stems)

    right_file, right_position, findings = folder.parent / "right_point.npy", None, []
    if config.right and any_has("img_ir_right_on", "img_ir_right_off"):
        if right_file.exists():
            right_position = read_array(right_file, (3,)) * _METRES_PER_MM
        else:
            message = f"{right_file} is missing: it should hold the right imager's position, in mm"
            findings.append(Finding("images", [], message, is_fault=False, done="right images not used"))
    has_off = any_has("img_ir_off") or (right_position is not None and any_has("img_ir_right_off"))
    has_poses = any((view / "trans.npy").exists() for view in listed)
    position = None if config.projector.position is None else np.array(config.projector.position)
    further = np.zeros((0, 3))
    if position is None and (light_file.exists() or (right_position is None and needs_on)):
        emitters = read_emitters(light_file) * _METRES_PER_MM
        position, further = emitters[0], emitters[1:]

    def read_view(view: Path) -> ViewFiles:
        images, pose_file = listed[view], view / "trans.npy"

        def pair(stem: str) -> tuple[Path, Path | None]:
            return images.expected(f"{stem}_on"), images.expected(f"{stem}_off") if has_off else None

        on, off = pair("img_ir")
        pose = convention.read(read_array(pose_file, (4, 4)), str(pose_file)) if has_poses else np.eye(4)
        camera = Camera(Intrinsics.from_matrix(matrix, *image_size(off or on, config.orientation)), pose)
        left = ViewFiles(view.name, camera, camera, on, off, images.optional("sam"))
        right = None if right_position is None else (right_position, *pair("img_ir_right"))
        return on_rig(left, position, right, further)

    splits = {split: [read_view(view) for view in views] for split, views in folders.items()}
    return CaptureFiles(folder, splits, "realsense", convention, has_poses, findings=findings)


def _view_folders(split: Path) -> list[Path]:
    """Folders with any of a view's files, or with a view's number: one that lacks the rest is a fault."""
    return [view for view in split.glob("[!.]*/") if view.name.isdecimal() or _has_view_files(view)]


def _has_view_files(view: Path) -> bool:
    return (view / "trans.npy").exists() or any(view.glob("img_ir_o*"))
