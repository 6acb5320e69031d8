import json

import imageio.v3 as iio
import numpy as np
import pytest

from anerf.api import reconstruct
from anerf.capture.arrays import Capture
from anerf.capture.reading import find_capture
from anerf.cli.main import main
from anerf.cli.train import train_config
from anerf.pipeline import evaluate_run, train_run
from anerf.runs.folder import RunFolder
from anerf.stages import fitting
from anerf.stages.hardware import Hardware
from tests.capture.scenes import data_config
from tests.preflight.balls import LENS, PROJECTOR, ball_views, roughly_posed, with_half_mask
from tests.tiny import RUN, write_ball

CPU = Hardware("cpu", "torch", None)


@pytest.fixture(scope="module")
def mistaken(tmp_path_factory):
    """A run on a capture with four mistakes."""
    views = with_half_mask(roughly_posed(ball_views(), 0.03, 0, only=[3]), 5)
    capture = Capture(
        on=[view.on for view in views],
        off=[view.off for view in views],
        masks=[view.mask for view in views],
        poses=[view.camera.world_from_camera for view in views],
        intrinsics=LENS.zoomed(1.03).matrix,
        projector_position=-PROJECTOR,
    )
    return reconstruct(capture, tmp_path_factory.mktemp("run"), *RUN)


def test_calibration_json_hands_the_corrections_on(mistaken):
    config = data_config(f"data.calibration={mistaken.folder / 'calibration.json'}")
    for view, true in zip(
        find_capture(mistaken.folder / ".capture", config).splits["train"], ball_views(), strict=True
    ):
        assert view.camera.intrinsics.fx == pytest.approx(LENS.fx, rel=0.004)
        np.testing.assert_allclose(view.projector.position, true.projector.position, atol=3e-3)


def test_a_run_that_is_opened_again_applies_what_it_stored(mistaken, monkeypatch):
    monkeypatch.setattr(fitting, "run_preflight", None)
    folder = RunFolder(mistaken.folder)
    corrections = fitting.load_run(folder, CPU).corrections
    assert [finding.check for finding in corrections.findings] == [
        "poses",
        "intrinsics",
        "masks",
        "projector",
    ]
    calibration = json.loads(folder.calibration.read_bytes())

    assert evaluate_run(folder.path, {}, {}, None, None, CPU)["views"] == mistaken.metrics["views"]
    folder.mesh.unlink()
    resumed = train_run(train_config([*RUN, f"data.path={folder.path / '.capture'}", f"out={folder.path}"]))
    assert resumed["views"] == mistaken.metrics["views"]
    assert json.loads(folder.calibration.read_bytes()) == calibration


def swap_pair(view):
    on, off = view / "img_ir_on.png", view / "img_ir_off.png"
    lit, unlit = on.read_bytes(), off.read_bytes()
    on.write_bytes(unlit)
    off.write_bytes(lit)


@pytest.mark.parametrize(("swapped", "status"), [(0, 0), (1, 0), (3, 1)])
def test_check_and_train_say_the_same(swapped, status, tmp_path, capfd):
    ball, said = write_ball(tmp_path / "ball"), []
    for view in range(swapped):
        swap_pair(ball / "train" / str(view))
    for command in (["check", "data.downscale=1"], ["train", *RUN]):
        assert main([*command, f"data.path={ball}", f"out={tmp_path / command[0]}"]) == status
        said.append([line for line in capfd.readouterr().err.splitlines() if "[swapped]" in line])
    assert said[0] == said[1] and bool(said[0]) == bool(swapped)


def test_check_refuses_black_images_as_train_does(tmp_path, capfd):
    ball = write_ball(tmp_path / "ball")
    for path in ball.glob("*/*/img_ir_off.png"):
        iio.imwrite(path, 0 * iio.imread(path))
    for command in (["check", "data.downscale=1"], ["train", *RUN]):
        assert (
            main([*command, "experiment=passive", f"data.path={ball}", f"out={tmp_path / command[0]}"]) == 1
        )
        assert "the images are black" in capfd.readouterr().err


def test_a_run_keeps_its_dropped_view_though_the_checks_change(tmp_path, monkeypatch):
    ball = write_ball(tmp_path / "ball")
    swap_pair(ball / "train/2")
    first = reconstruct(ball, tmp_path / "run", *RUN)
    monkeypatch.setattr("anerf.preflight.checks.check_pairs", lambda views: [])
    (first.folder / "mesh.ply").unlink()
    again = reconstruct(ball, tmp_path / "run", *RUN).metrics
    assert (
        again["train_views"] == ["0", "1", "3", "4", "5"] and again["findings"] == first.metrics["findings"]
    )
    assert "2" in reconstruct(ball, tmp_path / "new", *RUN).metrics["train_views"]


@pytest.mark.parametrize(("experiment", "is_same"), [("passive", True), ("null", False)])
def test_a_passive_mesh_is_the_same_whatever_the_on_images_hold(experiment, is_same, tmp_path):
    meshes = []
    for name in ("dots", "noise"):
        ball = write_ball(tmp_path / name / "ball")
        for path in ball.glob("*/*/img_ir_on.png") if name == "noise" else ():
            iio.imwrite(
                path, iio.imread(path) | np.random.default_rng(0).integers(64, size=(40, 50), dtype=np.uint8)
            )
        run = reconstruct(ball, tmp_path / name / "run", *RUN, f"experiment={experiment}", "data.masks=false")
        meshes.append((run.folder / "mesh.ply").read_bytes())
        assert not is_same or "dots" not in str(run.metrics["findings"])
    assert (meshes[0] == meshes[1]) == is_same


@pytest.mark.parametrize("gain", [1, 8])
def test_check_and_train_name_a_saturated_object(gain, tmp_path, capfd):
    ball = write_ball(tmp_path / "ball")
    for path in ball.glob("*/*/img_ir_o*.png"):
        iio.imwrite(path, (gain * iio.imread(path).astype(int)).clip(max=255).astype(np.uint8))
    for command in (["check", "data.downscale=1"], ["train", *RUN]):
        main([*command, f"data.path={ball}", f"out={tmp_path / command[0]}", "data.ignore_checks=[pattern]"])
        assert ("of the object is saturated" in capfd.readouterr().err) == (gain > 1)
