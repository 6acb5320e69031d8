from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from anerf.errors import AnerfError
from anerf.evaluation import score
from anerf.geometry.sampling import sample_surface


@pytest.fixture
def potato(sphere):
    """About 0.12 m across, with no symmetry."""
    ball = sphere(1)
    centres = np.random.default_rng(3).normal(size=(9, 3))
    centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    bumps = np.exp(12 * (ball.points @ centres.T - 1)) @ np.linspace(-0.3, 0.7, 9)
    return replace(ball, points=ball.points * (1 + bumps[:, None]) * [0.06, 0.045, 0.035])


def moved(points, degrees, shift, scale=1.0):
    return scale * Rotation.from_rotvec(np.radians(degrees) * np.array([2, -1, 2]) / 3).apply(points) + shift


def misplacement_mm(metrics, points, originals):
    transform = np.array(metrics["registration"]["transform"])
    return 1000 * np.linalg.norm(points @ transform[:3, :3].T + transform[:3, 3] - originals, axis=1).max()


@pytest.mark.parametrize(("align", "degrees", "shift"), [("icp", 10, 0.005), ("global", 140, 3.0)])
@pytest.mark.parametrize("flaw", ["none", "noise", "prediction lacks a third", "truth lacks a third"])
def test_a_rigid_motion_is_recovered(potato, quick, align, degrees, shift, flaw):
    originals = truth = sample_surface(potato, 2500, 0).points
    two_thirds = originals[originals[:, 0] < np.quantile(originals[:, 0], 2 / 3)]
    originals = two_thirds if flaw == "prediction lacks a third" else originals
    truth = two_thirds if flaw == "truth lacks a third" else truth
    displaced = moved(originals, degrees, shift)
    noise = np.random.default_rng(0).normal(0, 3e-4, displaced.shape) * (flaw == "noise")
    metrics = score(displaced + noise, truth, replace(quick, align=align)).metrics
    assert misplacement_mm(metrics, displaced, originals) < (0.15 if flaw == "noise" else 0.001)
    report = metrics["registration"]
    assert report["fitness"] == pytest.approx(0.68 if flaw == "truth lacks a third" else 1, abs=0.02)
    assert report["scale"] == pytest.approx(1)
    assert report["iterations"] >= 3
    if flaw == "noise":
        assert report["rmsd_mm"] == pytest.approx(0.3 * 3**0.5, rel=0.05)


@pytest.mark.parametrize(("align", "degrees", "scale"), [("icp", 5, 1.05), ("global", 100, 1000)])
def test_scale_is_recovered_against_a_mesh(potato, quick, align, degrees, scale):
    originals = sample_surface(potato, 3000, 1).points
    displaced = moved(originals, degrees, 0.002, scale)
    metrics = score(displaced, potato, replace(quick, align=align, align_scale=True)).metrics
    assert metrics["registration"]["scale"] == pytest.approx(1 / scale, rel=1e-4)
    assert misplacement_mm(metrics, displaced, originals) < 0.01


def test_a_mesh_far_from_the_origin_is_aligned_only_on_request(potato, quick):
    truth = replace(potato, points=potato.points + 4e5)
    prediction = replace(potato, points=moved(potato.points, 4, 4e5 + 0.003))
    assert score(prediction, truth, quick).metrics["surface_mm"] > 1
    assert score(prediction, truth, replace(quick, align="icp")).metrics["surface_mm"] < 0.001


def test_a_flat_wall_does_not_slide(square, quick):
    metrics = score(square(0.05, 0.002), square(0.1), replace(quick, align="icp")).metrics
    expected = np.eye(4)
    expected[2, 3] = -0.002
    np.testing.assert_allclose(metrics["registration"]["transform"], expected, atol=1e-6)


def test_a_single_point_cannot_be_registered(potato, quick):
    with pytest.raises(AnerfError, match="too few distinct points"):
        score(np.zeros((1, 3)), potato, replace(quick, align="icp"))
