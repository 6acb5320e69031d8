"""`model=stereo` through every command, on a die on a table. A pixel covers 1.3 mm."""

import json
import shutil

import numpy as np
import pytest
import trimesh

from anerf.cli.main import main
from anerf.formats.reading import read_surface

BOUND = 0.6
SMALL = "model=stereo model.resolution=48 data.downscale=1 extract.fusion.voxels=96 extract.points=20000"
SMALL += " protocol.min_samples=20000 protocol.max_samples=20000 score.train_views=1 device=cpu"


def train(scene, out, *overrides):
    return main(["train", *SMALL.split(), f"data.path={scene}", f"out={out}", *overrides])


def metrics_of(out):
    return json.loads((out / "metrics.json").read_text())


@pytest.fixture(scope="module")
def run(desk, tmp_path_factory):
    out = tmp_path_factory.mktemp("stereo") / "run"
    assert train(desk, out, "data.masks=false") == 0
    return out


def test_the_object_comes_out_whole_and_alone(run, desk):
    assert metrics_of(run)["surface_mm"] < BOUND
    found, truth = (read_surface(path).points for path in (run / "mesh.ply", desk / "truth.ply"))
    assert abs(found.max(0) - truth.max(0)).max() < 0.004
    assert abs(found.min(0) - truth.min(0))[:2].max() < 0.006  # The foot is ragged; the table reaches far.


def test_a_wrong_baseline_is_not_corrected_and_misses_the_bound(desk, tmp_path):
    scene = shutil.copytree(desk.parent, tmp_path / "rig") / desk.name
    np.save(scene.parent / "right_point.npy", 0.99 * np.load(scene.parent / "right_point.npy"))
    train(scene, tmp_path / "run")
    metrics = metrics_of(tmp_path / "run")
    assert metrics["surface_mm"] > 2 * BOUND
    assert max(fit["moved_mm"] for fit in metrics["view_fits"]) < 1e-6


def test_the_checkpoint_gives_the_same_mesh_and_renders_it(run, tmp_path):
    assert main(["eval", f"run={run}", f"out={tmp_path}"]) == 0
    assert (tmp_path / "mesh.ply").read_bytes() == (run / "mesh.ply").read_bytes()
    metrics = metrics_of(tmp_path)
    assert metrics["train_depth_median_mm"] < 1 and metrics["train_depth_coverage"] > 90
    assert main(["render", f"run={run}", "split=train", "data.downscale=4", f"out={tmp_path / 'views'}"]) == 0
    assert len(list(tmp_path.glob("views/*/depth.png"))) == 10


def test_gaps_in_the_matches_do_not_wear_the_solid_away(run, desk, tmp_path):
    assert main(["export", f"run={run}", f"out={tmp_path / 'part.stl'}"]) == 0
    part, truth = trimesh.load(tmp_path / "part.stl"), trimesh.load(desk / "truth.ply")
    assert part.is_watertight and part.volume == pytest.approx(1e9 * truth.volume, rel=0.04)


def test_one_imager_is_refused_with_the_cure(desk, tmp_path, capfd):
    assert train(desk, tmp_path, "data.right=false") == 1
    assert "needs a right imager" in capfd.readouterr().err
    assert not (tmp_path / "checkpoint.pt").exists()
