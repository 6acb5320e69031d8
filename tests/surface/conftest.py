"""Small path-traced captures, and runs on them."""

import pytest

from anerf.configs import load_config
from anerf.pipeline import train_run
from anerf.stages.config import TrainConfig
from anerf.synthesis.cache import rendered_capture
from anerf.synthesis.recipe import Recipe

# Off-centre, and pixels that are not square. A pixel covers 1.7 mm.
RIG = (
    "rig.width=176 rig.height=160 rig.fx=240 rig.fy=260 rig.cx=91.3 rig.cy=75.6 rig.baseline=0.05 "
    "pattern.pitch=6 sensor.blur=0.4 tracing.samples=4 tracing.bounces=1 shape.cells=64 "
    "views.train=12 views.val=1 views.test=0"
)
SMALL = (
    "data.downscale=1 model.rays=2048 model.size.resolution=48 model.size.levels=3 train.steps=300 "
    "model.size.feature_resolution=20 extract.points=50000 protocol.min_samples=30000 "
    "protocol.max_samples=60000 score.train_views=1 train.checkpoints=10 device=cpu"
)


@pytest.fixture(scope="session")
def render(tmp_path_factory):
    def rendered(*overrides):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("ANERF_CACHE", str(tmp_path_factory.mktemp("cache")))
            return rendered_capture(load_config(Recipe, "synth", [*RIG.split(), *overrides]))

    return rendered


@pytest.fixture(scope="session")
def dented(render):
    return render()


@pytest.fixture(scope="session")
def arguments(dented):
    return lambda out, *overrides: [*SMALL.split(), f"data.path={dented}", f"out={out}", *overrides]


@pytest.fixture(scope="session")
def train(arguments, tmp_path_factory):
    """Gives the run folder and its metrics."""

    def trained(*overrides):
        out = tmp_path_factory.mktemp("run")
        return out, train_run(load_config(TrainConfig, "train", arguments(out, *overrides)))

    return trained


@pytest.fixture(scope="session")
def active(train):
    return train()
