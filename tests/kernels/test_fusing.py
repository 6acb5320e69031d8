"""A fused function gives what it gives in plain torch, and so do its gradients."""

from dataclasses import dataclass

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.special import ndtr
from torch.testing import assert_close

from anerf.fields.ambient import AmbientRadiance
from anerf.fields.mlp import SmallMlp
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
        ("log", torch.cat([torch.logspace(-36, 36, 999), torch.tensor([0, -1])])),
        ("atan", torch.linspace(-99, 99, 9999).sinh()),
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


def test_a_gradient_can_be_differentiated_again():
    torch.manual_seed(0)
    ways, weights = torch.randn(20, 3, requires_grad=True), torch.randn(3, requires_grad=True)
    inner = fused(unit)

    def formula(first, second, scale, *, weights):
        return dot(inner(first), second * weights).atan() * scale, first > 0

    def outcome(function):
        values = function(ways, ways, 2.0, weights=weights)[0]
        (slopes,) = torch.autograd.grad(values.sum(), ways, create_graph=True)
        return slopes, *torch.autograd.grad(values.mean() + slopes.square().sum(), (ways, weights))

    found = outcome(fused(formula))
    use_backend("torch")
    assert_close(found, outcome(formula), rtol=1e-4, atol=1e-4)


def test_a_gradient_of_zeros_may_have_no_memory():
    values = torch.ones(20, requires_grad=True)
    fused(lambda values: values * values)(values).sgn().backward(torch.ones(20))
    assert_close(values.grad, torch.zeros(20))


def test_truth_values_stay_so():
    def formula(flags):
        first, second = flags.unbind(1)
        return first + second, torch.stack([second, first], 1).unflatten(1, (1, 2)).flatten(1).split(
            [1, 1], 1
        )

    flags = torch.arange(40).view(20, 2) % 3 > 0
    assert_close(fused(formula)(flags), formula(flags))


def test_what_follows_nothing_that_learns_needs_no_gradient():
    values = torch.ones(20, requires_grad=True)
    doubled, still = fused(lambda values: (2 * values, values.detach() + 1))(values)
    assert doubled.requires_grad and not still.requires_grad


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda values, level: values if level > 1 else -values, "cannot branch"),
        (lambda values, level: values if level == 2 else -values, "compares only"),
        (lambda values, level: values * (values != 0), "compares only"),
        (lambda values, level: values * torch.ones(1), "as an argument"),
        (lambda values, level: values.sum(0), "first axis"),
    ],
)
def test_what_would_be_wrong_for_another_batch_is_refused(function, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fused(function)(torch.ones(20), 2.0)


def test_a_plugins_own_network_is_called():
    class Raised(SmallMlp):
        def forward(self, inputs):
            return super().forward(inputs) + 1

    radiance, inputs = AmbientRadiance(2, 8), (torch.ones(20, 2), torch.ones(20, 3), torch.ones(20, 3))
    assert_close(radiance(*inputs), torch.ones(20))
    radiance.mlp = Raised(8, 8, 1)
    assert_close(radiance(*inputs), torch.ones(20).exp())
