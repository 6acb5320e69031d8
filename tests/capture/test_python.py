"""Captures from arrays, and runs that open their capture again."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import anerf as package
from anerf import AnerfError, Capture
from anerf.capture.refined import write_calibration
from tests.capture.scenes import (
    CENTRE,
    FLIP,
    LENS,
    PROJECTOR,
    RADIUS,
    assert_views_are,
    changed,
    load,
    scaled,
    write_realsense,
)

QUICK = (
    *("train.steps=2", "model.rays=128", "model.size.resolution=24", "model.size.feature_resolution=8"),
    *("extract.subdivisions=0", "extract.points=500", "score.train_views=1", "device=cpu", "threads=1"),
)


@pytest.fixture
def capture(shots):
    on, off, poses, masks = ([getattr(shot, key) for shot in shots] for key in ("on", "off", "pose", "mask"))
    return Capture(
        on=on, off=off, poses=poses, intrinsics=LENS.matrix, projector_position=PROJECTOR, masks=masks
    )


def test_importing_the_package_loads_nothing():
    script = (
        "import sys, anerf; assert 'numpy' not in sys.modules; anerf.Capture; print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        lambda images: np.array(images) / 255,
        lambda images: np.array(images) * np.uint16(257),
        lambda images: np.stack([images] * 3, -1) * np.uint16(257),
        lambda images: np.stack([images] * 4, -1),
    ],
)
def test_arrays_are_saved_without_loss(capture, shots, folder, convert):
    masks = [None, *capture.masks[1:]]
    replace(capture, on=convert(capture.on), off=convert(capture.off), masks=masks).save(folder)
    expected = [replace(shot, name=str(i), mask=masks[i]) for i, shot in enumerate(shots)]
    assert_views_are(load(folder), expected, tolerance=1e-7)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"poses": [np.eye(4)]}, "6 on images but 1 poses"),
        ({"poses": [2 * np.eye(4)] * 6}, r"Capture.poses\[0\] is not a rigid pose"),
        ({"on": np.zeros((6, 3, 73, 97), np.uint8)}, r"Capture.on\[0\] has shape"),
        ({"on": np.zeros((6, 73, 97), int)}, r"Capture.on\[0\] holds int64"),
        ({"intrinsics": LENS.matrix.T}, "Capture.intrinsics is not a pinhole matrix"),
    ],
)
def test_bad_arrays_are_named(capture, folder, fields, message):
    with pytest.raises(AnerfError, match=message):
        replace(capture, **fields).save(folder)


def test_the_example_in_the_docs_leaves_a_run_like_any_other(anerf, capture, monkeypatch, tmp_path):
    page = Path(__file__).parents[2] / "docs/captures.md"
    [example] = re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    assert len(example.splitlines()) <= 10
    np.savez(
        "shots.npz", on=capture.on, off=capture.off, poses=capture.poses, K=LENS.matrix, masks=capture.masks
    )
    reconstruct = package.reconstruct
    monkeypatch.setattr(package, "reconstruct", lambda *given: reconstruct(*given, *QUICK), raising=False)
    names = {}
    exec(example, names)
    result = names["result"]
    assert np.median(np.linalg.norm(result.mesh.points - CENTRE, axis=1)) == pytest.approx(RADIUS, abs=0.01)

    moved = result.folder.rename(tmp_path / "moved")
    assert "verdict: " in anerf("eval", "run=moved", "threads=1")
    anerf("render", "run=moved", "threads=1", "data.downscale=4")
    assert np.load(moved / "renders/train/5/depth.npy")[9, 12] == pytest.approx(0.4 - RADIUS, abs=0.02)
    resumed = reconstruct(names["capture"], moved, "seed=1", *QUICK)
    np.testing.assert_array_equal(resumed.mesh.points, result.mesh.points)
    with pytest.raises(AnerfError, match="other arrays"):
        reconstruct(replace(names["capture"], on=capture.on[::-1]), moved, "seed=1", *QUICK)


def test_training_stops_at_a_fault_and_runs_remember_the_cure(anerf, scene, shots, tmp_path):
    views = load(scene)[:1]
    write_calibration(tmp_path / "a, b.json", ["1"], [views[0].camera], [views[0].camera])  # Zero baseline.
    write_realsense(scene, changed(shots, lambda shot: {"pose": scaled(shot.pose, 0.001) @ FLIP}))
    train = ("train", f"data.path={scene}", "data.poses.units=m", *QUICK)
    assert "data.poses.axes=opengl" in anerf(*train, "out=even", fails=True)
    assert not (tmp_path / "even").exists()

    train += ("data.poses.axes=opengl", "data.calibration=a, b.json")
    assert "the baseline is zero" in anerf(*train, "out=even", "data.views=[0,2,4]")
    (scene / "train/2/img_ir_on.png").unlink()
    assert "[pattern]" not in anerf(*train, "out=odd", "data.views=[1,3,5]", "experiment=passive")
    (tmp_path / "a, b.json").unlink()
    scene.rename(scene.with_name("moved"))
    anerf("render", "run=odd", "data.path=rig/moved", "threads=1", "data.downscale=8")
    few = ("protocol.min_samples=2000", "protocol.max_samples=2000", "data.path=rig/moved")
    anerf("eval", "run=even", "against=odd", "out=scores", *few)
    assert json.loads(Path("scores/metrics.json").read_bytes())["agreement_median_mm"] < 10
    declared = ("data.poses.units=m", "data.poses.axes=opengl")
    anerf("eval", "pred=odd/mesh.ply", "truth=odd/mesh.ply", "out=scores", *few, *declared)
    assert json.loads(Path("scores/metrics.json").read_bytes())["surface_mm"] < 1e-3
