"""Every kernel against its torch twin: values, and gradients under random upstream gradients."""

import pytest
import torch
from torch.testing import assert_close

from anerf.kernels.cases import CASES, values_and_gradients
from anerf.kernels.spline import sample_spline
from anerf.kernels.subdivide import subdivide_and_add
from anerf.kernels.trace import is_blocked, trace


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", CASES)
def test_kernel_matches_twin(name, seed, device):
    kernel, tolerance = values_and_gradients(name, "numba", device, seed), CASES[name].tolerance
    assert_close(kernel, values_and_gradients(name, "torch", "cpu", seed), atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("name", CASES)
def test_thread_count_changes_no_bit(name):
    before = torch.get_num_threads()
    results = []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        results.append(values_and_gradients(name, "numba", "cpu", 0))
    torch.set_num_threads(before)
    assert_close(*results, atol=0, rtol=0)


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_spline_gradient_is_the_derivative_of_its_value(backend):
    torch.manual_seed(0)
    grid, points = torch.randn(8, 8, 8), 1 + 5 * torch.rand(100, 3)
    differences = [
        (sample_spline(grid, points + step, backend)[0] - sample_spline(grid, points - step, backend)[0])
        / 2e-3
        for step in 1e-3 * torch.eye(3)
    ]
    assert_close(sample_spline(grid, points, backend)[1], torch.stack(differences, 1), atol=3e-3, rtol=0)


def test_subdivision_keeps_the_spline():
    torch.manual_seed(0)
    coarse, points = torch.randn(6, 7, 8), 0.5 + 4 * torch.rand(200, 3)
    fine = subdivide_and_add(coarse, torch.zeros(12, 14, 16), "numba")
    assert_close(sample_spline(fine, 2 * points + 0.5, "numba")[0], sample_spline(coarse, points, "numba")[0])


def rays_at_a_sphere(count=300):
    torch.manual_seed(0)
    centre, radius = torch.tensor([15.2, 17.1, 14.6]), 10.0
    cells = torch.stack(torch.meshgrid(*map(torch.arange, (32, 36, 30)), indexing="ij"), -1)
    origins = centre + 60 * torch.nn.functional.normalize(torch.randn(count, 3))
    directions = torch.nn.functional.normalize(centre + 6 * torch.randn(count, 3) - origins)
    along = ((centre - origins) * directions).sum(1)
    passing = (origins + along[:, None] * directions - centre).norm(dim=1)
    return (cells - centre).norm(dim=-1) - radius, origins, directions, along, passing


@pytest.mark.parametrize("level", [0.0, -1.0])
@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_trace_finds_a_sphere_and_the_closest_approach_to_it(backend, level, device):
    grid, origins, directions, along, passing = rays_at_a_sphere()
    radius = 10 + level - 0.17 / (10 + level)  # Interpolation shrinks it.
    inputs = (x.to(device) for x in (grid, origins, directions))
    distances, hits = (x.cpu() for x in trace(*inputs, level, backend))
    inside, near_miss = passing < radius - 0.2, (passing > radius + 0.05) & (passing < radius + 1.5)
    assert min(inside.sum(), near_miss.sum()) > 10
    assert hits[inside].all() and not hits[passing > radius + 0.05].any()
    assert_close(distances[inside], (along - (radius**2 - passing**2).sqrt())[inside], atol=0.06, rtol=0)
    assert_close(distances[near_miss], along[near_miss], atol=0.7, rtol=0)


def test_trace_ends_on_nans_and_on_rays_that_never_enter():
    grid = torch.full((8, 8, 8), torch.nan)
    origins = torch.tensor([[-5.0, 4, 4], [-5, 40, 4], [torch.nan, 4, 4]])
    _, hits = trace(grid, origins, torch.tensor([[1.0, 0, 0]] * 3), 0.0, "numba")
    assert not hits.any()


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_shadows_fall_behind_a_sphere(backend, device):
    grid, origins, directions, along, passing = rays_at_a_sphere()
    starts = origins + (along - 12)[:, None] * directions
    asked = torch.arange(len(starts)) % 4 > 0
    blocked = is_blocked(*(x.to(device) for x in (grid, starts, directions, asked)), backend).cpu()
    assert blocked[asked & (passing < 9.7)].all() and not blocked[~asked | (passing > 10)].any()
    assert not is_blocked(*(x.to(device) for x in (grid, starts, -directions, asked)), backend).any()


def test_trace_matches_twin(device):
    grid, origins, directions, _, passing = rays_at_a_sphere()
    distances, hits = (
        x.cpu() for x in trace(*(x.to(device) for x in (grid, origins, directions)), 0.0, "numba")
    )
    twin_distances, twin_hits = trace(grid, origins, directions, 0.0, "torch")
    assert torch.equal(hits, twin_hits)
    assert_close(distances[passing < 9], twin_distances[passing < 9], atol=0.03, rtol=0)
