"""Small models on a small sphere."""

import pytest
import torch

from anerf.configs import load_config
from anerf.stages.config import TrainConfig
from anerf.training.loop import Trainer
from tests import spheres
from tests.spheres import scene_of

SMALL = {
    "activenerf": "model.rays=256 model.size.occupancy=16 model.hashgrid.levels=3 "
    "model.hashgrid.log2_size=11",
    "paper": "model.rays=32 model.network.width=16 model.sampling.coarse=12 model.sampling.fine=8 "
    "model.sampling.depths=[0.2,0.4]",
    "surface": "model.rays=256 model.size.resolution=24",
    "neus": "model.rays=256 model.size.resolution=24",
}


@pytest.fixture(scope="session")
def sphere_views():
    return spheres.sphere_views


@pytest.fixture(scope="session")
def views(sphere_views):
    return sphere_views()


@pytest.fixture(scope="session")
def scene(views):
    return scene_of(views)


@pytest.fixture(scope="session")
def small_config():
    def make(model, *overrides):
        return load_config(TrainConfig, "train", [f"model={model}", *SMALL[model].split(), *overrides])

    return make


@pytest.fixture(scope="session")
def new_trainer(small_config, views):
    def make(model, *overrides, steps=10, views=views, scene=None, backend="numba", device="cpu", seed=0):
        method, device = small_config(model, *overrides).method, torch.device(device)
        scene = scene or scene_of(views, method)
        torch.manual_seed(seed)
        built = method.build(scene, backend, device)
        method.initialise(built, views)
        return Trainer(built, method.objective(built, views, seed), steps, seed)

    return make
