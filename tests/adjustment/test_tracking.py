"""Both imagers give poses, their scale and the camera's own faults, without markers."""

import numpy as np
import pytest

from anerf import Capture
from anerf.adjustment.estimate import motions
from anerf.adjustment.optics import Optics
from anerf.adjustment.tracking import track
from anerf.capture.of_run import keep_with_run, reopen_capture
from anerf.capture.reading import find_capture
from anerf.errors import AnerfError
from tests.adjustment.walks import RIGHT, THINGS, depths, pair_at, pairs, scatter_mm, walk
from tests.capture.scenes import data_config
from tests.preflight.desk import LENS, TABLE, Ball


@pytest.fixture
def read(tmp_path):
    def run(images):
        left, right = zip(*images, strict=True)
        Capture(on=left, right_on=right, right_position=RIGHT, intrinsics=LENS.matrix).save(tmp_path / "scan")
        return find_capture(tmp_path / "scan")

    return run


def poses_of(capture):
    return np.array([view.camera.world_from_camera for view in capture.views])


def size_error(poses, true):
    return np.linalg.norm(poses[:, :3, 3].std(0)) / np.linalg.norm(true[:, :3, 3].std(0)) - 1


def test_a_walk_is_tracked_at_true_scale_with_z_up_from_the_table(read):
    capture = read(pairs())
    poses = poses_of(capture)
    assert (
        scatter_mm(poses, walk())
        < 1
        < scatter_mm(np.roll(poses, 1, 0)[1:] @ motions(np.eye(6)[3:4] / 99), walk()[1:])
    )
    assert abs(size_error(poses, walk())) < 0.004 and not capture.findings
    np.testing.assert_allclose(poses[:, 2, 3], walk()[:, 2, 3], atol=0.002)
    assert "from matched depth" in str(capture.found)


def test_a_turned_imager_is_named_and_a_run_keeps_what_was_found(read, tmp_path):
    capture = read(pairs(Optics(yaw=0.004, pitch=0.0006)))
    assert (capture.optics.yaw, capture.optics.pitch) == pytest.approx((0.004, 0.0006), abs=8e-4)
    assert abs(capture.optics.focal) < 0.002
    assert abs(size_error(poses_of(capture), walk())) < 0.005  # Taken as it was stated, it is 0.03.
    assert [(one.check, one.is_fault) for one in capture.findings] == [("stereo", False)]
    keep_with_run(tmp_path, capture, data_config())
    again = reopen_capture(tmp_path, capture.folder, data_config(), True)
    assert again.found == capture.found


def test_the_way_back_is_found_after_lost_frames(read):
    kept = [*range(14), *range(22, 40)]
    images = [pairs()[view] for view in kept]
    images.insert(14, [0 * image for image in images[0]])
    capture = read(images)
    assert [list(one.views) for one in capture.findings] == [["train/14"]]
    assert scatter_mm(poses_of(capture), walk()[kept]) < 1.5


def test_a_turntable_is_followed_and_not_what_stands_beside_it(read):
    poses = walk(rise=(40, 40), sway=0)

    def beside(pose):
        return Ball(tuple(pose[:3] @ [-0.08, -0.02, 0.33, 1]), 0.035)

    capture = read([pair_at(pose, (*THINGS, beside(pose)), seed=seed) for seed, pose in enumerate(poses)])
    assert len(capture.views) == len(poses) and scatter_mm(poses_of(capture), poses) < 1.5


def test_a_bare_table_gives_no_poses(read):
    with pytest.raises(AnerfError, match="depths do not show how the camera moved"):
        read([pair_at(pose, (TABLE,)) for pose in walk()[:8]])


@pytest.mark.parametrize("metres", [0, 0.008])
def test_a_slip_against_the_markers_is_found_and_the_object_followed(metres):
    by_markers = walk().copy()
    by_markers[25:, 0, 3] += metres
    found = track(depths(), Optics(), dict(enumerate(by_markers)))
    assert found.slips == [25] * bool(metres)
    assert scatter_mm(list(found.poses.values()), walk()) < 1
