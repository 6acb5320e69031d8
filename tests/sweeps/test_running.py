"""Whole sweeps of tiny runs, through each launcher."""

import csv
import io
import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import Mock, patch

import numpy as np
import pytest
import trimesh
import yaml
from hydra.core.global_hydra import GlobalHydra

from anerf.capture.reading import find_capture
from anerf.capture.refined import read_calibration
from anerf.cli.main import main
from anerf.sweeps.plan import Plan, Row, SweepFolder
from anerf.sweeps.progress import watching
from tests.tiny import RUN, write_ball

SCENE = [
    "rig.width=96",
    "rig.height=96",
    "rig.fx=130",
    "views.train=6",
    "views.test=0",
    "views.val=0",
    "shape.cells=24",
    "tracing.samples=1",
    "tracing.bounces=0",
    "variant=scalar",
]
MINNAERT = f"plugin={Path(__file__).parents[2] / 'examples' / 'minnaert.py'}"


@pytest.fixture
def in_process(monkeypatch):
    """Jobs call their commands here, which saves each the seconds of Python's start."""

    def call(arguments, log, _slot):
        GlobalHydra.instance().clear()
        with (
            log.open("a") as messages,
            redirect_stderr(messages),
            redirect_stdout(io.StringIO()) as output,
            patch.object(logging.getLogger("anerf"), "handlers", []),
        ):
            assert main(arguments) == 0
        return output.getvalue()

    monkeypatch.setattr("anerf.sweeps.jobs._anerf", call)


def table(study):
    with (study / "results.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def written(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("runs/*/checkpoint.pt")}


def test_joblib_sweeps_a_folder_and_survives_a_bad_capture(anerf, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    good, bad, out = tmp_path / "suite" / "=good <b>", tmp_path / "suite" / "bad", tmp_path / "my sweep, 1"
    next(shutil.copytree(write_ball(good), bad).rglob("img_ir_off.png")).write_bytes(b"not an image")
    launcher = "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"
    command = "sweep", "study=robustness", "quick=true", f"captures={good.parent}", f"out={out}", *RUN
    command += MINNAERT, "models=[minnaert]"

    status, output, messages = anerf(*command, *launcher, "logger=wandb", "logger.mode=offline")
    assert status == 1 and "failed" in output and "[2/2]" in messages
    finished, failed = table(out / "robustness")
    assert (finished["scene"], finished["status"], failed["status"]) == ("'=good <b>", "finished", "failed")
    assert "ir_off.png" in failed["error"] and not failed["surface_mm"]
    run = out / "runs" / finished["run"]
    stored = json.loads((run / "metrics.json").read_text())["surface_mm"]
    assert abs(float(finished["surface_mm"]) / stored - 1) < 1e-4
    config = yaml.safe_load((run / "config.yaml").read_text())
    assert (config["logger"]["group"], config["model"]["name"]) == ("my sweep, 1-robustness", "minnaert")
    noisy = read_calibration(run / "given_calibration.json").poses
    moves = [noisy[view.name][:3, 3] - view.camera.position for view in find_capture(good).splits["train"]]
    assert 0.5 < np.sqrt(np.square(moves).sum(1).mean()) / (0.3 * np.radians(0.1)) < 2

    # The report needs only the folder, wherever that is now.
    before = (out / "robustness" / "results.md").read_bytes()
    moved = out.rename(tmp_path / "moved")
    for result in moved.glob("robustness/[!p.]*"):
        result.unlink()
    assert anerf("sweep", "study=robustness", "only=report", f"out={moved}")[0] == 1
    assert (moved / "robustness" / "results.md").read_bytes() == before
    page = (moved / "robustness" / "report.html").read_text()
    assert "&lt;b&gt;" in page and "<b>" not in page and "data:image/png" in page
    assert (moved / "robustness" / "meshes-_good__b_.pdf").exists()


def test_submitit_jobs_share_a_scene_and_trace_only_the_projector_again(anerf, tmp_path, cache):
    values = "study.axes.0.quick_values=[0,0.5]"
    scene = [f"synth.{setting}" for setting in SCENE]
    launcher = "hydra/launcher=submitit_local", "threads=1", "score.truth=false"
    status, _, messages = anerf(
        "sweep",
        "study=baseline",
        "quick=true",
        MINNAERT,
        "models=[minnaert]",
        values,
        *scene,
        *RUN,
        *launcher,
    )
    assert status == 0, messages
    assert [row["baseline_m"] for row in table(tmp_path / "runs/sweep-quick/baseline")] == ["0", "0.5"]
    lights = sorted(path.name.split("-")[0] for path in (cache / "light").iterdir())
    assert lights == ["ambient", "projector", "projector"]


def test_multirun_resumes_broken_runs_scores_unscored_ones_and_skips_the_rest(anerf, tmp_path, in_process):
    write_ball(tmp_path / "scene")
    command = "train", "-m", "data.path=scene", "seed=0,1", MINNAERT, "model=minnaert", *RUN
    out = tmp_path / "runs" / "multirun"
    status, output, _ = anerf(*command, "score.truth=false")
    assert status == 0 and "±" in output and "surface_mm" not in output
    first, before = table(out / "multirun"), written(out)
    broken, whole = (out / "runs" / row["run"] for row in first)
    (broken / "metrics.json").unlink()

    assert anerf(*command)[0] == 0
    assert "resuming from step 4" in (out / "logs" / f"{broken.name}.log").read_text()
    assert written(out)[whole / "checkpoint.pt"] == before[whole / "checkpoint.pt"]
    second, logs = table(out / "multirun"), [path.read_bytes() for path in sorted(out.glob("logs/*.log"))]
    assert all(row["surface_mm"] for row in second)
    again, once = ([float(row["train_psnr_on"]) for row in rows] for rows in (second, first))
    assert again == pytest.approx(once, abs=0.0015)  # The table's last digit.
    assert anerf(*command)[0] == 0
    assert [path.read_bytes() for path in sorted(out.glob("logs/*.log"))] == logs

    # Seeds that other code trained are kept out of the mean.
    metrics = json.loads((whole / "metrics.json").read_text())
    for other in ({"anerf": ["0.0.1+elder"]}, {"source": "elder"}):
        (whole / "metrics.json").write_text(json.dumps(metrics | {"origin": metrics["origin"] | other}))
        output = anerf("sweep", "study.name=multirun", "only=report", f"out={out}")[1]
        assert "different code" in output and "elder" in output and "±" not in output.split("\n\n")[0]


def test_multirun_does_not_take_over_the_settings_of_a_run_in_its_folder(anerf, tmp_path, in_process):
    write_ball(tmp_path / "scene")
    assert anerf("train", "data.path=scene", *RUN, "experiment=no_brdf", "out=seed-0")[0] == 0
    anerf("train", "-m", "data.path=scene", *RUN, "seed=0", "out=seed-${seed}")
    [row] = table(tmp_path / "runs/multirun/multirun")
    assert "model.brdf was False, not True" in row["error"]


def test_stereo_gets_a_right_imager_and_the_left_is_not_traced_again(anerf, tmp_path, cache, in_process):
    command = "sweep", "quick=true", "scenes=[gourd]", "~study.variants.passive", *RUN
    command += *(f"synth.{setting}" for setting in SCENE), "synth.pattern.pitch=5", "extract.fusion.voxels=48"
    out = tmp_path / "runs/sweep-quick"
    assert anerf(*command, "models=[surface]")[0] == 0
    left, runs = {path: path.stat().st_mtime_ns for path in cache.glob("light/*/*.npz")}, written(out)
    status, output, messages = anerf(*command, "models=[surface,stereo]", "model.resolution=24")
    assert status == 0, messages
    assert len(list(cache.glob("light/*/*.npz"))) == 2 * len(left) == 24
    assert all(path.stat().st_mtime_ns == time for path, time in (left | runs).items())
    assert "| surface | one camera |" in output and "| stereo | two cameras |" in output
    assert float(table(out / "methods")[1]["surface_mm"]) < 60  # Two pixels.


def test_a_runs_mesh_scores_the_same_as_another_methods(anerf, tmp_path, in_process):
    write_ball(tmp_path / "suite" / "ball")
    command = "sweep", "captures=suite", "models=[surface]", "~study.variants.passive", *RUN
    study, meshes = tmp_path / "runs/sweep/methods", tmp_path / "their meshes"
    assert anerf(*command)[0] == 0
    for method in ("copy", "cut"):
        (meshes / method).mkdir(parents=True)
        shutil.copy(study.parent / "runs" / table(study)[0]["run"] / "mesh.ply", meshes / method / "ball.ply")
    os.truncate(meshes / "cut/ball.ply", 2000)

    status, output, _ = anerf(*command, f"meshes={meshes}")
    own, copy, cut = table(study)
    assert status == 1 and "Given as meshes: copy, cut" in output and "cut/ball.ply" in cut["error"]
    for figure in ("surface_mm", "accuracy_mm", "recall_2mm"):
        assert float(copy[figure]) == pytest.approx(float(own[figure]), rel=1e-3)

    # A changed file is scored anew, and the tables then need none of the files.
    ball = trimesh.load(tmp_path / "suite/ball/truth.ply")
    (ball + ball.copy().apply_scale(0.4)).export(meshes / "cut/ball.ply")
    assert anerf(*command, f"meshes={meshes}")[0] == 0
    shutil.rmtree(meshes)
    assert anerf("sweep", "only=report")[0] == 0
    truth = table(study)[2]
    assert float(truth["surface_mm"]) < 1e-3
    assert float(truth["p_10mm"]) == 100, "what no camera sees of a mesh is no error"


def test_a_plan_without_todays_keys_opens(tmp_path):
    row = {"labels": {"scene": "a"}, "seed": 0, "steps": 4, "is_scored": True, "name": "one", "out": None}
    plan = {"format_version": 1, "study": "s", "question": "", "axes": [], "rows": [row], "is_quick": False}
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    assert Plan.load(tmp_path / "plan.json").rows == [Row({"scene": "a"}, 0, 4, True, "one")]


def test_progress_shows_what_a_running_job_last_said(tmp_path, capfd):
    sweep, row, said = SweepFolder(tmp_path), Row({"scene": "plant"}, 0, 4, False, "one"), ""
    sweep.begin(Plan("study", "", [], [row]), records=False)
    for total in (3, None):  # Training, and only rendering.
        with watching(sweep, [row], total), sweep.note(row, "log").open("a", encoding="utf-8") as log:
            log.write("rendering\n\rambient light: 10%|█ | 1/10\rambient light: 20%|██| 2/10")
        said += capfd.readouterr().err
    assert "2/3 runs" in said and said.count("plant: ambient light: 20% 2/10") >= 2


def test_progress_reaches_a_pipe_in_whole_lines(tmp_path, capfd, monkeypatch):
    six_seconds = Mock(**{"wait.side_effect": [False] * 6 + [True]})
    monkeypatch.setattr("anerf.sweeps.progress.Event", lambda: six_seconds)
    with watching(SweepFolder(tmp_path), [Row({"scene": "plant"}, 0, 4, False, "one")], 1):
        pass
    assert capfd.readouterr().err.count("\n") == 1


def test_ctrl_c_stops_the_sweep_and_fails_no_run(tmp_path):
    write_ball(tmp_path / "scene")
    command = sys.executable, "-m", "anerf", "train", "-m", "data.path=scene", "seed=0,1", *RUN
    command += "train.steps=99999", "score.truth=false"
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background shell ignores it.
    ) as sweep:
        while sweep.poll() is None and not written(tmp_path / "runs" / "multirun"):
            time.sleep(0.2)
        os.killpg(sweep.pid, signal.SIGINT)
        messages = sweep.communicate()[1]
    assert sweep.returncode == 130 and "Traceback" not in messages
    assert len(list(tmp_path.rglob("*.log"))) == 1 and not list(tmp_path.rglob("*.failed"))
