"""Known answers, brute force, and the laws that any distance obeys."""

import json
from dataclasses import replace

import numpy as np
import open3d
import pytest
from scipy.spatial.distance import cdist

from anerf.errors import AnerfError
from anerf.evaluation import ScoringProtocol, score
from anerf.evaluation.voxels import voxel_means
from anerf.geometry.sampling import sample_surface
from anerf.geometry.surface import Surface

ORIGIN = np.zeros((1, 3))


def random_clouds(seed):
    generator = np.random.default_rng(seed)
    return (generator.normal(0, 0.01, (generator.integers(50, 400), 3)) for _ in range(2))


def figures(evaluation):
    return {key: value for key, value in evaluation.metrics.items() if isinstance(value, float)}


def open3d_voxels(points, voxel):
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    return np.array(cloud.voxel_down_sample(voxel).points)


def test_two_points_30_mm_apart():
    metrics = score(np.array([[0.03, 0, 0]]), ORIGIN).metrics
    assert metrics["chamfer_mm"] == metrics["hausdorff_mm"] == pytest.approx(30)
    assert (metrics["p_10mm"], metrics["p_50mm"], metrics["fscore_10mm"]) == (0, 100, 0)
    assert metrics["squared_chamfer_mm2"] == pytest.approx(1800)
    assert metrics["normal_consistency"] is None
    assert "surface_mm" not in metrics
    assert json.loads(json.dumps(metrics, allow_nan=False)) == metrics


def test_percentages_count_predicted_points():
    metrics = score(np.outer([0.004, 0.02, 0.04, 0.1], [1, 0, 0]), ORIGIN).metrics
    assert (metrics["p_10mm"], metrics["p_50mm"]) == (25, 75)
    assert (metrics["precision_5mm"], metrics["recall_5mm"], metrics["fscore_5mm"]) == (25, 100, 40)
    assert metrics["chamfer_mm"] == pytest.approx((41 + 4) / 2)


def test_the_protocol_is_used_and_recorded():
    protocol = ScoringProtocol(voxel=0.5, thresholds=[0.0305], fscore_thresholds=[0.02])
    metrics = score(np.outer([0.01, 0.05], [1, 0, 0]), ORIGIN, protocol).metrics
    assert metrics["chamfer_mm"] == pytest.approx(30)
    assert (metrics["p_30.5mm"], metrics["precision_20mm"]) == (100, 50)
    assert metrics["protocol"]["voxel"] == 0.5
    assert "registration" not in metrics


@pytest.mark.parametrize("centre", [0, 4e6])
def test_concentric_spheres(sphere, quick, centre):
    outer, inner = (replace(ball, points=ball.points + centre) for ball in (sphere(0.054), sphere(0.05)))
    evaluation = score(outer, inner, quick)
    for key in ("surface_mm", "accuracy_rmse_mm", "completeness_median_mm", "hausdorff_mm", "hausdorff95_mm"):
        assert evaluation.metrics[key] == pytest.approx(4, abs=0.01)
    assert evaluation.metrics["chamfer_mm"] == pytest.approx(4.2, abs=0.15)
    assert (evaluation.metrics["fscore_2mm"], evaluation.metrics["fscore_5mm"]) == (0, 100)
    assert evaluation.metrics["normal_consistency"] > 0.999
    np.testing.assert_allclose(evaluation.errors.at_points, 0.004, atol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_against_brute_force(seed):
    predicted, true = random_clouds(seed)
    all_pairs = 1000 * cdist(predicted, true)
    there, back = all_pairs.min(1), all_pairs.min(0)
    voxel_pairs = 1000 * cdist(open3d_voxels(predicted, 0.003), open3d_voxels(true, 0.003))
    normals = [np.random.default_rng(seed).normal(size=cloud.shape) for cloud in (predicted, true)]
    cosines = np.abs(1 - cdist(*normals, "cosine"))
    precision, recall = 100 * (there < 5).mean(), 100 * (back < 5).mean()
    expected = {
        "chamfer_mm": (voxel_pairs.min(1).mean() + voxel_pairs.min(0).mean()) / 2,
        "p_10mm": 100 * (voxel_pairs.min(1) < 10).mean(),
        "accuracy_mm": there.mean(),
        "accuracy_median_mm": np.median(there),
        "completeness_mm": back.mean(),
        "completeness_rmse_mm": np.sqrt((back**2).mean()),
        "squared_chamfer_mm2": (there**2).mean() + (back**2).mean(),
        "hausdorff_mm": max(there.max(), back.max()),
        "hausdorff95_mm": max(np.percentile(there, 95), np.percentile(back, 95)),
        "fscore_5mm": 2 / (1 / precision + 1 / recall),
        "normal_consistency": (
            cosines[range(len(there)), all_pairs.argmin(1)].mean()
            + cosines[all_pairs.argmin(0), range(len(back))].mean()
        )
        / 2,
    }
    metrics = score(Surface(predicted, normals=normals[0]), Surface(true, normals=normals[1])).metrics
    assert {key: metrics[key] for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_swapping_the_clouds_swaps_the_directions(seed):
    first, second = random_clouds(seed)
    forward, backward = figures(score(first, second)), figures(score(second, first))
    for key in ("chamfer_mm", "squared_chamfer_mm2", "hausdorff95_mm", "fscore_5mm", "normal_consistency"):
        assert forward[key] == pytest.approx(backward[key])
    assert (forward["accuracy_mm"], forward["recall_2mm"]) == (
        backward["completeness_mm"],
        backward["precision_2mm"],
    )


@pytest.mark.parametrize("seed", range(5))
def test_order_position_and_holes_change_nothing(seed):
    first, second = random_clouds(seed)
    shuffled = np.random.default_rng(seed).permutation(np.vstack([first, [np.nan, 0, 0]]))
    far = 600  # A whole number of voxels, as the shared grids stay where they are.
    assert figures(score(shuffled + far, second + far)) == pytest.approx(figures(score(first, second)))


@pytest.mark.parametrize("stray", [0, 5e6])
def test_voxels_are_open3d_s(stray):
    points = np.vstack([np.random.default_rng(0).normal(0, 0.01, (5000, 3)), np.full(3, -stray)])
    ours, theirs = voxel_means(points, 0.003), open3d_voxels(points, 0.003)
    np.testing.assert_allclose(np.sort(ours, 0), np.sort(theirs, 0), atol=1e-12)


def test_normals_are_estimated_where_there_are_none(square):
    flat = sample_surface(square(0.1), 1000, 0).points
    tilted = flat[:, :1] * [0.5, 0, 0.75**0.5] + flat[:, 1:2] * [0, 1, 0]
    assert score(Surface(flat, normals=0 * flat), tilted).metrics["normal_consistency"] == pytest.approx(0.5)


def test_a_mesh_is_its_area_not_its_corners(square, quick):
    metrics = score(square(0.05, 0.002), square(0.05), quick).metrics
    assert metrics["surface_mm"] == pytest.approx(2, abs=1e-4)
    half = score(square(0.05).points, square(0.05), quick).metrics
    assert half["accuracy_mm"] == pytest.approx(0, abs=1e-4)
    assert half["completeness_mm"] == pytest.approx(50 * 0.7652, rel=0.02)  # The mean distance to a corner.


def test_a_run_s_cloud_gives_the_paper_s_figures_and_its_mesh_the_rest(square, quick):
    cloud = sample_surface(square(0.05, 0.02), 5000, 0)
    metrics = score(square(0.05, 0.001), square(0.05), quick, cloud=cloud).metrics
    assert metrics["chamfer_mm"] == pytest.approx(20, abs=0.1)
    assert metrics["p_10mm"] == 0
    assert metrics["surface_mm"] == pytest.approx(1, abs=1e-4)


def test_sizes_a_thousand_times_apart_suggest_units():
    cloud, _ = random_clouds(0)
    with pytest.raises(AnerfError, match="pred_units=mm"):
        score(1000 * cloud, cloud)
    with pytest.raises(AnerfError, match="truth_units=mm"):
        score(cloud, 1000 * cloud)
    assert score(1000 * cloud, cloud, ScoringProtocol(check_units=False)).metrics["chamfer_mm"] > 1000
    assert score(np.vstack([cloud, [90, 0, 0]]), cloud).metrics["hausdorff_mm"] > 80_000  # Only a stray.


@pytest.mark.parametrize(
    ("prediction", "reason"),
    [
        (np.zeros((0, 3)), "no finite points"),
        (np.zeros((3, 2)), "shape"),
        (Surface(np.zeros((3, 3)), np.array([[0, 1, 2]])), "no area"),
    ],
)
def test_nothing_to_score_is_an_error(prediction, reason):
    with pytest.raises(AnerfError, match=f"the prediction.*{reason}"):
        score(prediction, ORIGIN)


@pytest.mark.parametrize(
    "setting",
    [
        {"voxel": 0},
        {"thresholds": [np.nan]},
        {"box": [0, 0, 0, 1, -1, 1]},
        {"box": [0, 1]},
        {"align": "yes"},
        {"align_scale": True},
        {"max_samples": 10},
    ],
)
def test_bad_protocols_name_the_key(setting):
    with pytest.raises(AnerfError, match=f"protocol.{next(iter(setting))}"):
        ScoringProtocol(**setting)
