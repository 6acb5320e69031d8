import numpy as np
import pytest
from scipy.spatial import KDTree

from anerf.evaluation import ScoringProtocol, score
from anerf.evaluation.shared_grid import OFFSETS
from anerf.geometry.sampling import sample_surface_independently
from benchmarks.ranking import ball, figures


def by_definition(clouds, voxel=0.003):
    def voxels(points, offset):
        cells = np.floor(points / voxel - offset) @ [1e8, 1e4, 1]
        _, cell, counts = np.unique(cells, return_inverse=True, return_counts=True)
        return np.stack([np.bincount(cell, axis) / counts for axis in points.T], 1)

    pairs = [[voxels(cloud, offset) for cloud in clouds] for offset in OFFSETS]
    return 1000 * np.mean([KDTree(b).query(a)[0].mean() for pair in pairs for a, b in (pair, pair[::-1])])


def test_it_ranks_as_surface_mm_where_chamfer_mm_does_not():
    rows = figures(ScoringProtocol(min_samples=40_000, max_samples=40_000), radius=0.02)
    surface, chamfer, shared = np.argsort(rows, 0).T.tolist()
    assert shared == surface != chamfer


def test_a_small_cloud_is_measured_whole():
    clouds = [np.random.default_rng(seed).normal(0, 0.004, (1500, 3)) for seed in (0, 1)]
    assert score(*clouds).metrics["shared_chamfer_mm"] == pytest.approx(by_definition(clouds))


def test_a_large_scene_keeps_its_far_points_though_only_some_blocks_are_measured():
    predicted, true = (sample_surface_independently(ball(0.3), 250_000, seed).points for seed in (0, 1))
    predicted = np.vstack([predicted, np.random.default_rng(0).normal(-0.7, 0.01, (60, 3))])
    metrics, exact = score(predicted, true).metrics, by_definition([predicted, true])
    assert metrics["shared_chamfer_mm"] == pytest.approx(exact, rel=0.02)
    assert metrics["chamfer_mm"] > 1.05 * exact
