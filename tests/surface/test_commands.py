"""The commands around a run: resuming, guarding, scoring again, rendering and logging."""

import csv
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import torch

from anerf.capture.reading import find_capture
from anerf.cli.main import main
from anerf.evaluation.raycasting import MeshScene
from anerf.formats.reading import read_surface
from anerf.runs.checkpoint import load_checkpoint
from anerf.runs.folder import RunFolder
from anerf.runs.tracking import Tracker
from anerf.training.objective import SumOfLosses
from tests.tiny import RUN, contents, write_ball

ROOT = Path(__file__).parents[2]


@pytest.fixture
def refused(capfd):
    def run(*arguments):
        assert main(arguments) == 1
        return capfd.readouterr().err

    return run


@pytest.fixture(scope="module")
def ball(tmp_path_factory):
    return write_ball(tmp_path_factory.mktemp("rig") / "ball")


@pytest.fixture(scope="module")
def tiny(ball):
    """The command for a run whose surface does not matter."""
    return lambda out, *overrides: ["train", *RUN, f"data.path={ball}", f"out={out}", *overrides]


@pytest.fixture(scope="module")
def finished(tiny, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    assert main(tiny(out)) == 0
    return out


def saved_step(folder):
    path = folder / "checkpoint.pt"
    return load_checkpoint(path).state["step"] if path.exists() else 0


def test_a_run_folder_is_complete(active):
    names = "config.yaml checkpoint.pt points.ply mesh.ply pattern.png metrics.json report.html curves.csv"
    assert set(names.split()) <= set(contents(active[0]))
    assert {"chamfer_mm", "p_10mm", "p_50mm", "surface_mm"} <= json.loads(
        (active[0] / "metrics.json").read_text()
    ).keys()


def test_a_run_that_is_interrupted_and_killed_ends_with_the_same_surface(active, arguments, tmp_path):
    def interrupt(_, row):
        if row["step"] > 40:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Tracker, "log", interrupt)
        assert main(["train", *arguments(tmp_path)]) == 130
    assert saved_step(tmp_path) == 30
    # The second break comes after the searches, so the resumed parts hold both.
    with subprocess.Popen([sys.executable, ROOT / "train.py", *arguments(tmp_path)]) as process:
        while saved_step(tmp_path) < 120 and process.poll() is None:
            time.sleep(0.1)
        process.kill()
    assert process.returncode == -signal.SIGKILL and 120 <= saved_step(tmp_path) < 300
    assert main(["train", *arguments(tmp_path)]) == 0
    assert (tmp_path / "mesh.ply").read_bytes() == (active[0] / "mesh.ply").read_bytes()
    with (tmp_path / "curves.csv").open() as file:
        assert [int(row["step"]) for row in csv.DictReader(file)] == list(range(3, 301, 3))


def test_a_run_is_not_overwritten(finished, tiny, refused):
    before = contents(finished)
    assert "seed was 0, not 1" in refused(*tiny(finished, "seed=1"))
    assert "out=DIR" in refused("eval", f"run={finished}", "protocol.voxel=0.001")
    with RunFolder(finished).locked():
        assert "another process" in refused(*tiny(finished))
    assert contents(finished) == before


def test_an_unfinished_run_does_not_resume_on_other_images(finished, tiny, refused, tmp_path):
    run, other = shutil.copytree(finished, tmp_path / "run"), write_ball(tmp_path / "other")
    (run / "metrics.json").unlink()
    image = other / "train/3/img_ir_on.png"
    iio.imwrite(image, iio.imread(image) | 1)
    assert "other images" in refused(*tiny(run, f"data.path={other}"))


def test_scores_are_not_lost_to_a_rescoring_without_truth(finished, tiny, refused, tmp_path):
    run, bare = shutil.copytree(finished, tmp_path / "run"), write_ball(tmp_path / "bare")
    (bare / "truth.ply").unlink()
    assert "truth.ply" in refused("eval", f"run={run}", f"data.path={bare}")
    assert main(tiny(run, "score.truth=false")) == 0
    assert contents(run) == contents(finished)


def test_a_wrong_protocol_can_be_corrected_without_training_again(tiny, refused, tmp_path):
    assert "box" in refused(*tiny(tmp_path, "protocol.box=[5,5,5,6,6,6]"))
    assert saved_step(tmp_path) == 4
    assert main(tiny(tmp_path, "protocol.box=null")) == 0


def test_other_files_are_not_overwritten(finished, tiny, refused, tmp_path):
    (tmp_path / "mesh.ply").write_text("mine")
    assert "is not a run" in refused(*tiny(tmp_path))
    assert "mesh.ply" in refused("eval", f"run={finished}", f"out={tmp_path}")
    assert contents(tmp_path) == {"mesh.ply": b"mine"}


@pytest.mark.parametrize("poisoned", ["loss", "gradient"])
def test_a_nan_stops_the_run_and_keeps_the_last_good_checkpoint(
    tiny, refused, tmp_path, monkeypatch, poisoned
):
    honest = SumOfLosses.losses

    def losses(self, step, progress, generator):
        values = honest(self, step, progress, generator)
        if step == 5 and poisoned == "loss":
            values["active"] = values["active"] * torch.nan
        if step == 5 and poisoned == "gradient":
            values["active"].register_hook(lambda gradient: gradient * torch.nan)
        return values

    monkeypatch.setattr(SumOfLosses, "losses", losses)
    assert "NaN" in refused(*tiny(tmp_path, "train.steps=20"))
    state = load_checkpoint(tmp_path / "checkpoint.pt").state
    assert state["step"] == 4 and all(tensor.isfinite().all() for tensor in state["model"].values())


def test_a_moved_run_scores_the_same_again(active, tmp_path, capfd):
    moved = shutil.copytree(active[0], tmp_path / "moved, (2024_01_05)")
    (moved / "mesh.ply").unlink()
    assert main(["eval", f"run={moved}"]) == 0
    assert capfd.readouterr().out.startswith(f"surface_mm    {active[1]['surface_mm']:.3f}\n")
    again = json.loads((moved / "metrics.json").read_bytes())
    assert again["surface_mm"] == pytest.approx(active[1]["surface_mm"], rel=1e-6)

    fusion = "extract.method=fusion", "extract.fusion.voxels=96", "protocol.voxel=0.004"
    assert main(["eval", f"run={moved}", f"out={tmp_path / 'fused'}", *fusion]) == 0
    fused = json.loads((tmp_path / "fused/metrics.json").read_bytes())
    assert (fused["protocol"]["voxel"], fused["protocol"]["min_samples"]) == (0.004, 30000)
    assert (
        fused["extract"]["method"] == "fusion"
        and 0 < abs(fused["surface_mm"] - active[1]["surface_mm"]) < 0.4
    )


def test_rendered_depth_is_metric_z(active, dented, tmp_path):
    assert main(["render", f"run={active[0]}", "split=val", f"out={tmp_path}"]) == 0
    [view] = find_capture(dented).splits["val"]
    true_depth, true_normals = MeshScene(read_surface(dented / "truth.ply")).view(view.camera)
    folder = tmp_path / view.name
    depth = np.load(folder / "depth.npy")
    both = (depth > 0) & (true_depth > 0)
    assert both.sum() > 0.97 * ((depth > 0) | (true_depth > 0)).sum()
    assert np.median(abs(depth - true_depth)[both]) < 5e-4
    assert abs(iio.imread(folder / "depth.png") - 1000 * depth).max() <= 0.501
    assert np.median(((iio.imread(folder / "normal.png") / 127.5 - 1) * true_normals).sum(-1)[both]) > 0.98
    for name, captured in (("on", view.on), ("off", view.off)):
        assert np.median(abs(iio.imread(folder / f"{name}.png") - iio.imread(captured).astype(int))[both]) < 6


@pytest.mark.parametrize(
    ("override", "named"),
    [
        ("model.ray=5", "model.ray"),
        ("+model.size.colour=5", "model.size.colour"),
        ("model.rays=many", "model.rays=many: give a whole number"),
        ("extract.method=tsdf", "one of auto, level_set, fusion"),
        ("data.views=0,2", "brackets"),
        ("logger=null", "--help"),
        ("model.size.levels=0", "model.size.levels"),
        ("model=nerf", "surface"),
        ("device=cuda:99", "device=cpu"),
        ("model.pattern.path=nowhere.png", "nowhere.png"),
        ("data.box=[5,5,5,6,6,6]", "data.box"),
    ],
)
def test_a_bad_setting_is_named_and_leaves_no_run(tiny, refused, tmp_path, override, named):
    assert named in refused(*tiny(tmp_path, override))
    assert not contents(tmp_path)


def test_a_cut_or_newer_checkpoint_is_named(finished, refused, tmp_path):
    saved = (finished / "checkpoint.pt").read_bytes()
    (tmp_path / "checkpoint.pt").write_bytes(saved[: len(saved) // 2])
    assert "checkpoint.pt is cut short" in refused("eval", f"run={tmp_path}")
    torch.save({"format_version": 99}, tmp_path / "checkpoint.pt")
    assert "upgrade anerf" in refused("eval", f"run={tmp_path}")


@pytest.fixture
def offline_wandb(monkeypatch, tmp_path):
    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false", "SILENT": "true"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    for name in ("CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path / "wandb home"))
    import wandb

    yield wandb
    wandb.teardown()


def test_wandb_gets_everything_and_a_resumed_run_keeps_its_id(tiny, tmp_path, offline_wandb):
    out = tmp_path / "run"
    for _ in range(2):
        (out / "metrics.json").unlink(missing_ok=True)  # As if it had been killed just before the end.
        assert main(tiny(out, "logger=wandb")) == 0
    logs = sorted(out.glob("wandb/offline-run-*/*.wandb"))
    assert len(logs) == 2 and logs[0].name == logs[1].name
    first = logs[0].read_bytes()
    assert all(word in first for word in (b"texels_per_pixel", b"eikonal", b"surface_mm"))
    assert list(logs[0].parent.glob("files/media/images/pattern*.png"))
    assert list(logs[0].parent.glob("files/media/images/preview*.png"))
    assert list(logs[0].parent.glob("files/media/object3D/cloud*"))


def test_a_logging_failure_costs_no_run(tiny, tmp_path, offline_wandb, monkeypatch, capfd):
    def fail(**_):
        raise ConnectionError("no route")

    monkeypatch.setattr(offline_wandb, "init", fail)
    out = tmp_path / "run"
    (out / ".partial-curves.csv").mkdir(parents=True)
    assert main(tiny(out, "logger=wandb")) == 0
    errors = capfd.readouterr().err
    assert "no route" in errors and "curves.csv" in errors and (out / "mesh.ply").exists()
