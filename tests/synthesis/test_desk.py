"""The right imager, markers, speckle, and the files that a hand-held capture lacks."""

import json

import cv2
import imageio.v3 as iio
import numpy as np
import pytest
from scipy.ndimage import binary_erosion

from anerf.geometry.camera import Camera, Intrinsics
from anerf.synthesis.cache import rendered_capture
from anerf.synthesis.recipe import Sensor
from anerf.synthesis.sensor import speckled


def camera_of(view, offset=(0, 0, 0)):
    pose = np.load(view / "trans.npy")
    pose[:3, 3] = (pose[:3, 3] + pose[:3, :3] @ offset) / 1000
    return Camera(Intrinsics.from_matrix(np.load(view.parents[2] / "cam_intr.npy"), 320, 240), pose)


@pytest.mark.parametrize("imager", ["", "right_"])
def test_each_imager_shows_the_markers_where_the_truth_has_them(desk, imager):
    truth = np.array(json.loads((desk / "truth_markers.json").read_text())["corners"])
    assert np.linalg.norm(truth - np.roll(truth, 1, 1), axis=-1) == pytest.approx(0.06)
    offset = np.load(desk.parent / "right_point.npy") if imager else (0, 0, 0)
    detector = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50))
    errors = []
    for view in desk.glob("train/*"):
        corners, ids, _ = detector.detectMarkers(iio.imread(view / f"img_ir_{imager}off.png"))
        errors += [*(np.concatenate(corners) - camera_of(view, offset).project(truth[ids.ravel()])[0])]
    assert len(errors) >= 20  # Two a view.
    assert np.median(np.linalg.norm(errors, axis=-1)) < 1
    assert np.abs(np.mean(errors, (0, 1))).max() < 0.2


def test_both_imagers_see_the_same_dots_on_the_table_each_with_its_gain(desk):
    view = desk / "train/9"
    left, right = camera_of(view), camera_of(view, np.load(desk.parent / "right_point.npy"))
    height = json.loads((desk / "truth_markers.json").read_text())["corners"][0][0][2]
    rays = left.intrinsics.unproject(left.intrinsics.pixel_grid()[200:, 80:]) @ left.rotation.T
    table = left.position + rays * (height - left.position[2]) / rays[..., 2:]

    def dots(imager, camera):
        on, off = (iio.imread(view / f"img_ir_{imager}{state}.png") for state in ("on", "off"))
        pixels = camera.project(table)[0].astype(np.float32)
        return cv2.remap(on.astype(np.float32) - off, pixels, None, cv2.INTER_CUBIC).ravel()

    assert np.corrcoef(dots("", left), dots("right_", right))[0, 1] > 0.95
    assert np.corrcoef(dots("", left), dots("right_", left))[0, 1] < 0.6
    assert dots("right_", right).mean() / dots("", left).mean() == pytest.approx(0.9, abs=0.02)


def test_a_hand_held_capture_has_the_same_on_images_and_nothing_else(desk, desk_with):
    view = desk_with("files.off_images=false", "files.poses=false", "files.masks=false") / "train/0"
    assert sorted(path.name for path in view.iterdir()) == ["img_ir_on.png", "img_ir_right_on.png"]
    assert all(path.read_bytes() == (desk / "train/0" / path.name).read_bytes() for path in view.iterdir())


def test_speckle_has_its_stated_size_and_no_bias():
    sensor = Sensor(blur=0, shot_noise=0, read_noise=0, exposure=1, speckle=0.3, right_gain=1)
    image = speckled(np.full((400, 400), 0.5), sensor, np.random.default_rng(0))
    assert (image.mean(), image.std()) == pytest.approx((0.5, 0.15), rel=0.02)


def test_the_demos_ambient_light_is_the_same_with_half_the_paths_and_less_noise(tiny):
    def off(*overrides):
        clean = [
            "sensor.blur=0",
            "sensor.shot_noise=0",
            "sensor.read_noise=0",
            "views.train=1",
            "views.val=0",
        ]
        view = rendered_capture(tiny(*clean, "tracing.samples=8", *overrides)) / "train/0"
        inside = binary_erosion(iio.imread(view / "sam.png"))
        return iio.imread(view / "img_ir_off.png")[inside].astype(float)

    converged = off("tracing.ambient_samples=256")
    plain, demo = off() / converged, off("preset=demo") / converged
    assert demo.mean() == pytest.approx(1, abs=0.01)
    assert demo.std() < plain.std()
