"""Choosing views, describing the projector, and starting from a refined calibration."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from anerf.capture.projector import projector_position
from anerf.capture.reading import find_capture
from anerf.capture.refined import write_calibration
from anerf.capture.selection import select_views
from anerf.errors import AnerfError
from anerf.geometry.camera import Camera, Intrinsics
from tests.capture.scenes import NAMES, PROJECTOR, assert_views_are, data_config, load, write_realsense


def names(views):
    return tuple(view.name for view in views)


def test_views_are_chosen_by_position_in_natural_order(scene):
    views = find_capture(scene).splits["train"]
    assert names(select_views(views, None)) == NAMES
    assert names(select_views(views, [3, 0, 1])) == ("1", "2", "10")


def test_a_number_of_views_is_well_spread(scene):
    views = find_capture(scene).splits["train"]
    farthest = max(views, key=lambda view: np.linalg.norm(view.camera.position - views[0].camera.position))
    assert names(select_views(views, 2)) == ("1", farthest.name)
    assert set(names(select_views(views, 3))) < set(names(select_views(views, 5)))


@pytest.mark.parametrize("choice", [0, 1, 7, [0], [0, 0], [0, 6], [-1, 2]])
def test_impossible_choices_of_views(scene, choice):
    with pytest.raises(AnerfError, match=r"data\.views"):
        select_views(find_capture(scene).splits["train"], choice)


def test_the_projector_as_configured(scene):
    keys = ("intrinsics=[200,210,59.5,39.5,120,80]", "rotation=[0,-10,0]", "position=[0.05,0,0.01]")
    for view in load(scene, *(f"data.projector.{key}" for key in keys), downscale=2):
        assert view.projector.intrinsics == Intrinsics(100, 105, 29.5, 19.5, 60, 40)
        forward = view.projector.rotation[:, 2] @ view.camera.rotation
        np.testing.assert_allclose(forward, [-np.sin(np.pi / 18), 0, np.cos(np.pi / 18)], atol=1e-12)
        np.testing.assert_allclose(
            projector_position(view.camera, view.projector), [0.05, 0, 0.01], atol=1e-12
        )


def test_a_given_position_needs_no_file(scene, shots):
    (scene.parent / "light_point.npy").unlink()
    assert_views_are(load(scene, f"data.projector.position={PROJECTOR.tolist()}"), shots)


@pytest.mark.parametrize(
    "override",
    [
        "data.box=[0,0,0,1,1]",
        "data.box=[0,0,0,1,-1,1]",
        "data.box=[0,0,0,1,1,inf]",
        "data.projector.position=[1,2]",
        "data.projector.position=[nan,0,0]",
        "data.projector.intrinsics=[0,0,1,1]",
        "data.projector.rotation=[1]",
        "data.poses.units=yards",
        "data.poses.units=0",
        "data.poses.axes=blender",
        "data.white_level=0",
        "data.downscale=0",
        "data.ignore_checks=[everything]",
    ],
)
def test_bad_settings_name_their_key(override):
    with pytest.raises(AnerfError, match=override.partition("=")[0].removeprefix("data.")):
        data_config(override)


def test_a_refined_calibration_is_read_back(scene, shots, tmp_path):
    write_realsense(scene, shots[:1], split="val")  # It has the name of a training view.
    before, motion, offset = load(scene), np.eye(4), np.eye(4)
    motion[:3] = np.column_stack([Rotation.from_rotvec([0.01, 0, 0.02]).as_matrix(), [0.001, 0, -0.002]])
    offset[:3, 3] = [0.035, 0, 0]
    cameras = [view.camera.moved(motion).downscaled(2) for view in before[:4]]
    projectors = [Camera(camera.intrinsics, camera.world_from_camera @ offset) for camera in cameras]
    write_calibration(tmp_path / "refined.json", NAMES[:4], cameras, projectors)

    after = find_capture(scene, data_config(f"data.calibration={tmp_path / 'refined.json'}")).views
    expected = [*cameras, *(view.camera for view in (*before[4:], before[0]))]
    for view, camera in zip(after, expected, strict=True):
        assert view.camera.intrinsics == before[0].camera.intrinsics
        np.testing.assert_allclose(view.camera.world_from_camera, camera.world_from_camera, atol=1e-12)
        np.testing.assert_allclose(
            view.projector.world_from_camera, camera.world_from_camera @ offset, atol=1e-12
        )

    write_calibration(tmp_path / "other.json", ["r_0"], cameras[:1], projectors[:1])
    with pytest.raises(AnerfError, match=r"other\.json lists views .*r_0"):
        load(scene, f"data.calibration={tmp_path / 'other.json'}")
