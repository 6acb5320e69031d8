"""A recording gives its sharp, lit frames as views, and a run on one needs it no more."""

import shutil
import sqlite3
import struct
import sys
import weakref
from contextlib import closing

import imagecodecs
import numpy as np
import pytest

from anerf.capture.of_run import capture_location, capture_to_train_on, keep_with_run, reopen_capture
from anerf.capture.reading import find_capture, load_views
from anerf.capture.recording import choosing, playback
from anerf.errors import AnerfError
from tests.capture.desk import (
    LENS,
    POSES,
    PROJECTOR,
    SIZE,
    pose_errors_mm,
    record,
    record_with_ros,
    rigid,
    scattered,
    stereo,
)
from tests.capture.scenes import data_config

pytest.importorskip("rosbags")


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
    return record(tmp_path_factory.mktemp("recorded") / "scan #2.db3", frames)


def test_only_good_frames_become_views(recording, desk):
    capture = find_capture(recording)
    views = load_views(capture.views, 1)
    assert [view.name for view in views] == ["1", "3", "5", "6", "7", "8"]
    assert pose_errors_mm(views, POSES).max() < 0.4
    np.testing.assert_allclose(capture.frames.lens.matrix, LENS.matrix, rtol=1e-6)
    np.testing.assert_allclose(views[0].camera.intrinsics.matrix, LENS.matrix, rtol=2e-4)
    np.testing.assert_allclose([[255 * each.on for each in view.imagers] for view in views], desk, atol=1e-3)
    assert not views[0].has_off and not views[0].projector_is_known


def test_one_imager_needs_the_size_and_the_projector(recording):
    with pytest.raises(AnerfError, match=r"record Infrared 2 as well, or give both data\.markers\.size"):
        find_capture(recording, data_config("data.right=false"))
    keys = ("data.right=false", f"data.markers.size={SIZE}", f"data.projector.position={PROJECTOR.tolist()}")
    views = find_capture(recording, data_config(*keys)).views
    assert views[0].right is None and pose_errors_mm(views, POSES).max() < 0.5


def test_a_long_recording_is_never_in_memory_and_a_pause_crowds_nothing_out(frames, monkeypatch):
    monkeypatch.setattr(choosing, "MOST_FRAMES", 12)
    order, held = [*[1] * 40, *range(len(frames)), *[6] * 40], []

    def in_order():
        for time, index in enumerate(order):
            held.append(weakref.ref(frame := np.stack(frames[index])))
            assert sum(reference() is not None for reference in held) <= 14
            yield time, frame

    chosen, total = choosing.choose_frames(in_order(), "it")
    assert total == len(order) and {min(order[each.number], 8) for each in chosen} >= {1, 3, 5, 6, 7, 8}


def test_a_stretch_whose_looks_change_little_keeps_its_share(frames, monkeypatch):
    monkeypatch.setattr(choosing, "MOST_FRAMES", 20)
    looks = iter(np.cumsum([4] * 50 + [1] * 50)[:, None] % 16.0)
    monkeypatch.setattr(choosing, "_look", lambda image: next(looks))
    chosen, _ = choosing.choose_frames(enumerate([np.stack(frames[1])] * 100), "it")
    assert np.diff([each.number for each in chosen]).max() <= 10


def played(path):
    with playback.played(path, True) as bag:
        return bag.lens, bag.right_position, np.array([frame for _, frame in bag.frames()])


def numbered(count):
    return [[np.full((LENS.height, LENS.width), i, np.uint8)] * 2 for i in range(count)]


def test_a_long_recording_is_sampled_in_pairs(tmp_path, monkeypatch):
    monkeypatch.setattr(playback, "_SAMPLES", 4)
    left, right = played(record(tmp_path / "long.db3", numbered(48)))[2][..., 0, 0].T
    assert left.tolist() == right.tolist() == [0, 1, 12, 13, 24, 25, 36, 37]


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.bag", {}), ("b", {"camera": "/robot/d435"}), ("mcap", {"compressed": True}), ("d.bag", {"tx": 1})],
)
def test_ros_bags_give_the_rig_and_the_frames_that_both_imagers_have(tmp_path, name, options):
    pairs = numbered(5)
    pairs[1][0] = pairs[3][1] = None
    path = record_with_ros(tmp_path / name, pairs, **options)
    for each in (path, *path.glob("*.mcap"), *path.glob("*.db3")):
        lens, right, images = played(each)
        assert lens == LENS and right == pytest.approx([0.05, 0, 0])
        assert np.array_equal(images, [pairs[0], pairs[2], pairs[4]])


def test_a_run_needs_its_ros_folder_no_more(desk, tmp_path):
    bag, config = record_with_ros(tmp_path / "bag", desk), data_config()
    keep_with_run(tmp_path, find_capture(bag), config)
    shutil.rmtree(bag)
    assert pose_errors_mm(reopen_capture(tmp_path, bag, config, True).views, POSES).max() < 0.4


def test_the_sdks_packed_messages(recording, tmp_path):
    with closing(sqlite3.connect(shutil.copy(recording, tmp_path / "packed.DB3"))) as database, database:
        database.create_function("pack", 1, imagecodecs.zstd_encode)
        database.execute("UPDATE messages SET data = pack(data)")
    assert np.array_equal(played(tmp_path / "packed.DB3")[2], played(recording)[2])


def test_the_sdks_bag_whose_images_have_a_further_field(tmp_path):
    """Today's SDK cannot write one."""
    from rosbags.rosbag1 import Reader, Writer
    from rosbags.typesys import Stores, get_typestore

    store, pairs = get_typestore(Stores.ROS1_NOETIC), numbered(3)
    with (
        Reader(record_with_ros(tmp_path / "ros.bag", pairs, tx=0)) as ros,
        Writer(tmp_path / "sdk.bag") as sdk,
    ):
        for link in (link for link in ros.connections if "infra" in link.topic):
            imager, is_image = f"/device_0/sensor_0/Infrared_{link.topic[13]}", "image" in link.topic
            topic = f"{imager}/{'image/data' if is_image else 'info/camera_info'}"
            copy = sdk.add_connection(topic, link.msgtype, typestore=store)
            for _, time, data in ros.messages([link]):
                sdk.write(copy, time, data + bytes(4 * is_image))
            if is_image:
                place = sdk.add_connection(f"{imager}/tf/0", "geometry_msgs/msg/Transform", typestore=store)
                sdk.write(place, 1, struct.pack("<7d", 0.015 - 0.055 * ("2" in imager), 0, 0, 0, 0, 0, 1))
    lens, right, images = played(tmp_path / "sdk.bag")
    assert lens == LENS and right == pytest.approx([0.055, 0, 0]) and np.array_equal(images, pairs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"info": False}, "lacks the camera's calibration.*camera_info"),
        ({"tx": 0}, "how far apart.*data.right=false"),
        ({"camera": "/front /rear"}, "several cameras, /front/infra1, /rear/infra1"),
    ],
)
def test_useless_bags_get_their_cure(tmp_path, options, message):
    with pytest.raises(AnerfError, match=message):
        find_capture(record_with_ros(tmp_path / "scan.bag", numbered(2), **options))


def test_imagers_that_never_fire_together(tmp_path):
    pairs = [[left, None] if i % 2 else [None, right] for i, (left, right) in enumerate(numbered(4))]
    with pytest.raises(AnerfError, match="share no time stamp"):
        find_capture(record_with_ros(tmp_path / "scan.bag", pairs))


def test_bags_that_were_never_closed_name_the_tool_that_mends_them(tmp_path):
    bag = record_with_ros(tmp_path / "scan.bag", numbered(2))
    start, _, rest = bag.read_bytes().partition(b"index_pos=")
    bag.write_bytes(start + b"index_pos=" + bytes(8) + rest[8:])
    [mcap] = record_with_ros(tmp_path / "mcap", numbered(2)).glob("*.mcap")
    mcap.write_bytes(mcap.read_bytes()[:-500])
    for path, tool in ((bag, "rosbag reindex"), (mcap.parent, "mcap recover")):
        with pytest.raises(AnerfError, match=tool):
            find_capture(path)


@pytest.mark.parametrize(
    ("chosen", "options", "message"),
    [
        (
            [1, 3],
            {"imagers": (0,), "stream": "depth", "form": "z16"},
            "has no infrared stream .* Infrared 1",
        ),
        ([1, 3], {"form": "y16"}, "holds .*Infrared_1.* as .*16.* as Y8"),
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
    assert f"{name} as a recording" in message and "cut short" in message and message.count("\n") == 1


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
        patch.setitem(sys.modules, "rosbags", None)
        with pytest.raises(AnerfError, match=r"pip install rosbags"):
            find_capture(scan)
        assert contents(capture_to_train_on(tmp_path, scan, config, True)) == contents(first)
        scan.unlink()
        assert contents(
            reopen_capture(tmp_path, capture_location(tmp_path, scan, None), config, True)
        ) == contents(first)
    assert len(capture_to_train_on(tmp_path, record(scan, frames[:7]), config, True).views) == 4


def test_a_passive_run_is_refused_by_the_recordings_name(recording):
    with pytest.raises(AnerfError, match=r"#2\.db3 is a recording.*leave out experiment=passive"):
        load_views(find_capture(recording, needs_on=False).views, 1)
