"""From a capture on disk to a run folder, with three views."""

import imageio.v3 as iio
import numpy as np
import pytest
import torch

from anerf.capture.reading import find_capture
from anerf.errors import AnerfError
from anerf.formats.reading import read_surface
from anerf.pipeline import train_run
from anerf.preflight.stage import LoadedCapture
from anerf.runs.folder import RunFolder
from anerf.stages import surfaces
from anerf.stages.fitting import Fitting, load_run
from tests.spheres import LENS, RADIUS
from tests.tiny import write_split

BOUND = 0.012  # Metres. Three views leave a hull well outside the sphere.


@pytest.fixture(scope="module")
def capture(tmp_path_factory, sphere_views):
    return write_split(tmp_path_factory.mktemp("captures") / "sphere", "train", sphere_views(count=3))


@pytest.fixture
def run_config(small_config, capture, tmp_path):
    common = "data.downscale=1 extract.fusion.voxels=32 extract.points=2000 device=cpu train.checkpoints=1"
    return lambda model, *overrides: small_config(
        model, f"data.path={capture}", f"out={tmp_path / 'run'}", *common.split(), *overrides
    )


def sphere_error(points):
    return abs(np.linalg.norm(points, axis=1) - RADIUS).mean()


def test_the_first_fog_fails_the_bound(run_config):
    config = run_config("activenerf", "train.steps=1")
    train_run(config)
    assert sphere_error(read_surface(RunFolder(config.out).points).points) > BOUND


@pytest.mark.parametrize(
    "arguments",
    [
        "activenerf train.steps=100",
        "activenerf train.steps=300 model.encoding=frequency model.frequencies=3",
        "activenerf train.steps=100 experiment=passive extract.fusion.depth=threshold",
        "activenerf train.steps=100 experiment=no_brdf extract.fusion.depth=expected",
        "paper train.steps=10",
        "surface train.steps=3 extract.method=fusion",
    ],
)
def test_every_preset_trains_and_extracts(run_config, arguments):
    config = run_config(*arguments.split())
    metrics = train_run(config)
    folder = RunFolder(config.out)
    assert metrics["steps"] == config.train.steps and folder.pattern.exists() and folder.report.exists()
    points = read_surface(folder.points).points
    if config.model.name == "activenerf":  # The others have too few steps here to learn anything.
        assert sphere_error(points) < BOUND
    mesh = surfaces.extract_mesh(load_run(folder, config).model, config.extract)
    again = surfaces.cloud_of(mesh, config.extract)
    assert np.allclose(again.points, points, rtol=0, atol=1e-6)


def test_a_density_has_no_level_set(run_config):
    config = run_config("activenerf", "extract.method=level_set")
    with pytest.raises(AnerfError, match=r"extract\.method=level_set needs a signed distance"):
        train_run(config)
    assert not config.out.exists()


def test_a_missing_open3d_is_found_before_training(run_config, monkeypatch):
    def missing(name):
        raise ImportError(name)

    monkeypatch.setattr("anerf.geometry.open3d_import.import_module", missing)
    config = run_config("activenerf")
    with pytest.raises(AnerfError, match="Open3D does not load"):
        train_run(config)
    assert not config.out.exists()


@pytest.mark.parametrize("model", ["activenerf", "paper"])
@pytest.mark.parametrize("fixed", [True, False])
def test_a_given_pattern_is_started_from_and_may_be_kept(run_config, tmp_path, model, fixed):
    image = np.tile(np.linspace(40, 250, LENS.width), (LENS.height, 1)).astype(np.uint8)
    iio.imwrite(tmp_path / "ramp.png", image)
    keys = f"model.pattern.path={tmp_path / 'ramp.png'}", f"model.pattern.fixed={fixed}", "train.steps=12"
    config = run_config(model, *keys)
    fitting = Fitting(
        config,
        LoadedCapture.of(find_capture(config.data.path), config.data, True),
        RunFolder(config.out),
        torch.device("cpu"),
        None,
    )
    before = fitting.model.pattern_image(LENS)[8:-8, 8:-8]
    list(fitting.trainer.run())
    seen = np.isfinite(before)
    assert np.corrcoef(before[seen], image[8:-8, 8:-8][seen])[0, 1] > 0.99
    assert np.array_equal(fitting.model.pattern_image(LENS)[8:-8, 8:-8], before, equal_nan=True) == fixed
