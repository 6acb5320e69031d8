from dataclasses import replace

import numpy as np
import pytest
import trimesh

from anerf.errors import AnerfError
from anerf.evaluation import score
from anerf.evaluation.agreement import agreement
from anerf.evaluation.raycasting import MeshScene
from anerf.geometry.camera import Camera, Intrinsics, look_at
from anerf.geometry.sampling import sample_surface
from anerf.geometry.surface import Surface


def joined(first, second):
    faces = np.vstack([first.faces, second.faces + len(first.points)])
    return Surface(np.vstack([first.points, second.points]), faces)


def share_seen(mesh, cameras):
    return MeshScene(mesh).seen(sample_surface(mesh, 4000, 0), cameras).mean()


def test_it_takes_two_cameras_on_either_side_of_a_face(square, camera_at):
    above, beside, below = camera_at(0, 0, 1), camera_at(0.3, 0, 1), camera_at(0, 0, -1)
    assert share_seen(square(0.1), [above]) == 0
    assert share_seen(square(0.1), [above, beside]) == 1
    assert share_seen(square(0.1), [above, below]) == 1
    assert share_seen(square(0.1), [above, camera_at(0, 0, 1, target=(0, 0, 2))]) == 0


@pytest.mark.parametrize(("degrees", "share"), [(79, 1), (81.5, 0)])
def test_grazing_views_do_not_count(square, camera_at, degrees, share):
    camera = camera_at(np.sin(np.radians(degrees)), 0, np.cos(np.radians(degrees)))
    assert share_seen(square(0.01), [camera, camera]) == share


def test_the_frame_and_shadows_limit_what_is_seen(square, camera_at):
    cameras = [camera_at(0, 0, 1)] * 2
    assert share_seen(square(1), cameras) == pytest.approx(63 / 60 * 47 / 70 / 4, abs=0.005)
    # The small square, half way up, hides four times its area of the large one's sixteen.
    assert share_seen(joined(square(0.2), square(0.05, 0.5)), cameras) == pytest.approx(13 / 17, abs=0.005)


def test_what_no_camera_sees_is_not_scored(square, camera_at, quick):
    truth, prediction = joined(square(0.1), square(0.05, -0.02)), square(0.1, 0.001)
    cameras = [camera_at(0, 0, 1), camera_at(0.2, 0, 1)]
    assert score(prediction, truth, quick).metrics["completeness_mm"] == pytest.approx(5, rel=0.05)
    for first, second in ((prediction, truth), (truth, prediction)):
        metrics = score(first, second, quick, cameras=cameras).metrics
        assert metrics["hausdorff_mm"] == pytest.approx(1, abs=1e-3)
        assert metrics["protocol"]["cameras"] == 2
    assert agreement(prediction, truth, cameras, quick).metrics["agreement_mean_mm"] == pytest.approx(
        1, abs=1e-3
    )


def test_a_box_picks_the_points_to_score(square, quick):
    cloud = np.vstack([sample_surface(square(0.1, 0.002), 40_000, 0).points, [0, 0, 0.5]])
    truth = joined(square(0.1), square(1, -1))
    boxed = replace(quick, box=[0, -1, -0.1, 1, 1, 0.1])
    metrics = score(cloud, truth, boxed).metrics
    assert metrics["accuracy_mm"] == pytest.approx(2, abs=1e-3)
    assert metrics["hausdorff_mm"] < 2.5
    assert metrics["scored"]["pred_points"] == pytest.approx(20_000, rel=0.02)
    assert metrics["scored"]["truth_points"] == pytest.approx(5_000, rel=0.05)
    assert metrics["scored"]["pred_unscored_percent"] == pytest.approx(50, abs=1)
    assert metrics["scored"]["truth_unscored_percent"] == pytest.approx(100 - 50 / 101, abs=0.03)


def test_a_crop_that_leaves_nothing_is_an_error(square, camera_at, quick):
    mesh = square(0.1)
    with pytest.raises(AnerfError, match=r"inside protocol\.box"):
        score(mesh, mesh, replace(quick, box=[1, 1, 1, 2, 2, 2]))
    with pytest.raises(AnerfError, match="two cameras see no part"):
        score(mesh, mesh, quick, cameras=[camera_at(0, 0, 1)])
    with pytest.raises(AnerfError, match="only a truth that is a mesh"):
        score(mesh, mesh.points, quick, cameras=[camera_at(0, 0, 1)] * 2)


@pytest.mark.parametrize("winding", [1, -1])
def test_scouts_change_nothing_of_what_is_seen(monkeypatch, winding):
    """A ball seen from above. Wound inwards, all that is seen is seen from the back."""
    ball = trimesh.creation.icosphere(3)
    mesh = Surface(np.array(ball.vertices), np.array(ball.faces)[:, ::winding])
    lens = Intrinsics(50.0, 50.0, 50.0, 50.0, 100, 100)
    cameras = [Camera(lens, look_at(np.array([x, 1.0, 4.0]), np.zeros(3))) for x in (-2.0, 0.0, 2.0)]
    samples, seen = sample_surface(mesh, 5000, 0), []
    for few_rays in (0, np.inf):
        monkeypatch.setattr("anerf.evaluation.raycasting.FEW_RAYS", few_rays)
        seen.append(MeshScene(mesh).seen(samples, cameras))
    assert np.array_equal(*seen) and 0.2 < seen[0].mean() < 0.5
