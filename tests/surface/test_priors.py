"""What holds the surface where the dots do not: fairness, rounding, the fence, and effort."""

from types import SimpleNamespace

import pytest
import torch

from anerf.configs import load_config
from anerf.geometry.vectors import unit
from anerf.stages.config import TrainConfig
from anerf.training.loop import Trainer
from anerf.training.objective import ParameterGroup
from anerf.training.surface.batch import Chords
from anerf.training.surface.losses import fairness
from anerf.training.surface.silhouettes import rounding
from tests.spheres import scene_of, sphere_views

CPU = torch.device("cpu")


def with_gradient(distance):
    def field(points):
        with torch.enable_grad():
            points = points.clone().requires_grad_()
            values = distance(points)
            return values.detach(), torch.autograd.grad(values.sum(), points)[0]

    return field


def fairness_of(distance, plainness=1.0):
    """In pixels, about a ball of radius 40."""
    field, generator = with_gradient(distance), torch.Generator().manual_seed(0)
    normals, jitters = (
        unit(torch.randn(500, 3, generator=generator)),
        torch.randn(500, 3, generator=generator),
    )
    offset = 4 * torch.linalg.cross(jitters, normals)
    (near, near_slope), (far, far_slope) = field(40 * normals), field(40 * normals + offset)
    chords = Chords(offset, far - near, (near_slope + far_slope) / 2, torch.tensor(plainness))
    model = SimpleNamespace(scene=SimpleNamespace(pixel_size=1.0))
    return float(fairness(SimpleNamespace(chords=chords, model=model, scarcity=1, prior_strength=1), 0.03))


def test_fairness_spares_a_ball_and_relief_that_shows_but_not_bumps():
    def bumpy(p):
        return p.norm(dim=1) - 40 + 0.3 * p.sin().prod(1)

    flat = fairness_of(lambda p: p[:, 0])
    assert fairness_of(lambda p: p.norm(dim=1) - 40) < 1.05 * flat
    assert fairness_of(bumpy) > 4 * flat and fairness_of(bumpy, plainness=0.0) == 0


def test_a_rounded_edge_gets_credit_but_not_a_twig_or_a_ball():
    def credit(distance):
        at, outwards = torch.zeros(1, 3), torch.tensor([[0.5**0.5, 0.5**0.5, 0]])
        return float(rounding(with_gradient(distance), at, distance(at), outwards, blur=1.0))

    def edge(p):  # Of radius 1.5, as the twig is.
        q = p[:, :2] + 1.5 * 0.5**0.5
        return (q.relu() + 1e-9).norm(dim=1) + q.amax(1).clamp(max=0) - 1.5

    assert credit(edge) > 0.15
    assert credit(lambda p: (p[:, :2] + 1.5 * 0.5**0.5).norm(dim=1) - 1.5) < 0.01
    assert credit(lambda p: (p + torch.tensor([30, 30, 0.0])).norm(dim=1) - 30 * 2**0.5) < 0.01


def objective_on(views, *overrides):
    small = "model.size.resolution=24", "model.size.levels=2", "model.scales.mask_slack=1"
    method = load_config(TrainConfig, "train", [*small, *overrides]).method
    model = method.build(scene_of(views, method), "numba", CPU)
    method.initialise(model, views)
    return method.objective(model, views, 0)


def test_a_speck_outside_the_masks_is_removed_and_the_object_is_not():
    objective = objective_on(sphere_views())
    shape = objective.model.shape
    before = shape().grid.detach().clone()
    shape.levels[-1].data[1, 1, 1] = -1
    for hook in objective.hooks:
        hook(0, 0.0)
    assert torch.equal(shape().grid < 0, before < 0)


def test_effort_grows_with_many_pixels_up_to_its_limit():
    def effort(*overrides):
        return objective_on(sphere_views(24), *overrides).effort(0.5)

    assert effort() == 1 and 1.3 < effort("model.rays=64") < 2.2
    assert effort("model.rays=64", "model.most_effort=1.1") == 1.1


@pytest.mark.parametrize("pixels_a_window", [0, 0.08, 1])
def test_effort_follows_how_far_the_surface_moves(pixels_a_window):
    objective = objective_on(sphere_views())
    model = objective.model
    for step in range(45):
        model.shape.inflation.data -= pixels_a_window / 5 * model.scene.pixel_size
        objective.convergence.look(step, step / 100)
        if step == 25:
            assert objective.effort(0.25) == 1, "one window says nothing"
    assert objective.convergence.movement == pytest.approx(pixels_a_window, rel=0.25)
    low, high = {0: (1, 1), 0.08: (1.2, 2), 1: (5, 5)}[pixels_a_window]
    assert low <= objective.effort(0.5) <= high


def test_a_step_takes_its_effort_in_updates_that_all_draw_anew():
    model, asked = torch.nn.Linear(1, 1), []
    objective = SimpleNamespace(
        parameter_groups=lambda: [ParameterGroup(model.parameters(), lambda _: 0.1)],
        losses=lambda step, *_: asked.append(step) or {"loss": model.weight.square().sum()},
        effort=lambda _: 1.5,
    )
    assert len(list(Trainer(model, objective, 100, 0).run())) == 100
    assert len(set(asked)) == len(asked) == pytest.approx(150, abs=2)
