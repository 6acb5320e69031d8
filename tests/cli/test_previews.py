"""What training shows of itself on the way, and the orbit's video."""

import csv
from pathlib import Path

import cv2
import imageio.v3 as iio
import numpy as np
import pytest
import trimesh

from anerf.capture.projector import projector_position
from anerf.runs.folder import RunFolder
from anerf.stages.fitting import load_run
from anerf.stages.hardware import Hardware
from anerf.stages.orbit import orbit_rigs
from tests.spheres import RADIUS
from tests.tiny import RUN


def previews(run):
    with Path(run, "curves.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row.get("psnr_on")]
    return {int(row["step"]): (float(row["psnr_on"]), float(row["accuracy_mm"])) for row in rows}


def test_previews_follow_the_scores_survive_a_break_and_change_nothing(anerf, ball, monkeypatch):
    def interrupt(_, row):
        if row["step"] == 6:
            raise KeyboardInterrupt

    train = "train", f"data.path={ball}", *RUN, "train.steps=8", "train.checkpoints=2"
    anerf(*train, "out=plain", "score.previews=0")
    assert not previews("plain") and not Path("plain/preview.png").exists()
    with monkeypatch.context() as patch:
        patch.setattr("anerf.runs.tracking.Tracker.log", interrupt)
        anerf(*train, "out=run", fails=130)
    anerf(*train, "out=run")
    assert Path("run/mesh.ply").read_bytes() == Path("plain/mesh.ply").read_bytes()
    assert list(previews("run")) == [2, 4, 6, 8]
    psnr, accuracy = previews("run")[8]
    metrics = RunFolder(Path("run")).stored_metrics()
    assert psnr == pytest.approx(metrics["psnr_on"], abs=0.01)
    assert accuracy == pytest.approx(metrics["accuracy_mm"], rel=0.4)
    captured, rendered, _ = np.split(iio.imread("run/preview.png")[..., 0].astype(float), 3, axis=1)
    assert np.corrcoef(captured.ravel(), rendered.ravel())[0, 1] > 0.7

    trimesh.creation.icosphere(2, RADIUS + 0.01).export(ball / "truth.ply")
    anerf(*train, "out=larger", "score.previews=1")
    assert previews("larger") == {8: (psnr, pytest.approx(10, abs=2 * accuracy))}


def test_an_orbit_is_a_video_of_four_framed_panels_and_needs_no_capture(anerf, ball):
    anerf("train", f"data.path={ball}", *RUN, "out=run", "score.truth=false")
    ball.rename("gone")
    render = "render", "run=run", "path=orbit", "orbit.frames=3", "orbit.size=64", "backend=torch"
    assert ".mp4 or" in anerf(*render, "out=folder", fails=True)
    for file, keys in (("run/renders/orbit.mp4", []), ("a b/é.webm", ["out=a b/é.webm"])):
        anerf(*render, *keys)
        video = cv2.VideoCapture(file)
        frames = np.array([video.read()[1] for _ in range(3)]).astype(int)
        assert frames.shape == (3, 128, 128, 3) and not video.read()[0]
        normals = frames[:, 64:, 64:]
        assert 0.45 < (normals.max(-1) > 60).mean() < 0.8  # A disc that nearly fills its panel.
        assert np.abs(normals[0, 32, 32] - normals[1, 32, 32]).max() > 80
        assert np.ptp(frames[:, :64], axis=-1).mean() < 5 < np.ptp(frames[:, 64:, :64], axis=-1).mean()

    model = load_run(RunFolder(Path("run")), Hardware(device="cpu", backend="torch", threads=None)).model
    for rig in orbit_rigs(model, 5):
        assert np.linalg.norm(projector_position(*rig)) == pytest.approx(0.06, abs=0.002)
