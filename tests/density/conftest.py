"""A dotted sphere, small enough to train on in a second."""

import numpy as np
import pytest
import torch

from anerf.capture.types import View
from anerf.configs import load_config
from anerf.geometry.camera import Camera, Intrinsics, look_at
from anerf.stages.config import TrainConfig
from anerf.training.loop import Trainer
from anerf.training.survey import survey_scene

RADIUS = 0.05
LENS = Intrinsics(90.0, 96.0, 24.3, 19.1, 50, 40)
SMALL = {
    "activenerf": "model.rays=256 model.size.occupancy=16 model.hashgrid.levels=3 "
    "model.hashgrid.log2_size=11",
    "paper": "model.rays=32 model.network.width=16 model.sampling.coarse=12 model.sampling.fine=8 "
    "model.sampling.depths=[0.2,0.4]",
    "surface": "model.rays=256 model.size.resolution=24",
}


def sphere_view(name, position, baseline, masked):
    camera = Camera(LENS, look_at(position, np.zeros(3)))
    world_from_projector = camera.world_from_camera.copy()
    world_from_projector[:3, 3] += baseline * camera.rotation[:, 0]
    projector = Camera(LENS, world_from_projector)
    rays = LENS.unproject(LENS.pixel_grid()) @ camera.rotation.T
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    along = -rays @ position
    inside = RADIUS**2 - (position @ position - along**2)
    points = position + rays * (along - np.sqrt(inside.clip(0)))[..., None]
    dots = np.sin(0.9 * projector.project(points)[0]).prod(-1) ** 2
    mask = (inside > 0).astype(np.float32)
    off = (0.3 + 2 * points[..., 2]) * mask
    on = off + (0.05 + 0.3 * dots) * mask
    return View(name, camera, projector, on, off, np.zeros(on.shape, bool), mask if masked else None)


@pytest.fixture(scope="session")
def sphere_views():
    def make(count=6, baseline=0.06, masked=True):
        turns, heights = np.arange(count) * 2 * np.pi / count, 0.1 * (-1) ** np.arange(count)
        positions = np.stack([0.28 * np.cos(turns), 0.28 * np.sin(turns), heights], 1)
        return [sphere_view(str(i), position, baseline, masked) for i, position in enumerate(positions)]

    return make


@pytest.fixture(scope="session")
def views(sphere_views):
    return sphere_views()


@pytest.fixture(scope="session")
def scene(views):
    return survey_scene(views)


@pytest.fixture(scope="session")
def small_config():
    def make(model, *overrides):
        return load_config(TrainConfig, "train", [f"model={model}", *SMALL[model].split(), *overrides])

    return make


@pytest.fixture(scope="session")
def new_trainer(small_config, views, scene):
    def make(model, *overrides, steps=10, views=views, scene=scene, backend="numba", device="cpu"):
        method = small_config(model, *overrides).method
        torch.manual_seed(0)
        built = method.build(scene, backend, torch.device(device))
        method.initialise(built, views)
        return Trainer(built, method.objective(built, views, 0), steps, 0)

    return make
