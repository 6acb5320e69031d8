from dataclasses import replace

import numpy as np
import pytest

from anerf.adjustment.optics import Optics
from anerf.capture.projector import projector_position
from anerf.preflight.rig import poses
from anerf.preflight.rig.corrections import Corrections, Refinement
from anerf.preflight.rig.search import find_corrections
from anerf.preflight.shape.sources import first_shape
from tests.preflight.balls import (
    DOTS,
    LENS,
    PROJECTOR,
    RIGHT,
    at,
    ball_views,
    changed,
    cut_by_frame,
    roughly_masked,
    roughly_posed,
    seen,
    spread_of_points,
    with_half_mask,
    with_projector,
    zoomed,
)
from tests.spheres import sphere_views

POSES_ONLY = Refinement(projector=False, exposure=False)


def said(corrections):
    return [(finding.check, list(finding.views), finding.is_fault) for finding in corrections.findings]


def found_position(views, **options):
    view = find_corrections(views, **options).applied_to(views)[3]
    assert view.projector_is_known
    return projector_position(view.camera, view.projector)


SOUND = {
    "exact": ball_views,
    "rough masks": lambda: roughly_masked(ball_views()),
    "cut by the frame": lambda: roughly_masked(cut_by_frame(ball_views())),
    "two views": lambda: ball_views()[:2],
    "four views": lambda: roughly_masked(ball_views()[::4]),
    "six views": lambda: roughly_masked(ball_views()[::3]),
    "no masks": lambda: changed(ball_views(), lambda _: {"mask": None}),
    "on only": lambda: changed(ball_views(), lambda view: {"off": 0 * view.off, "has_off": False}),
    "zero baseline": lambda: ball_views(8, baseline=0),
    "stripes": lambda: ball_views(8, pattern="stripes"),
    "dense dots": lambda: ball_views(8, pattern="dense"),
    "light between the dots": lambda: ball_views(8, pattern="floor"),
    "both imagers": lambda: ball_views(12, stereo=True),
    "both imagers, no masks": lambda: changed(ball_views(12, stereo=True), lambda _: {"mask": None}),
}


@pytest.mark.parametrize("case", SOUND)
def test_a_sound_capture_is_left_as_it_is(case):
    views = SOUND[case]()
    corrections = find_corrections(views)
    assert replace(corrections, size_doubt=0) == Corrections()
    assert all(after is before for after, before in zip(corrections.applied_to(views), views, strict=True))


@pytest.mark.parametrize("at_once", [40, 10])
def test_every_pose_off_is_recovered_to_the_bit_each_time(at_once, monkeypatch):
    monkeypatch.setattr(poses, "_AT_ONCE", at_once)
    monkeypatch.setattr(poses, "_ANCHORS", 7)
    views = roughly_posed(ball_views(), 0.005, 1)
    corrections = find_corrections(views, POSES_ONLY)
    assert said(corrections) == [("poses", [], False)]
    assert spread_of_points(corrections.applied_to(views), ball_views()) < 1e-3
    assert spread_of_points(views, ball_views()) > 5e-3
    assert Corrections.from_plain(corrections.to_plain()) == find_corrections(views, POSES_ONLY)


def test_rough_poses_that_have_no_mask_to_correct_them_are_a_fault():
    views = changed(roughly_posed(ball_views(), 0.005, 1), lambda _: {"mask": None}, [4])
    assert said(find_corrections(views, POSES_ONLY))[1:] == [("poses", ["train/4"], True)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("stereo", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        lambda view: {"mask": (np.hypot(*(LENS.pixel_grid() - [100, 80]).T).T < 72).astype(np.float32)},
        lambda view: {"on": 0 * view.on, "off": 0 * view.off},
        lambda view: {"mask": np.ones_like(view.mask)},
        lambda view: {"mask": np.pad(np.ones((1, 1), np.float32), [(80, 79), (100, 99)])},
        lambda view: at(view, ball_views()[0].camera.world_from_camera),
        lambda view: at(view, np.eye(4) + np.eye(4, k=3) * 0.01 * int(view.name)) | {"mask": None},
    ],
    ids=["one disc for every mask", "black", "white masks", "masks of one pixel", "one pose", "parallel"],
)
def test_views_that_say_nothing_move_nothing(change, stereo):
    views = changed(ball_views(12, stereo=True)[:6], lambda view: {} if stereo else {"right": None})
    corrections = find_corrections(changed(views, change))
    assert (corrections.motions, corrections.optics) == ({}, Optics())


def test_two_poses_far_off_return_to_the_others_frame():
    views = roughly_posed(ball_views(), 0.03, 0, only=[3, 11])
    corrections = find_corrections(views)
    assert said(corrections) == [("poses", ["train/3", "train/11"], False)]
    for view, true in zip(corrections.applied_to(views), ball_views(), strict=True):
        np.testing.assert_allclose(view.projector.position, true.projector.position, atol=1e-3)


@pytest.mark.parametrize("factor", [1.015, 0.97])
def test_the_focal_length_is_recovered(factor):
    corrections = find_corrections(zoomed(ball_views(), factor), POSES_ONLY)
    assert said(corrections) == [("intrinsics", [], False)]
    assert np.exp(corrections.optics.focal) * factor == pytest.approx(1, abs=0.003)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda views: with_half_mask(views, 5),
        lambda views: changed(views, lambda _: {"mask": views[12].mask[::-1].copy()}, [5]),
        lambda views: changed(views, lambda view: {"mask": np.roll(view.mask, 14, 1)}, [5]),
    ],
    ids=["half", "of another shape", "shifted"],
)
def test_a_wrong_mask_is_outvoted_and_its_view_kept(spoil):
    views = spoil(ball_views())
    corrections = find_corrections(views)
    assert said(corrections) == [("masks", ["train/5"], False)]
    assert [view.mask is None for view in corrections.applied_to(views)] == [i == 5 for i in range(16)]


def test_a_view_with_anothers_pose_is_left_out():
    views = changed(ball_views(), lambda view: at(view, ball_views()[6].camera.world_from_camera), [5])
    corrections = find_corrections(views)
    assert said(corrections) == [("poses", ["train/5"], False)]
    assert corrections.applied_to(views) == views[:5] + views[6:]


def test_shuffled_poses_are_a_fault_and_nothing_is_changed():
    true = ball_views()
    views = changed(true, lambda view: at(view, true[(7 * int(view.name) + 3) % 16].camera.world_from_camera))
    corrections = find_corrections(views)
    assert said(corrections) == [("poses", [], True)]
    assert replace(corrections, findings=[]) == Corrections()


@pytest.mark.parametrize("given", [[-0.03, 0, 0], [0.063, 0, 0], [0, 0.03, 0], [0, 0, 0.03], [0, 0, 0]])
def test_the_projector_is_found(given):
    np.testing.assert_allclose(found_position(with_projector(ball_views(), given)), PROJECTOR, atol=2e-3)


def test_only_measured_depths_move_a_projector_that_is_nearly_right():
    """A hull's missing hollows would pass for as much."""
    true = 3 * PROJECTOR
    assert find_corrections(with_projector(ball_views(baseline=3), 0.78 * true)).projector_shift is None
    measured = with_projector(ball_views(12, baseline=3, stereo=True), 0.78 * true, mask=None)
    np.testing.assert_allclose(found_position(measured), true, atol=4e-3)


def test_a_centred_ball_does_not_draw_the_projector_to_the_camera():
    assert find_corrections(sphere_views()).projector_shift is None


def test_a_rough_solid_stands_in_for_masks():
    views = ball_views()
    solid = first_shape(views, None, True)
    wrong = with_projector(views, -PROJECTOR, mask=None)
    np.testing.assert_allclose(found_position(wrong, find_solid=lambda _: solid), PROJECTOR, atol=2e-3)


def test_both_imagers_find_a_projector_that_is_not_given():
    views = with_projector(ball_views(12, stereo=True), RIGHT / 2, mask=None, projector_is_known=False)
    np.testing.assert_allclose(found_position(views), PROJECTOR, atol=1.5e-3)
    [note] = find_corrections(views, POSES_ONLY).findings
    assert "it was found at" in note.message and not note.done and not note.is_fault
    dark = changed(views, lambda view: {"on": view.off})
    assert ("projector", [], True) in said(find_corrections(dark))


@pytest.mark.parametrize("masks", [True, False])
def test_both_imagers_give_the_poses_scale(masks):
    true = changed(ball_views(12, stereo=True), lambda view: {"mask": view.mask if masks else None})
    larger = np.where(np.arange(4) == 3, [[1.03], [1.03], [1.03], [1]], 1)
    views = changed(true, lambda view: at(view, view.camera.world_from_camera * larger))
    corrections = find_corrections(views, POSES_ONLY)
    assert said(corrections) == [("units", [], False)]
    for view, right in zip(corrections.applied_to(views), true, strict=True):
        np.testing.assert_allclose(view.camera.position, right.camera.position, atol=1.2e-3)
        np.testing.assert_allclose(projector_position(view.camera, view.right.camera), RIGHT, atol=1e-9)


def test_both_imagers_recover_rough_poses_without_masks():
    true = changed(ball_views(12, stereo=True), lambda _: {"mask": None})
    views = roughly_posed(true, 0.005, 1)
    assert spread_of_points(find_corrections(views, POSES_ONLY).applied_to(views), true) < 1.5e-3


@pytest.mark.parametrize(("gain", "only"), [(1.5, None), (1.5, [2]), (0.5, [2])])
def test_off_images_are_brought_to_the_gain_of_on(gain, only):
    views = changed(ball_views(), lambda view: {"off": gain * view.off}, only)
    corrections = find_corrections(views, Refinement(poses=False, projector=False))
    assert said(corrections) == [("exposure", ["train/2"] if only else [], False)]
    for view, true in zip(corrections.applied_to(views), ball_views(), strict=True):
        assert view.off.sum() == pytest.approx(true.off.sum(), rel=0.1)


def test_what_is_not_allowed_or_not_used_is_not_corrected():
    views = changed(with_projector(ball_views(), -PROJECTOR), lambda view: {"off": 1.5 * view.off})
    assert find_corrections(views, active=False) == Corrections()
    views = zoomed(roughly_posed(views, 0.03, 0, only=[3]), 1.02)
    corrections = find_corrections(views, Refinement(False, False, False))
    assert said(corrections) == [("poses", ["train/3"], True)]
    assert replace(corrections, findings=[]) == Corrections()


@pytest.mark.parametrize(
    ("fault", "named"), [(Optics(yaw=0.003), "is turned"), (Optics(offset=0.008), "is shifted")]
)
def test_under_exact_poses_a_wrong_stereo_calibration_is_blamed_on_nothing_else(fault, named):
    def misstated(view):
        right = seen(f"9{view.name}", fault.imager(view.right.camera, view.camera), view.projector, DOTS)
        return {"right": replace(right, camera=view.right.camera, mask=None)}

    corrections = find_corrections(changed(ball_views(12, stereo=True), misstated), POSES_ONLY)
    assert said(corrections) == [("stereo", [], False)] and named in corrections.findings[0].message
    found = corrections.optics
    assert (found.yaw, found.offset) == pytest.approx((fault.yaw, fault.offset), abs=8e-4)
