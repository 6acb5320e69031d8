"""A fused function gives what it gives in plain torch, and so do its gradients."""

from dataclasses import dataclass

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.special import ndtr
from torch.testing import assert_close

from anerf.geometry.vectors import dot, side_by_side, unit
from anerf.kernels.fusing import fused, use_backend


@pytest.fixture(autouse=True)
def _compiled():
    use_backend("numba")


@dataclass(frozen=True)
class Parts:
    ways: torch.Tensor
    flags: torch.Tensor
    indices: torch.Tensor


def mixed(parts, values, scale, is_turned, *, weights):
    ways = torch.linalg.cross(parts.ways, parts.ways.detach().exp()) if is_turned else unit(parts.ways)
    hidden = torch.addmm(weights[:, :1], weights, side_by_side([ways, values]).T).relu().T
    with torch.no_grad():
        still = values * values
    blend = hidden.sum(1).lerp(values.abs().log1p(), ndtr(values)).clamp(-1, scale) * still
    return Parts(ways / scale, parts.flags & ~(values > 0), None), blend.where(
        parts.flags, dot(ways, ways).atan()
    )


FUSED = fused(mixed)


@settings(deadline=None, max_examples=25, derandomize=True)
@given(st.integers(1, 1500), st.booleans(), st.booleans(), st.floats(0.5, 3), st.integers(0, 9))
def test_any_count_and_layout_gives_the_same_values_and_gradients(count, is_turned, by_rows, scale, seed):
    torch.manual_seed(seed)
    ways = torch.randn(count, 3) if by_rows else torch.randn(3, count + 5)[:, 5:].T
    learned = [one.requires_grad_() for one in (ways, torch.randn(2 * count)[::2], torch.randn(5, 4))]
    parts, pulls = Parts(ways, torch.rand(count) < 0.7, torch.arange(count)), torch.randn(count)

    def outcome(function):
        changed, blend = function(parts, learned[1], scale, is_turned, weights=learned[2])
        assert ("Fused" in blend.grad_fn.name()) == (function is FUSED and count >= 16)
        total = (blend * pulls).sum() + changed.ways.sum()
        return changed.ways, changed.flags, blend, *torch.autograd.grad(total, learned)

    assert_close(outcome(FUSED), outcome(mixed), rtol=1e-3, atol=2e-4)


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("exp", torch.linspace(-80, 88, 999)),
        ("log", torch.logspace(-36, 36, 999)),
        ("atan", torch.linspace(-9, 9, 999).sinh()),
        ("sqrt", torch.logspace(-30, 30, 999)),
    ],
)
def test_functions_are_as_exact_as_floats_are_and_keep_a_nan(name, inputs):
    inputs = torch.cat([inputs, torch.tensor([torch.nan])])
    found = fused(lambda values: getattr(values, name)().relu().clamp(max=1e38) + getattr(values, name)())(
        inputs
    )
    expected = getattr(inputs, name)()
    assert_close(found, expected.relu().clamp(max=1e38) + expected, rtol=1e-6, atol=1e-6, equal_nan=True)


def test_what_follows_nothing_that_learns_needs_no_gradient():
    values = torch.ones(20, requires_grad=True)
    doubled, still = fused(lambda values: (2 * values, values.detach() + 1))(values)
    assert doubled.requires_grad and not still.requires_grad


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda values, level: values if level > 1 else -values, "cannot branch"),
        (lambda values, level: values * torch.ones(1), "as an argument"),
        (lambda values, level: values.sum(0), "first axis"),
    ],
)
def test_what_would_be_wrong_for_another_batch_is_refused(function, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fused(function)(torch.ones(20), 2.0)
