"""Rough captures pass. Faulty ones are caught, with the view and the cure."""

import os
import re
import subprocess
import sys
from dataclasses import replace

import cv2
import imageio.v3 as iio
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anerf.capture.conventions import PoseConvention
from anerf.capture.exposure import on_off_exposure
from anerf.capture.projector import projector_beside
from anerf.capture.types import View
from anerf.geometry.camera import Camera, look_at
from anerf.preflight.checks import diagnose, diagnose_and_outvote
from anerf.preflight.checks.pairs import check_pairs
from anerf.preflight.rig.gains import off_gains
from anerf.reports.capture import write_camera_plot, write_contact_sheet
from tests.capture.desk import LENS as DESK_LENS
from tests.capture.desk import POSES, picture, rigid, scattered
from tests.capture.scenes import (
    CENTRE,
    FLIP,
    LENS,
    PROJECTOR,
    assert_views_are,
    changed,
    load,
    scaled,
    write_realsense,
)

OURS = PoseConvention("camera_to_world", "opencv", "m")


def as_views(shots, masks=True, projector=PROJECTOR):
    views = []
    for shot in shots:
        camera = Camera(shot.lens, shot.pose)
        on, off = (np.float32(np.clip(image, 0, 255) / 255) for image in (shot.on, shot.off))
        mask = np.float32(shot.mask) if masks else None
        views.append(View(shot.name, camera, projector_beside(camera, projector), on, off, on >= 1, mask))
    return views


def findings(shots, masks=True, projector=PROJECTOR, **options):
    return diagnose({"train": as_views(shots, masks, projector)}, OURS, **options).findings


def noise(shot, seed):
    return np.random.default_rng([seed, int(shot.name)]).normal(0, 1, shot.on.shape).round()


def disturbed(shot):
    random = np.random.default_rng(int(shot.name))
    return {"pose": shot.pose @ rigid(random.normal(0, np.radians(0.2), 3), random.normal(0, 0.001, 3))}


def toned(curve):
    return lambda shot: {"on": curve(shot.on / 1, shot), "off": curve(shot.off / 1, shot)}


ROUGH = {
    "clean": lambda shot: {},
    "poses": disturbed,
    "masks": lambda shot: {"mask": np.roll(cv2.dilate(shot.mask.astype("u1"), None), int(shot.name) % 4, 1)},
    "exposure": toned(lambda image, shot: image * (0.8 + 0.2 * (int(shot.name) % 3))),
    "flicker": lambda shot: {"off": 1.1 * shot.off},
    "off gain": lambda shot: {"off": 1.5 * shot.off},
    "on gain": lambda shot: {"on": 0.6 * shot.on},
    "gamma": toned(lambda image, _: 255 * (image / 255) ** (1 / 2.2)),
    "black level": toned(lambda image, _: 30 + 0.8 * image),
    "saturation": toned(lambda image, _: 3 * image),
    "dark room": lambda shot: {"on": shot.on / 1 - shot.off + noise(shot, 0), "off": noise(shot, 1)},
    "black off": lambda shot: {"on": shot.on / 1 - shot.off, "off": 0 * shot.off},
}


@pytest.mark.parametrize("kind", ROUGH)
def test_no_false_alarms(shots, kind):
    rough = changed(shots, ROUGH[kind])
    assert [findings(rough[:count], masks) for count in (2, 3, 6) for masks in (True, False)] == [[]] * 6


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.floats(-3, 3), min_size=6, max_size=6), st.booleans(), st.integers(2, 6))
def test_the_world_may_be_anywhere(shots, numbers, masks, count):
    moved = changed(shots[:count], lambda shot: {"pose": rigid(numbers[:3], numbers[3:]) @ shot.pose})
    assert findings(moved, masks) == []


def test_parallel_cameras_pass(shots):
    slid = changed(shots, lambda shot: {"pose": rigid([0, 0, 0], [0.005 * int(shot.name), 0, -0.4])})
    assert findings(slid, masks=False) == []


@pytest.mark.parametrize(
    ("dots", "gain", "checks"), [(0, 1, ["pattern"]), (0, 0.8, ["pattern"]), (0.3, 1, [])]
)
def test_the_grain_of_a_surface_is_not_taken_for_dots(dots, gain, checks):
    pores = np.where(np.random.default_rng(0).random((360, 480)) < 0.04, 0.8, 1)
    views = []
    for index, pose in enumerate(POSES[:3]):
        on, off = (np.float32(pores * picture(pose, scattered(), dots=each) / 255) for each in (dots, 0))
        camera = Camera(DESK_LENS, pose)
        views.append(View(str(index), camera, camera, gain * on, off, on >= 1, None))
    found = check_pairs({view.name: view for view in views})
    assert [(each.check, len(each.views)) for each in found] == [(check, 3) for check in checks]


FAULTS = {
    "swapped": (lambda shot: {"on": shot.off, "off": shot.on}, "swap the two"),
    "identical": (lambda shot: {"off": shot.on}, "identical"),
    "unlit": (lambda shot: {"on": shot.off + noise(shot, 0)}, "identical, or differ only by noise"),
    "moved": (lambda shot: {"on": np.roll(shot.on, 2, 1)}, "moved between on and off"),
    "inverted": (lambda shot: {"pose": np.linalg.inv(shot.pose)}, r"inverted \(world_to_camera\):"),
    "axes": (lambda shot: {"pose": shot.pose @ FLIP}, "(is|are) in opengl axes"),
    "both": (lambda shot: {"pose": np.linalg.inv(shot.pose @ FLIP)}, "inverted .* and in opengl axes"),
    "mm": (lambda shot: {"pose": scaled(shot.pose, 1000)}, "millimetres (are )?mixed with metres"),
    "km": (lambda shot: {"pose": scaled(shot.pose, 0.001)}, "millimetres (are )?mixed with metres"),
    "size": (lambda shot: {"lens": replace(LENS.resized(1.5), width=97, height=73)}, "another image size"),
}


@pytest.mark.parametrize("masks", [True, False])
@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_in_one_view_or_in_all(shots, kind, masks):
    change, message = FAULTS[kind]
    [one], [every] = (findings(changed(shots, change, only), masks) for only in ("4", None))
    assert list(one.views) == ["train/4"] and len(every.views) in (0, len(shots))
    assert all(fault.is_fault and re.search(message, fault.message) for fault in (one, every))


@pytest.mark.parametrize(
    ("change", "check", "done"),
    [
        (lambda shot: {"on": shot.on // 16}, "dark", "left out"),
        (lambda shot: {"off": shot.off // 16}, "dark", "left out"),
        (FAULTS["moved"][0], "moved", "left out"),
        (FAULTS["inverted"][0], "poses", "left out"),
        (lambda shot: {"pose": shot.pose @ rigid([0, 1.2, 0], [0, 0, 0])}, "poses", "left out"),
        (lambda shot: {"mask": ~shot.mask}, "masks", "mask not used"),
    ],
)
def test_one_faulty_view_is_outvoted_and_half_are_not(shots, change, check, done):
    one = diagnose_and_outvote({"train": as_views(changed(shots, change, "4"))}, OURS)
    assert [(each.check, each.views, each.done, each.is_fault) for each in one.findings] == [
        (check, ["train/4"], done, False)
    ]
    assert [view.name for view in one.training_views if view.mask is not None] == ["1", "2", "10", "11", "20"]
    assert ("train/4" in one.views) == (check == "masks")
    assert diagnose_and_outvote({"train": as_views(changed(shots[:2], change) + shots[2:])}, OURS).faults


def test_the_right_imager_is_checked_too(shots):
    views = [replace(view, right=view) for view in as_views(shots)]
    views[1] = replace(views[1], right=replace(views[1], on=views[1].off, off=views[1].on))
    [fault] = diagnose({"train": views}, OURS).faults
    assert (fault.check, fault.views) == ("swapped", ["train/2"])


def test_a_mask_of_something_else_stops_no_check(anerf, folder, shots):
    corner = np.zeros_like(shots[0].mask)
    corner[2:12, 2:12] = True
    write_realsense(folder, changed(shots, lambda shot: {"mask": corner}, "4"))
    assert "corrected: [masks] train/4 (mask not used)" in anerf("check", f"data.path={folder}", "threads=1")


@pytest.mark.parametrize("gain", [0.5, 1, 1.4])
def test_the_exposure_of_on_against_off(gain):
    on, off = (
        np.float32(picture(POSES[0], scattered(), dots=dots, seed=seed) / 255)
        for seed, dots in enumerate((0.3, 0))
    )
    view = View("", None, None, gain * on, off, on >= 1, None)
    exposure = on_off_exposure(view)
    assert abs(exposure.ratio / gain - 1) < min(0.04, exposure.error) and exposure.error < 0.2
    assert on_off_exposure(replace(view, off=0 * off)).error == np.inf


def cropped(left, top):
    lens = replace(LENS, cx=LENS.cx - left, cy=LENS.cy - top, width=97 - left, height=73 - top)
    return lambda shot: (
        {"lens": lens} | {key: getattr(shot, key)[top:, left:] for key in ("on", "off", "mask")}
    )


def test_a_crop_is_no_fault_with_its_own_intrinsics_and_is_one_with_others(shots):
    crop = changed(shots, cropped(27, 0))
    assert findings(crop) == []
    assert [found.is_fault for found in findings(crop, masks=False)] == [False]
    [fault] = findings(changed(shots, lambda shot: {"lens": replace(LENS, cx=25.0)}))
    assert fault.check == "intrinsics" and fault.is_fault


def test_masks_that_are_all_white_are_named(shots):
    [found] = findings(changed(shots, lambda shot: {"mask": np.ones_like(shot.mask)}))
    assert "white all over" in found.message and not found.is_fault


@pytest.mark.filterwarnings("error")
def test_names_in_any_script_are_drawn_each_in_its_own_way(shots, tmp_path):
    camera, image, drawn = Camera(LENS, shots[0].pose), np.float32(shots[0].on), set()
    for name in ("вид", "図一", "図二", "$^$"):
        views = {name: View(name, camera, camera, image, 0 * image, image < 0, None)}
        write_contact_sheet(tmp_path / "sheet.png", views, ())
        drawn.add(iio.imread(tmp_path / "sheet.png").tobytes())
    assert len(drawn) == 4
    write_camera_plot(tmp_path / "plot.png", {"": replace(views[name], name="図 ภาพ")}, (), None)


def test_an_inverted_ring_is_caught_though_its_cameras_come_out_parallel(shots):
    def inverted_ring(shot):
        turn = int(shot.name)
        return {
            "pose": np.linalg.inv(look_at(np.array([0.3 * np.cos(turn), 0.3 * np.sin(turn), 0.2]), CENTRE))
        }

    [fault] = findings(changed(shots, inverted_ring), masks=False)
    assert fault.message.endswith("give data.poses.direction=world_to_camera")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda shot: {"mask": ~shot.mask}, "mask is inverted"),
        (lambda shot: {"mask": np.ones_like(shot.mask)}, "white all over"),
        (lambda shot: {"pose": shot.pose @ rigid([0, 1.2, 0], [0, 0, 0])}, "faces away"),
    ],
)
def test_other_faults_of_one_view(shots, change, message):
    [fault] = findings(changed(shots, change, "10"))
    assert list(fault.views) == ["train/10"] and message in fault.message


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_a_projector_in_the_wrong_unit(shots, factor):
    [fault] = findings(shots, projector=factor * PROJECTOR)
    assert fault.is_fault and "data.projector.position" in fault.message


@pytest.mark.parametrize("kind", ["identical", "moved", "swapped"])
def test_a_passive_run_has_no_pairs_to_fault(shots, kind):
    faulty = changed(shots, FAULTS[kind][0], "2")
    assert findings(faulty) and not findings(faulty, active=False)


@pytest.mark.parametrize("kind", ["both", "mm"])
def test_the_cure_that_is_printed_works(anerf, folder, shots, kind):
    write_realsense(folder, changed(shots, FAULTS[kind][0]))
    cure = re.findall(r"data\.poses\.\S+", anerf("check", f"data.path={folder}", fails=True))
    assert_views_are(load(folder, *cure), shots)


def test_check_draws_a_fault_and_can_be_overruled(anerf, folder, shots, tmp_path):
    write_realsense(folder, changed(shots, FAULTS["swapped"][0], "2"))
    message = anerf("check", f"data.path={folder}", "out=drawn")
    assert "corrected: [swapped] train/2 (left out):" in message and "no faults found" not in message
    sheet = iio.imread(tmp_path / "drawn/contact_sheet.png").astype(float)
    redness = (sheet[..., 0] - sheet[..., 1]).reshape(2, sheet.shape[0] // 2, 3, -1).mean((1, 3))
    assert redness.argmax() == 1 and iio.imread(tmp_path / "drawn/cameras.png").std() > 0
    printed = anerf(
        "check", f"data.path={folder}", "data.ignore_checks=[swapped]", "data.projector.position=[0,0,0]"
    )
    assert "warning: [swapped] train/2" in printed and "the baseline is zero" in printed


def test_a_passive_check_draws_the_off_images_and_names_no_projector(anerf, scene, tmp_path):
    printed = anerf("check", f"data.path={scene}", "experiment=passive", "out=drawn")
    assert "no faults found" in printed and not re.search(
        "projector|dot|saturated", printed.replace(str(tmp_path), "")
    )
    sheet = iio.imread(tmp_path / "drawn/contact_sheet.png")
    assert sheet[30:70, 10:85].min(-1).mean() > 50


def test_checks_threads_also_limit_torch(scene, tmp_path):
    script = "from anerf.cli.main import main; main(); import torch; assert torch.get_num_threads() == 1"
    command = [sys.executable, "-c", script, "check", f"data.path={scene}", f"out={tmp_path}", "threads=1"]
    subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "2"}, capture_output=True, check=True)


def test_check_says_what_it_found_without_torch(scene, tmp_path):
    script = "import sys; from anerf.cli.main import main; assert not main() and 'torch' not in sys.modules"
    command = [sys.executable, "-c", script, "check", f"data.path={scene}", f"out={tmp_path}"]
    printed = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    rows = dict(line.split(maxsplit=1) for line in printed.splitlines())
    assert rows["views"] == "6 train; 6 with masks" and rows["images"].startswith("97×73")
    assert rows["poses"] == "camera_to_world, opencv axes, mm" and rows["baseline"].startswith("30.08 mm")
    assert float(rows["depth"].split()[0]) == pytest.approx(400**2 / (LENS.focal * 30.07), rel=0.02)
    low, high = np.reshape(re.findall(r"-?\d\.\d+", rows["bounds"]), (2, 3)).astype(float)
    assert (low < CENTRE - 0.06).all() and (high > CENTRE + 0.06).all() and (high - low < 0.25).all()


def test_a_fine_texture_and_light_between_the_dots_are_no_other_gain():
    generator, views = np.random.default_rng(0), []
    for index in range(12):
        studs = 1 + generator.uniform(0.1, 0.35) * np.sin(2.1 * np.indices((120, 120))).prod(0)
        dots = generator.uniform(0.15, 0.35) + np.sin(0.5 * np.indices((120, 120))).prod(0) ** 8
        on, off = (
            np.float32(0.3 * studs * light + generator.normal(0, 1e-3, studs.shape))
            for light in (1 + dots, 1)
        )
        views.append(View(str(index), None, None, on, off, on >= 1, None))
    assert off_gains(views) == {}
    views[3] = replace(views[3], off=2.5 * views[3].off)
    assert list(off_gains(views)) == ["3"]
