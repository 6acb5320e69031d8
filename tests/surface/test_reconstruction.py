"""Real training on small scenes. A pixel covers 1.7 mm of them."""

import json
import shutil

import cv2
import imageio.v3 as iio
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from anerf.capture.reading import find_capture
from anerf.evaluation import ScoringProtocol, score
from anerf.formats.reading import read_surface
from anerf.runs.checkpoint import load_checkpoint


def copy_of(scene, tmp_path):
    return shutil.copytree(scene.parent, tmp_path / "copy") / scene.name


def test_the_pattern_beats_passive_by_a_clear_margin(active, train):
    _, passive = train("experiment=passive")
    metrics = active[1]
    assert metrics["surface_mm"] < 0.4
    assert passive["surface_mm"] > 3 * metrics["surface_mm"]
    assert metrics["pattern_correlation"] > 0.85 and metrics["psnr_on"] > 25 and metrics["psnr_off"] > 25
    assert "psnr_on" not in passive


def test_a_sphere_far_from_the_origin_comes_back(render, train):
    centre = np.array([300.0, -200.0, 100.0])
    scene = render("shape=sphere", f"shape.centre={centre.tolist()}", "views.train=8")
    out, _ = train(f"data.path={scene}", "train.steps=200")
    for name in ("mesh.ply", "points.ply"):
        surface = read_surface(out / name)
        offsets = surface.points - centre
        fit = np.linalg.lstsq(np.c_[2 * offsets, np.ones(len(offsets))], (offsets**2).sum(1))[0]
        assert np.linalg.norm(fit[:3]) < 5e-4
        assert np.sqrt(fit[3] + fit[:3] @ fit[:3]) == pytest.approx(0.08, abs=5e-4)
        assert np.median((surface.normals * offsets).sum(1)) > 0.079
        assert np.percentile(abs(np.linalg.norm(offsets, axis=1) - 0.08), 95) < 1.5e-3
        assert np.linalg.norm(offsets - [0, 0, -0.08], axis=1).min() > 0.005, "no camera saw the very bottom"


def test_without_masks_in_a_room(render, train):
    scene = render("room=true", "views.train=16", "views.val=0")
    _, metrics = train(f"data.path={scene}", "data.masks=false")
    assert metrics["surface_mm"] < 1.0


def test_masks_that_are_too_wide_do_not_fatten_the_surface(active, dented, train, tmp_path):
    scene = copy_of(dented, tmp_path)
    for mask in scene.glob("train/*/sam.png"):
        iio.imwrite(mask, cv2.dilate(iio.imread(mask), np.ones((3, 3), np.uint8)))
    # Following these masks would cost 1.7 mm and more.
    assert train(f"data.path={scene}")[1]["surface_mm"] < active[1]["surface_mm"] + 0.3


def test_gamma_black_level_saturation_and_exposure_do_not_bend_the_surface(dented, train, tmp_path):
    scene, generator = copy_of(dented, tmp_path), np.random.default_rng(0)
    for view in sorted(scene.glob("train/*")):
        gain = 2.2 * generator.uniform(0.8, 1.2) / 255
        for path in view.glob("img_ir_*.png"):
            coded = 16 + 239 * (gain * iio.imread(path)).clip(0, 1) ** (1 / 2.2)
            iio.imwrite(path, coded.round().astype(np.uint8))
    assert (iio.imread(view / "img_ir_on.png") == 255).sum() > 100
    # The default length: in the other tests' 300 steps, the rig has not yet settled.
    spoiled, clean = (train(f"data.path={path}", "train.steps=800")[1] for path in (scene, dented))
    assert spoiled["surface_mm"] < clean["surface_mm"] + 0.15


def test_rough_poses_and_projector_are_refined_and_read_back(dented, train, tmp_path):
    scene, generator = copy_of(dented, tmp_path), np.random.default_rng(0)
    for file in sorted(scene.glob("train/*/trans.npy")):
        error = np.eye(4)
        error[:3, :3] = Rotation.from_rotvec(generator.normal(0, 0.2, 3), degrees=True).as_matrix()
        error[:3, 3] = generator.normal(0, 1, 3)
        np.save(file, np.load(file) @ error)
    rough = f"data.path={scene}", "data.projector.position=[0.052,0.003,0]"
    out, _ = train(*rough, "train.steps=500")
    calibration = json.loads((out / "calibration.json").read_text())
    assert calibration["projector_position"] == pytest.approx([0.05, 0, 0], abs=1.2e-3)

    cameras = [view.camera for view in find_capture(dented).splits["train"]]
    protocol = ScoringProtocol(align="icp", min_samples=20_000, max_samples=20_000)

    def aligned_error(run):
        surfaces = read_surface(run / "mesh.ply"), read_surface(dented / "truth.ply")
        return score(*surfaces, protocol, cameras=cameras).metrics["surface_mm"]

    frozen = "model.refine.poses=false", "model.refine.projector=false"
    read_back, _ = train(f"data.path={scene}", f"data.calibration={out / 'calibration.json'}", *frozen)
    assert max(aligned_error(out), aligned_error(read_back)) < 0.7 * aligned_error(train(*rough, *frozen)[0])


@pytest.mark.parametrize("source", ["run", "image"])
def test_a_given_pattern_stays_fixed_and_helps_few_views(active, dented, train, source):
    given = [f"model.pattern.path={active[0]}"]
    if source == "image":
        (fx, _, cx), (_, fy, cy), _ = json.loads((dented / "truth_pattern.json").read_text())["intrinsics"]
        height, width = iio.improps(dented / "truth_pattern.png").shape
        lens = f"data.projector.intrinsics={[fx, fy, cx, cy, width, height]}"
        given = [f"model.pattern.path={dented / 'truth_pattern.png'}", lens]
    runs = [train(*given, "model.pattern.fixed=true", "data.views=4", f"train.steps={n}") for n in (1, 150)]
    first, last = (load_checkpoint(out / "checkpoint.pt").state["model"] for out, _ in runs)
    fixed = first["pattern.is_fixed"]
    assert fixed.sum() > 5000 and torch.equal(first["pattern.texels"][fixed], last["pattern.texels"][fixed])
    assert runs[1][1]["pattern_correlation"] > 0.8
    assert (
        runs[1][1]["accuracy_median_mm"] < train("data.views=4", "train.steps=150")[1]["accuracy_median_mm"]
    )
