"""A recording gives its sharp, lit frames as views, and a run on one needs it no more."""

import shutil
import sys
import weakref

import numpy as np
import pytest

from anerf.capture.of_run import capture_location, capture_to_train_on, keep_with_run, reopen_capture
from anerf.capture.reading import find_capture, load_views
from anerf.capture.recording import choosing, playback
from anerf.errors import AnerfError
from tests.capture.desk import LENS, POSES, PROJECTOR, SIZE, pose_errors_mm, record, rigid, scattered, stereo
from tests.capture.scenes import data_config

pytest.importorskip("pyrealsense2")


@pytest.fixture(scope="module")
def frames(desk):
    """The bad ones are from places of their own, so that only their pixels can rule them out."""
    turned = rigid([0, 0, 0.5]) @ POSES
    dark, off, smeared = (
        stereo(pose, scattered(), **fault)
        for pose, fault in zip(
            turned, [{"room": 0.01, "dots": 0.015}, {"dots": 0}, {"smear": 7}], strict=False
        )
    )
    return [dark, desk[0], off, desk[1], smeared, *desk[2:], desk[5]]


@pytest.fixture(scope="module")
def recording(frames, tmp_path_factory):
    return record(tmp_path_factory.mktemp("recorded") / "a scan.db3", frames)


def test_only_good_frames_become_views(recording, desk):
    views = load_views(find_capture(recording).views, 1)
    assert [view.name for view in views] == ["1", "3", "5", "6", "7", "8"]
    assert pose_errors_mm(views, POSES).max() < 0.4
    np.testing.assert_allclose(views[0].camera.intrinsics.matrix, LENS.matrix, rtol=1e-6)
    np.testing.assert_allclose([[255 * each.on for each in view.imagers] for view in views], desk, atol=1e-3)
    assert not views[0].has_off and not views[0].projector_is_known


def test_one_imager_needs_the_size_and_the_projector(recording):
    with pytest.raises(AnerfError, match=r"record Infrared 2 as well, or give both data\.markers\.size"):
        find_capture(recording, data_config("data.right=false"))
    keys = ("data.right=false", f"data.markers.size={SIZE}", f"data.projector.position={PROJECTOR.tolist()}")
    views = find_capture(recording, data_config(*keys)).views
    assert views[0].right is None and pose_errors_mm(views, POSES).max() < 0.5


def test_a_long_recording_is_never_in_memory_and_a_pause_crowds_nothing_out(frames, monkeypatch):
    monkeypatch.setattr(choosing, "_SHORTLIST", 10)
    order, held = [*[1] * 40, *range(len(frames)), *[6] * 40], []

    def played():
        for index in order:
            held.append(weakref.ref(frame := np.stack(frames[index])))
            assert sum(reference() is not None for reference in held) <= 12
            yield frame

    chosen, total = choosing.choose_frames(played(), LENS, "it")
    assert total == len(order) and {min(order[number], 8) for number in chosen} == {1, 3, 5, 6, 7, 8}


def test_a_long_recording_is_sampled_in_pairs_and_always_alike(tmp_path, monkeypatch):
    monkeypatch.setattr(playback, "_SAMPLES", 4)
    monkeypatch.setattr(playback, "_LONGEST_TAIL_SECONDS", 0.1)
    path = record(tmp_path / "long.db3", [np.full((2, LENS.height, LENS.width), i) for i in range(48)])
    first, again = ([frame[:, 0, 0] for frame in playback.Playback(path, True).frames()] for _ in range(2))
    left, right = np.array(first, int).T
    assert np.array_equal(first, again) and np.array_equal(left, right)
    assert len(left) == 8 and (left[1::2] == left[::2] + 1).all() and left[0] == 0 and left[-1] > 24


@pytest.mark.parametrize(
    ("chosen", "options", "message"),
    [
        (
            [1, 3],
            {"imagers": (0,), "stream": "depth", "form": "z16"},
            "has no infrared stream: .* Infrared 1",
        ),
        ([1, 3], {"form": "y16"}, "holds Infrared 1 as Y16 .* as Y8"),
        ([0, 2, 2], {}, "0 of the 3 .* turn the emitter on"),
        ([1, 1], {}, "only one sharp view"),
    ],
)
def test_useless_recordings_get_their_cure(frames, tmp_path, chosen, options, message):
    with pytest.raises(AnerfError, match=message):
        find_capture(record(tmp_path / "scan.db3", [frames[i] for i in chosen], **options))


@pytest.mark.parametrize(("name", "kept"), [("cut.db3", 0.6), ("empty.db3", 0), ("wrong.bag", 1)])
def test_a_damaged_file_gets_one_line(anerf, recording, tmp_path, name, kept):
    (tmp_path / name).write_bytes(recording.read_bytes()[: int(kept * recording.stat().st_size)])
    message = anerf("check", f"data.path={name}", fails=True)
    assert f"{name} is cut short" in message and message.count("\n") == 1


def test_a_run_needs_its_recording_no_more_but_takes_no_other_for_it(
    recording, frames, tmp_path, monkeypatch
):
    def contents(capture):
        imagers = [imager for view in load_views(capture.views, 4) for imager in view.imagers]
        return [(each.name, each.on.tobytes(), each.camera.world_from_camera.tobytes()) for each in imagers]

    scan, config = shutil.copy(recording, tmp_path / "scan.db3"), data_config()
    first = capture_to_train_on(tmp_path, scan, config, True)
    keep_with_run(tmp_path, first, config)
    (tmp_path / "checkpoint.pt").touch()
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pyrealsense2", None)
        with pytest.raises(AnerfError, match=r"anerf\[realsense\]"):
            find_capture(scan)
        assert contents(capture_to_train_on(tmp_path, scan, config, True)) == contents(first)
        scan.unlink()
        assert contents(
            reopen_capture(tmp_path, capture_location(tmp_path, scan, None), config, True)
        ) == contents(first)
    assert len(capture_to_train_on(tmp_path, record(scan, frames[:7]), config, True).views) == 4


def test_a_passive_run_is_refused_by_the_recordings_name(recording):
    with pytest.raises(AnerfError, match=r"scan\.db3 is a recording.*leave out experiment=passive"):
        load_views(find_capture(recording, needs_on=False).views, 1)
