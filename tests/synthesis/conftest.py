import pytest

from anerf.configs import load_config
from anerf.synthesis.recipe import Recipe

# Off-centre, with pixels far from square.
TINY = "rig.width=96 rig.height=72 rig.fx=110 rig.fy=130 rig.cx=52.3 rig.cy=31.8 threads=1"
FEW_VIEWS = "views.train=2 views.val=1 views.test=0 tracing.samples=4"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ANERF_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def tiny_overrides():
    return [*TINY.split(), *FEW_VIEWS.split(), "shape.cells=24"]


@pytest.fixture
def tiny(tiny_overrides):
    return lambda *overrides: load_config(Recipe, "synth", [*tiny_overrides, *overrides])
