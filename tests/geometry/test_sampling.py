import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

from anerf.errors import AnerfError
from anerf.geometry.sampling import sample_surface, sample_surface_independently, surface_area
from anerf.geometry.surface import Surface

SAMPLERS = [sample_surface, sample_surface_independently]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_samples_follow_area_not_face_count(sampler):
    corners = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [3, 0, 1], [0, 3, 1.0]])
    mesh = Surface(corners, np.array([[0, 1, 2], [0, 0, 1], [3, 4, 5]]))
    samples = sampler(mesh, 50_000, 0)
    upper = samples.points[samples.points[:, 2] > 0.5]
    assert surface_area(mesh) == pytest.approx(5)
    assert len(upper) / 50_000 == pytest.approx(0.9, abs=0.005)
    np.testing.assert_allclose(upper.mean(0), [1, 1, 1], atol=0.02)
    assert upper.min() >= 0
    assert upper[:, :2].sum(1).max() <= 3
    assert (samples.normals == [0, 0, 1]).all()


@pytest.mark.parametrize("subdivisions", [1, 5])
def test_spacing_is_even_whatever_the_size_and_order_of_the_faces(subdivisions):
    ball = trimesh.creation.icosphere(subdivisions)
    mesh = Surface(np.array(ball.vertices), np.random.default_rng(0).permutation(ball.faces))
    probes = sample_surface_independently(mesh, 20_000, 1).points
    even, clumped = (KDTree(sampler(mesh, 5000, 0).points).query(probes)[0] for sampler in SAMPLERS)
    assert np.percentile(even, 99) < 0.8 * np.percentile(clumped, 99)


def test_vertex_normals_are_interpolated():
    ball = trimesh.creation.icosphere(1)
    samples = sample_surface(Surface(np.array(ball.vertices), ball.faces, np.array(ball.vertices)), 500, 0)
    radial = samples.points / np.linalg.norm(samples.points, axis=1, keepdims=True)
    np.testing.assert_allclose(samples.normals, radial, atol=1e-6)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_the_seed_decides_the_samples(sampler):
    mesh = Surface(np.eye(3), np.array([[0, 1, 2]]))
    first, again, other = (sampler(mesh, 10, seed).points for seed in (0, 0, 1))
    assert (first == again).all()
    assert not np.allclose(first, other)


def test_a_mesh_without_area_is_refused():
    with pytest.raises(AnerfError, match="no area"):
        sample_surface(Surface(np.ones((3, 3)), np.array([[0, 1, 2]])), 10, 0)
