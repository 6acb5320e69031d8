"""NeuS's weights against closed forms, and what the model learns. Each bound has a control."""

import copy
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from anerf.configs import load_config
from anerf.errors import AnerfError
from anerf.models.baselines.neus import section_weights
from anerf.rendering.images import render_images
from anerf.stages.config import TrainConfig
from anerf.training.loop import Trainer
from tests import spheres
from tests.spheres import scene_of

SMALL = "model=neus model.rays=512 model.size.resolution=24 model.size.levels=3"
VIEWS = spheres.sphere_views()


def new_trainer(*overrides, steps, views=VIEWS):
    method = load_config(TrainConfig, "train", [*SMALL.split(), *overrides]).method
    torch.manual_seed(0)
    device = torch.device("cpu")
    model = method.build(scene_of(VIEWS, method), "numba", device)
    method.initialise(model, VIEWS)
    return Trainer(model, method.objective(model, views, 0), steps, 0)


def test_a_plane_has_logistic_weights_about_its_zero_at_any_slope():
    ends = torch.linspace(-20, 20, 81, dtype=torch.float64)
    for slope in (1.0, 2.5):
        logits = -slope * (ends - 0.3)
        [weights] = section_weights(logits[None])
        assert_close(weights, -logits.sigmoid().diff(), atol=1e-7, rtol=0)
        assert (weights @ (ends[1:] + ends[:-1]) / 2).item() == pytest.approx(0.3, abs=1e-4)


def test_a_ray_that_passes_by_is_as_opaque_as_its_closest_approach_says():
    [weights] = section_weights(torch.tensor([[2.0, 1.0, 0.5, 1.5, 4.0]]))
    assert weights.sum().item() == pytest.approx(1 - torch.tensor(0.5).sigmoid().item())
    assert not weights[2:].any()


def outline_error(*overrides):
    """In pixels, after training from a shape that is two pixels too fat."""
    trainer = new_trainer("experiment=passive", *overrides, steps=120)
    model = trainer.model
    model.shape.levels[0].data -= 2 * model.scene.pixel_size / model.shape.layout.cell
    list(trainer.run())
    view = VIEWS[0]
    shown = render_images(model, view.camera, view.projector).depth > 0
    return abs(np.sqrt(shown.sum() / np.pi) - np.sqrt(view.mask.sum() / np.pi))


def test_the_outline_brings_the_surface_to_the_masks():
    assert outline_error() < 1 < 1.25 < outline_error("model.weights.outline=0", "model.weights.edges=0")


def test_it_learns_the_dots_and_sharpens_but_cannot_learn_scrambled_ones():
    def trained(views):
        trainer = new_trainer(steps=120, views=views)
        list(trainer.run())
        view, model = VIEWS[0], trainer.model
        error = abs(
            render_images(model, *model.calibrated(view.name, view.camera, view.projector)).on - view.on
        )
        return error[view.outline_distance < -2].mean(), (-model.log_sharpness).exp() / model.scene.pixel_size

    error, blur = trained(VIEWS)
    shuffle = np.random.default_rng(0).permuted
    scrambled = [replace(view, on=view.off + shuffle(view.on - view.off)) for view in VIEWS]
    assert error < 0.03 < trained(scrambled)[0]
    assert blur < 0.4


def test_a_resumed_run_is_the_same_to_the_bit():
    unbroken, resumed = new_trainer(steps=12), new_trainer(steps=12)
    steps = unbroken.run()
    list(islice(steps, 7))
    resumed.restore(copy.deepcopy(unbroken.state()))
    assert list(resumed.run()) == list(steps)
    assert_close(resumed.model.state_dict(), unbroken.model.state_dict(), atol=0, rtol=0)


def test_a_bad_setting_is_named():
    with pytest.raises(AnerfError, match=r"model\.volume\.samples"):
        new_trainer("model.volume.samples=1", steps=1)
