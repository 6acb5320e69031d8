"""A capture's poses, as a worse tracker would have measured them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from anerf.capture.refined import write_calibration
from anerf.capture.types import ViewFiles
from anerf.geometry.bounds import bounds_from_cameras


def write_noisy_poses(path: Path, views: Sequence[ViewFiles], degrees: float, seed: int) -> None:
    """Each rig turns by `degrees`, and moves as far as that turn moves its aim: root mean squares."""
    random, cameras, projectors = np.random.default_rng(seed), [], []
    centre = bounds_from_cameras([view.camera for view in views]).centre
    for view in views:
        turn, shift = random.normal(0, np.radians(degrees) / np.sqrt(3), (2, 3))
        error, pose = np.eye(4), view.camera.world_from_camera
        error[:3, :3] = Rotation.from_rotvec(turn).as_matrix()
        error[:3, 3] = shift * np.linalg.norm(view.camera.position - centre)
        motion = pose @ error @ np.linalg.inv(pose)
        cameras.append(view.camera.moved(motion))
        projectors.append(view.projector.moved(motion))
    write_calibration(path, [view.name for view in views], cameras, projectors)
