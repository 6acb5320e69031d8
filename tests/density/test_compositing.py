"""Volume rendering against closed forms."""

import math

import pytest
import torch
from torch.testing import assert_close

from anerf.models.paper.compositing import accumulate, composite, composite_between, surface_distance
from anerf.models.paper.model import inverse_distribution
from anerf.training.losses import distortion

STEP = 1e-3
DISTANCES = (torch.arange(1000.0)[None] + 0.5) * STEP


def through(densities):
    return composite(DISTANCES.to(densities), torch.full_like(densities, STEP), densities)


def test_even_fog_follows_beer_lambert(device):
    samples = through(torch.full_like(DISTANCES, 3.0, device=device))
    opacity = 1 - math.exp(-3)
    assert samples.weights.sum().item() == pytest.approx(opacity, rel=1e-4)
    assert_close(samples.weights.cpu(), 3 * STEP * (-3 * DISTANCES).exp(), rtol=1e-3, atol=0)
    mean = 1 / 3 - math.exp(-3) / opacity
    assert surface_distance(samples, "expected", 0)[0].item() == pytest.approx(mean, rel=1e-4)


def test_a_veil_before_a_wall_in_every_depth_mode():
    veil, wall = (DISTANCES > 0.2) & (DISTANCES < 0.3), DISTANCES > 0.7
    samples = through(veil * 10 * math.log(2) + wall * 1e5)
    assert accumulate(samples.weights, 0.2 * veil + 0.8 * wall).item() == pytest.approx(0.5, abs=1e-4)
    in_veil = 0.2 + 0.1 * (1 / math.log(2) - 1)
    for mode, threshold, expected in [
        ("heaviest", 0, 0.7),
        ("expected", 0, (in_veil + 0.7) / 2),
        ("threshold", 5, 0.2),
        ("threshold", 50, 0.7),
    ]:
        distance, found = surface_distance(samples, mode, threshold)
        assert found.item() and distance.item() == pytest.approx(expected, abs=STEP)
    assert not surface_distance(samples, "threshold", 1e6)[1].item()


@pytest.mark.parametrize("slope", [-3.0, 0.0, 2.0, 40.0])
def test_one_exponential_section_matches_a_thousand_constant_ones(slope):
    def log_density(distances):
        return 0.5 + slope * (distances - 0.37)

    fine, ends = through(log_density(DISTANCES).exp()), torch.tensor([[0.0, 1.0]])
    samples, of_ends = composite_between(ends, torch.ones(1, 1), log_density(ends))
    median = DISTANCES[fine.weights.cumsum(1) >= fine.weights.sum() / 2][0]
    assert samples.weights.item() == pytest.approx(fine.weights.sum().item(), abs=2e-3)
    assert samples.distances.item() == pytest.approx(median.item(), abs=3 * STEP)
    assert_close(accumulate(of_ends, ends), accumulate(samples.weights, samples.distances))


def test_a_sharp_wall_moves_smoothly_between_samples_and_across_a_gap():
    ends, wall = torch.tensor([[0.0, 1, 7, 8]]), torch.tensor(6.3, requires_grad=True)
    log_densities = (500 * (ends.clamp(min=6) - wall)).clamp(max=400)
    distance, _ = surface_distance(composite_between(ends, torch.ones(1, 1), log_densities)[0], "expected", 0)
    assert distance.item() == pytest.approx(6.3, abs=0.02)
    assert torch.autograd.grad(distance, wall)[0].item() == pytest.approx(1, abs=0.01)


def test_distortion_is_the_sum_over_pairs():
    torch.manual_seed(0)
    distances, lengths = 3 + torch.rand(5, 9).cumsum(1), 0.1 * torch.rand(5, 9)
    samples = composite(distances, lengths, 8 * torch.rand(5, 9))
    w = samples.weights
    pairs = w[:, :, None] * w[:, None] * (distances[:, :, None] - distances[:, None]).abs()
    assert_close(distortion(w, samples.distances, lengths), pairs.sum((1, 2)) + (w**2 * lengths).sum(1) / 3)


def test_fine_samples_are_the_quantiles_of_the_coarse_weights():
    edges, masses = torch.tensor([[0.0, 1, 2, 4]]), torch.tensor([[1.0, 0, 3]])
    placed = inverse_distribution(edges, masses, torch.tensor([[0, 0.125, 0.625, 1]]))
    assert_close(placed, torch.tensor([[0, 0.5, 3, 4]]))
