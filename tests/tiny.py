"""A capture and settings with which a whole run takes about a second, for tests of what surrounds a run."""

import numpy as np
import trimesh

from anerf.capture.writer import RecordedView, write_realsense_calibration, write_realsense_split
from tests.spheres import LENS, RADIUS, sphere_views

RUN = [
    "train.steps=4",
    "data.downscale=1",
    "model.rays=256",
    "model.size.resolution=16",
    "model.size.levels=2",
    "model.size.feature_resolution=4",
    "extract.subdivisions=0",
    "extract.points=2000",
    "train.checkpoints=10",
    "protocol.min_samples=2000",
    "protocol.max_samples=2000",
    "score.train_views=1",
    "device=cpu",
    "backend=torch",
]  # The twins need no compiling, and are as quick at this size.


def as_recorded(view, depth):
    on, off = ((255 * image).astype(np.uint8) for image in (view.on, view.off))
    return RecordedView(view.camera, view.projector.world_from_camera, on, off, view.mask > 0, depth)


def write_split(scene, split, views):
    write_realsense_split(scene / split, [as_recorded(view, np.zeros_like(view.off)) for view in views])
    write_realsense_calibration(scene.parent, LENS, np.array([0.06, 0, 0]))
    return scene


def write_ball(scene):
    """Six training views, one held out, and the truth."""
    write_split(scene, "train", sphere_views())
    write_split(scene, "val", sphere_views(count=5)[1:2])
    trimesh.creation.icosphere(2, RADIUS).export(scene / "truth.ply")
    return scene


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*") if path.is_file()}
