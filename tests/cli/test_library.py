"""A run from Python, training on from one, and plugins whose parameters come, go and grow."""

import json
import runpy
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given
from hypothesis import strategies as st

import anerf
from anerf.capture.reading import find_capture
from anerf.capture.refined import write_calibration
from anerf.evaluation import ScoringProtocol, require_open3d, score
from anerf.geometry.surface import Surface
from anerf.runs.checkpoint import load_checkpoint
from anerf.stages import fitting
from anerf.training.adam import Adam
from anerf.training.resizing import carried_over
from tests.capture.scenes import data_config
from tests.spheres import RADIUS
from tests.tiny import RUN, write_ball

EXAMPLES = Path(__file__).parents[2] / "examples"
GROWING = f"plugin={EXAMPLES / 'growing.py'}", "model=growing"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    return anerf.reconstruct(write_ball(folder / "ball"), folder / "run", *RUN, "train.steps=40")


def test_a_run_opens_without_its_capture_and_renders_any_pose(run, tmp_path):
    opened = anerf.load_run(shutil.copytree(run.folder, tmp_path / "moved"))
    assert type(opened) is type(run) and opened.metrics == run.metrics
    assert np.array_equal(opened.mesh.points, run.mesh.points) and opened.pattern.max() > 0.5
    by_name, by_pose = opened.render("2"), opened.render(opened.poses["2"])
    np.testing.assert_allclose(by_pose.on, by_name.on, atol=1e-3)
    assert np.abs(opened.render("3").on - by_name.on).max() > 0.05
    small = opened.render(opened.poses["2"], [[40, 0, 15.5], [0, 40, 11.5], [0, 0, 1]], (32, 24))
    assert small.depth[12, 16] == pytest.approx(np.linalg.norm(opened.poses["2"][:3, 3]) - RADIUS, abs=0.01)
    assert opened.render("2", size=np.array([100, 90])).on.shape == (90, 100)
    with pytest.raises(anerf.AnerfError, match="no training view"):
        opened.render("left")


def test_editing_a_pose_leaves_the_run_alone(run, monkeypatch):
    monkeypatch.setattr(run.model, "calibrated", lambda _, *rig: rig)  # As in a model that refines none.
    before = run.poses["2"].copy()
    run.poses["2"][:3, 3] += 1
    assert np.array_equal(run.poses["2"], before)


def test_distances_are_in_metres_with_gradients_to_the_points(run):
    ways = torch.nn.functional.normalize(torch.tensor(run.mesh.points[::20]))
    points = torch.tensor(run.mesh.points[::20], requires_grad=True)
    distances = run.distance(points + 0.004 * ways)
    distances.sum().backward()
    assert distances.median().item() == pytest.approx(0.004, rel=0.3)
    assert (points.grad * ways).sum(1).median().item() == pytest.approx(1, abs=0.3)
    assert points.grad.norm(dim=1).max() < 1.001
    beside = run.mesh.points + 0.0005 * run.mesh.normals
    assert np.percentile(run.distance(beside[::-1]), 90) == pytest.approx(0.0005, rel=0.1)
    assert run.distance([[0, 0, 0], [5, 0, 0]]) == pytest.approx([-RADIUS, 5], abs=0.08)


def test_training_on_starts_from_that_model_and_its_settings(run, tmp_path):
    anew = anerf.reconstruct(run.folder.parent / "ball", tmp_path / "anew", *RUN)
    on = anerf.reconstruct(
        None, tmp_path / "on", f"train.start_from={run.folder}", "train.steps=4", "device=cpu"
    )
    assert on.metrics["train_psnr_on"] > max(
        anew.metrics["train_psnr_on"] + 1, run.metrics["train_psnr_on"] - 1
    )
    assert on.metrics["steps"] == 4 and not torch.equal(on.model.pattern.texels, run.model.pattern.texels)
    assert anerf.reconstruct(None, on.folder).metrics == on.metrics
    for out, key, message in (
        (run.folder, "seed=0", "new folder"),
        (tmp_path / "typo", "train.start_from=typo", "typo/checkpoint.pt is missing"),
        (tmp_path / "few", "data.views=4", "other views"),
    ):
        with pytest.raises(anerf.AnerfError, match=message):
            anerf.reconstruct(None, out, f"train.start_from={run.folder}", key)


def test_a_plugin_starts_from_a_stock_run(run, tmp_path):
    keys = f"plugin={EXAMPLES / 'minnaert.py'}", "model=minnaert", f"train.start_from={run.folder}"
    mine = anerf.reconstruct(None, tmp_path / "mine", *RUN, *keys)
    texels = torch.stack([each.model.pattern.texels.flatten() for each in (run, mine)])
    assert texels.corrcoef()[0, 1] > 0.95


def test_a_plugin_keeps_its_schedule_after_a_stock_run_and_its_growth_after_its_own(run, tmp_path):
    keys = *RUN, *GROWING, "train.steps=10"
    grown = anerf.reconstruct(None, tmp_path / "grown", *keys, f"train.start_from={run.folder}")
    assert len(grown.model.features.rows) == 10
    again = anerf.reconstruct(None, tmp_path / "again", *keys, f"train.start_from={grown.folder}")
    assert len(again.model.features.rows) >= 10


def test_a_plugin_that_grows_its_parameters_opens_and_resumes_exactly(run, tmp_path, monkeypatch):
    ball, keys = run.folder.parent / "ball", (*RUN, *GROWING, "train.steps=10")
    whole = anerf.reconstruct(ball, tmp_path / "whole", *keys)
    assert whole.model.features.rows.shape == (10, 7) and whole.model.features.rows[:, 3:].any()

    save = fitting.Fitting._save

    def save_and_stop(self):
        checkpoint = save(self)
        if self.trainer.step == 4:
            raise KeyboardInterrupt
        return checkpoint

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fitting.Fitting, "_save", save_and_stop)
        anerf.reconstruct(ball, tmp_path / "broken", *keys)
    assert not anerf.load_run(tmp_path / "broken", EXAMPLES / "growing.py").metrics
    assert torch.equal(
        anerf.reconstruct(ball, tmp_path / "broken", *keys).model.features.rows, whole.model.features.rows
    )


def test_a_parameter_in_no_group_is_trained_and_sees_each_rays_view(run, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import torch\nfrom anerf.training.surface import SurfaceConfig\n"
        "class Mine(SurfaceConfig):\n"
        "    name = 'mine'\n"
        "    def build(self, scene, backend, device):\n"
        "        model = super().build(scene, backend, device)\n"
        "        model.codes = torch.nn.Parameter(torch.zeros(len(scene.view_names) + 1, 2))\n"
        "        model.still = torch.nn.Parameter(torch.zeros(()), requires_grad=False)\n"
        "        shade = model.shade\n"
        "        def coded(field, rays, *rest):\n"
        "            off, active = shade(field, rays, *rest)\n"
        "            return off + model.codes[rays.view, rays.imager] + model.still, active\n"
        "        model.shade = coded\n"
        "        return model\n"
    )
    mine = anerf.reconstruct(
        run.folder.parent / "ball", tmp_path / "run", *RUN, f"plugin={tmp_path / 'mine.py'}", "model=mine"
    )
    state = load_checkpoint(mine.folder / "checkpoint.pt").state["model"]
    assert (state["codes"] != 0).tolist() == [[True, False]] * 6 + [[False, False]] and state["still"] == 0
    mine.model.codes.data[-1] = 1  # That of a new view.
    assert mine.render(mine.poses["0"]).off.max() == 1 > mine.render("0").off.max()


@given(st.lists(st.integers(-1, 5), min_size=1, max_size=5))
def test_rows_keep_their_optimiser_state_wherever_they_go(sources):
    old, moment = torch.arange(12.0).view(6, 2), torch.arange(1.0, 13).view(6, 2)
    new = torch.cat([old, -torch.ones(1, 2)])[sources]
    assert torch.equal(carried_over(moment, old, new), torch.cat([moment, torch.zeros(1, 2)])[sources])


@pytest.mark.parametrize("by_data", [False, True])
def test_a_replaced_parameter_goes_on_as_if_nothing_had_happened(by_data):
    ends = []
    for grows in (False, True):
        model = torch.nn.ParameterDict({"x": torch.nn.Parameter(torch.arange(1.0, 4))})
        adam = Adam([], model)
        for step in range(6):
            if grows and step == 3:
                longer = torch.cat([model["x"].detach(), torch.ones(2)])
                setattr(
                    *((model["x"], "data", longer) if by_data else (model, "x", torch.nn.Parameter(longer)))
                )
            adam.begin_step(step, 0)
            adam.zero_grad()
            (model["x"] * (-2) ** step).sum().backward()
            adam.step()
        ends.append(model["x"].detach())
    assert torch.equal(ends[1][:3], ends[0]) and (ends[1][3:] != 1).all() and ends[0][0] != 1


def test_calibration_json_keeps_a_projector_that_is_fixed_in_the_room(run, tmp_path):
    views = find_capture(run.folder.parent / "ball").splits["train"]
    names, cameras, fixed = [view.name for view in views], [view.camera for view in views], views[0].projector
    write_calibration(tmp_path / "fixed.json", names, cameras, [fixed] * len(views))
    assert json.loads((tmp_path / "fixed.json").read_bytes())["projector_position"] is None
    again = find_capture(
        run.folder.parent / "ball", data_config(f"data.calibration={tmp_path / 'fixed.json'}")
    )
    for view in again.splits["train"]:
        np.testing.assert_allclose(view.projector.world_from_camera, fixed.world_from_camera, atol=1e-9)


def test_the_evaluator_takes_other_libraries_objects():
    ball, o3d = trimesh.creation.icosphere(2, 0.05), require_open3d()
    protocol = replace(ScoringProtocol(), min_samples=2000, max_samples=2000)
    truth = Surface(1.04 * np.array(ball.vertices), np.array(ball.faces))
    theirs = o3d.geometry.TriangleMesh(
        o3d.utility.Vector3dVector(np.array(ball.vertices)), o3d.utility.Vector3iVector(np.array(ball.faces))
    )
    for mesh in (ball, trimesh.Scene(ball), theirs, o3d.t.geometry.TriangleMesh.from_legacy(theirs)):
        assert score(mesh, truth, protocol).metrics["surface_mm"] == pytest.approx(2, abs=0.05)
    for cloud in (trimesh.PointCloud(ball.vertices), o3d.geometry.PointCloud(theirs.vertices)):
        assert score(cloud, truth, protocol).metrics["accuracy_mm"] == pytest.approx(2, abs=0.05)
    assert score(truth, ball, protocol).metrics["surface_mm"] == pytest.approx(2, abs=0.05)


def test_the_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["notebook.py", f"data.path={write_ball(tmp_path / 'ball')}", *RUN])
    names = runpy.run_path(str(EXAMPLES / "notebook.py"))
    assert names["after"] < names["before"] / 3 and Path("runs/notebook.png").exists()
