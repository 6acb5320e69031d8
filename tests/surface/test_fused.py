"""The fused step against `SurfaceObjective`: every loss, every gradient, and the state it updates."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from anerf.configs import load_config
from anerf.kernels.launch import available_threads, use_threads
from anerf.light.reflectance import Reflectance
from anerf.models.surface.objective import SurfaceObjective
from anerf.stages.config import TrainConfig
from anerf.training.fused.objective import FusedObjective
from anerf.training.loop import Trainer
from anerf.training.survey import survey_scene
from tests.spheres import sphere_views

TINY = "model.rays=100 model.size.resolution=16 model.size.levels=2 model.size.feature_resolution=5"
CASES = {"active": [], "passive": ["experiment=passive"], "no_brdf": ["experiment=no_brdf"]}


def rumpled(overrides, device):
    """A sphere with a pillar that shades it, clipped pixels, and every parameter off its start."""
    method = load_config(TrainConfig, "train", [*TINY.split(), *overrides]).method
    views = [replace(view, saturated=view.on > 0.55) for view in sphere_views(4, baseline=0.15)]
    torch.manual_seed(0)
    model = method.build(survey_scene(views), "numba", torch.device("cpu"))
    method.initialise(model, views)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            is_rig = name.startswith("calibration") or name == "shape.inflation"
            parameter += (0.02 if is_rig else 0.15) * torch.randn(parameter.shape)
        model.shape.levels[-1][4:9, 11:] += 3
        model.mask_misfit.copy_(torch.tensor([0.1, 0.35, 0.4, 0.9]))
    return method, model.to(device), views


def one_step(overrides, device, fused):
    method, model, views = rumpled(overrides, device)
    objective = method.objective(model, views, seed=3)
    assert isinstance(objective, FusedObjective)
    losses = (objective if fused else objective.twin).losses(7, 0.45, None)
    if not fused:
        sum(losses.values()).backward()
    gradients = {
        name: torch.zeros_like(one) if one.grad is None else one.grad
        for name, one in model.named_parameters()
    }
    return {
        name: value.detach().cpu()
        for name, value in (losses | gradients | {"misfit": model.mask_misfit}).items()
    }


@pytest.mark.parametrize("case", CASES)
def test_fused_step_matches_twin(case, device):
    fused, twin = one_step(CASES[case], device, fused=True), one_step(CASES[case], "cpu", fused=False)
    assert list(fused) == list(twin)
    assert case == "passive" or all(value.any() for value in twin.values()), "every term takes part"
    for name, expected in twin.items():
        scale = float(expected.abs().max())
        assert_close(
            fused[name], expected, rtol=0, atol=1e-3 * scale + 1e-8, msg=lambda text, n=name: f"{n}: {text}"
        )


@pytest.mark.skipif(available_threads() < 2, reason="needs two cores")
def test_thread_count_changes_no_bit_of_a_step():
    before, results = torch.get_num_threads(), []
    for threads in (1, 2):
        use_threads(threads)
        results.append(one_step(["model.rays=1000"], "cpu", fused=True))
    use_threads(before)
    assert_close(*results, atol=0, rtol=0)


def test_a_model_with_its_own_part_trains_that_part():
    class Tinted(Reflectance):
        def __init__(self):
            super().__init__(features=3, width=8, brdf=True)
            self.tint = torch.nn.Parameter(torch.ones(()))

        def forward(self, *inputs):
            gain, bounce = super().forward(*inputs)
            return self.tint * gain, bounce

    method, model, views = rumpled([], "cpu")
    model.reflectance = Tinted()
    objective = method.objective(model, views, seed=0)
    assert isinstance(objective, SurfaceObjective)
    next(Trainer(model, objective, steps=10, seed=0).run())
    assert model.reflectance.tint != 1
