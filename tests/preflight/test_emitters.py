"""A projector of two emitters is found, rendered, learned and handed on."""

import json

import cv2
import numpy as np
import pytest

from anerf import Capture, reconstruct
from anerf.capture.projector import projector_position
from anerf.capture.reading import find_capture
from anerf.configs import load_config
from anerf.preflight.rig.emitters import emitter_gap
from anerf.synthesis.cache import rendered_capture
from anerf.synthesis.recipe import Recipe
from tests.capture.scenes import data_config
from tests.preflight.balls import DOTS, LENS, ball_views, seen
from tests.tiny import RUN

FIRST, SECOND = [0.03, 0, 0], [-0.05, 0, 0]


@pytest.mark.parametrize("gap", [0, 0.007, 0.012])
def test_the_gap_is_found(gap):
    random = np.random.default_rng(0)
    tangents = random.uniform([-0.2, -0.04], [0.2, 0.04], (120_000, 2))
    points = np.c_[tangents, np.ones(len(tangents))] / random.uniform(1.5, 3.5, (len(tangents), 1))
    light = 0
    for x, pattern in ((-gap / 2, DOTS), (gap / 2, DOTS.T)):
        texels = (450 * (points[:, :2] - [x, 0]) / points[:, 2:] + 150).astype(np.float32)
        light = light + cv2.remap(pattern, texels.reshape(400, -1, 2), None, cv2.INTER_LINEAR).ravel()
    found = emitter_gap(points, (light - light.mean()) / light.std(), random.random(len(light)) < 0.25, 450)
    assert found == pytest.approx(gap, abs=0.0012)


def emitters_of(view):
    return np.array([projector_position(view.camera, emitter) for emitter in view.projector.emitters])


@pytest.fixture(scope="module")
def arrays():
    views, on = ball_views(), []
    for view in views:
        shift = np.eye(4)
        shift[:3, 3] = view.camera.rotation @ np.subtract(SECOND, FIRST)
        other = seen(view.name, view.camera, view.projector.moved(shift), DOTS.T)
        on.append((view.on + other.on - other.off).clip(0, 2) / 2)
    return {
        "on": on,
        "off": [view.off / 2 for view in views],
        "masks": [view.mask for view in views],
        "poses": [view.camera.world_from_camera for view in views],
        "intrinsics": LENS.matrix,
        "projector_position": FIRST,
    }


@pytest.mark.parametrize(
    "keys",
    [
        [key for key in RUN if "backend" not in key]
        + ["train.steps=120", "model.rays=4096", "model.size.resolution=48"],
        ["model=activenerf", "train.steps=250", "data.downscale=1", "device=cpu", "score.train_views=1"],
    ],
    ids=["surface", "activenerf"],
)
def test_two_emitters_explain_what_one_cannot(arrays, keys, tmp_path, monkeypatch):
    monkeypatch.setattr("anerf.pipeline.unless_failed", lambda metrics: metrics)
    monkeypatch.setattr("anerf.api.unless_failed", lambda metrics: metrics)
    one = reconstruct(Capture(**arrays), tmp_path / "one", *keys)
    two = reconstruct(Capture(**arrays, further_emitters=[SECOND]), tmp_path / "two", *keys)
    assert two.metrics["train_psnr_on"] > one.metrics["train_psnr_on"] + 1
    assert [(run.folder / "pattern_2.png").exists() for run in (one, two)] == [False, True]

    handed_on = data_config(f"data.calibration={two.folder / 'calibration.json'}")
    view = find_capture(one.folder / ".capture", handed_on).views[0]
    np.testing.assert_allclose(emitters_of(view), [FIRST, SECOND], atol=0.01)
    assert len(json.loads((two.folder / "calibration.json").read_bytes())["further_emitters"]) == 1


@pytest.mark.parametrize("rig", ["d415", "nerf"])
def test_synth_adds_each_emitters_light_and_says_where_it_is(rig, tmp_path, monkeypatch):
    monkeypatch.setenv("ANERF_CACHE", str(tmp_path))
    keys = (
        f"rig={rig} rig.width=64 rig.height=64 rig.fx=90 rig.fy=90 rig.cx=null rig.cy=null rig.baseline=0.03 "
    )
    keys += "shape=sphere shape.cells=16 views.train=2 views.val=0 views.test=0 tracing.samples=4 threads=1"
    one, two = (
        find_capture(rendered_capture(load_config(Recipe, "synth", [*keys.split(), *more]))).views[0]
        for more in ([], ["rig.further_baselines=[-0.05]"])
    )
    np.testing.assert_allclose(emitters_of(two), [FIRST, SECOND], atol=1e-6)
    shares = [cv2.imread(str(view.on)).sum() / cv2.imread(str(view.off)).sum() - 1 for view in (one, two)]
    assert shares[1] == pytest.approx(2 * shares[0], rel=0.25) and len(emitters_of(one)) == 1
