"""The authors' RealSense layout: a folder a view, with the rig's calibration beside the scene."""

from pathlib import Path

import numpy as np

from anerf.capture.calibration import pinhole_matrix, read_array, rigid_pose
from anerf.capture.images import image_size
from anerf.capture.types import ViewFiles
from anerf.geometry.camera import Camera, Intrinsics

_METRES_PER_MM = 1e-3
_VIEW_FILES = ("img_ir_on.png", "img_ir_off.png", "trans.npy")


def view_folders(split: Path) -> list[Path]:
    """Folders with any of a view's files, or with a view's number: one that lacks the rest is a fault."""
    return [
        folder
        for folder in split.glob("[!.]*/")
        if folder.name.isdecimal() or any((folder / name).exists() for name in _VIEW_FILES)
    ]


def read_split(split: Path) -> list[ViewFiles]:
    rig = split.parent.parent
    matrix = pinhole_matrix(read_array(rig / "cam_intr.npy", (3, 3)), str(rig / "cam_intr.npy"))
    camera_from_projector = np.eye(4)
    camera_from_projector[:3, 3] = read_array(rig / "light_point.npy", (3,)) * _METRES_PER_MM
    views = []
    for folder in view_folders(split):
        on, off, pose_file = (folder / name for name in _VIEW_FILES)
        world_from_camera = rigid_pose(read_array(pose_file, (4, 4)), str(pose_file))
        world_from_camera[:3, 3] *= _METRES_PER_MM
        intrinsics = Intrinsics.from_matrix(matrix, *image_size(on))
        camera = Camera(intrinsics, world_from_camera)
        projector = Camera(intrinsics, world_from_camera @ camera_from_projector)
        mask = folder / "sam.png"
        views.append(ViewFiles(folder.name, camera, projector, on, off, mask if mask.exists() else None))
    return views
