"""What each stage may update, what the pattern tells, and that training resumes."""

import copy
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from anerf.configs import load_config
from anerf.errors import AnerfError
from anerf.geometry.rays import Rig
from anerf.models.paper.model import BilinearPattern
from anerf.rendering.images import render_images
from anerf.stages.config import TrainConfig
from tests.spheres import scene_of

PAPER_STAGES = ("model.stages.brdf=0.08", "model.stages.joint=0.16")


def parts_moved_by(trainer, loss, progress):
    model = trainer.model
    model.zero_grad()
    model.requires_grad_()
    trainer.objective.losses(1, progress, torch.Generator().manual_seed(0))[loss].backward()
    moved = {name for name, p in model.named_parameters() if p.grad is not None and p.grad.any()}
    return {name.split(".")[0] for name in moved} - {"stray_light"}


@pytest.mark.parametrize(
    ("model", "geometry", "moved_by_off"),
    [("activenerf", {"field", "features"}, {"field", "features", "radiance"}), ("paper", {"fine"}, {"fine"})],
)
def test_what_each_stage_may_update(new_trainer, model, geometry, moved_by_off):
    trainer = new_trainer(model, *PAPER_STAGES)
    # The heads start at zero, which would hide a gradient that leaks through them.
    for parameter in trainer.model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    if model == "paper":
        trainer.model.fine.raw_density.bias.data.fill_(1.0)
    assert parts_moved_by(trainer, "active", 0.07) == {"pattern"}
    assert parts_moved_by(trainer, "active", 0.15) == {"pattern", "brdf"}
    assert parts_moved_by(trainer, "active", 0.16) == {"pattern", "brdf", *geometry}
    for progress in (0.07, 0.15, 0.16):
        assert parts_moved_by(trainer, "ambient", progress) == moved_by_off


@pytest.mark.parametrize("baseline", [0.0, 0.06])
def test_the_pattern_tells_depth_only_with_a_baseline(sphere_views, baseline):
    scene = scene_of(sphere_views(baseline=baseline))
    torch.manual_seed(0)
    pattern = BilinearPattern(scene.pattern_window, 2, 0.0)
    pattern.texels.data.normal_()
    rig = Rig(scene.cameras, scene.projectors, scene.bounds)
    rays = rig.rays(torch.arange(60) % 6, 15 + 10 * torch.rand(60, 2))
    distances = (scene.camera_distance - torch.rand(60, 4)).requires_grad_()
    [slopes] = torch.autograd.grad(pattern(rays.seen_from_projector(distances)).sum(), distances)
    if baseline:
        assert slopes.abs().median() > 0.5
    else:
        assert slopes.abs().max() < 1e-4


def test_the_pattern_is_a_softplus_read_bilinearly(scene):
    pattern = BilinearPattern(scene.pattern_window, 2, 0.0)
    pattern.texels.data[3, 5] = 1.0
    lit, dark = np.log1p(np.exp(5)) / 5, np.log(2) / 5
    values = pattern.read(torch.tensor([[5, 3], [5.25, 3.5], [3, 5]]))
    assert values.tolist() == pytest.approx([lit, 0.375 * lit + 0.625 * dark, dark], abs=1e-5)


@pytest.mark.parametrize("model", ["activenerf", "paper"])
def test_passive_never_reads_the_on_images(new_trainer, sphere_views, model):
    views = sphere_views(masked=False)
    scene, states = new_trainer(model, "experiment=passive", views=views).model.scene, []
    for shown in (views, [replace(view, on=view.on[::-1]) for view in views]):
        trainer = new_trainer(model, "experiment=passive", views=shown, scene=scene, steps=3)
        assert all("active" not in losses for losses in trainer.run())
        states.append(trainer.model.state_dict())
    assert trainer.model.pattern is None and trainer.model.brdf is None
    assert_close(*states, atol=0, rtol=0)


@pytest.mark.parametrize("model", ["activenerf", "paper"])
def test_no_brdf_drops_the_head_and_keeps_the_pattern(new_trainer, model):
    trainer = new_trainer(model, "experiment=no_brdf")
    assert trainer.model.brdf is None
    assert parts_moved_by(trainer, "active", 0.0) == {"pattern"}


@pytest.mark.parametrize("model", ["activenerf", "paper"])
def test_a_resumed_run_is_the_same_to_the_bit(new_trainer, model):
    unbroken, resumed = new_trainer(model, steps=45), new_trainer(model, steps=45)
    steps = unbroken.run()
    list(islice(steps, 37))  # Between two refreshes of the occupancy grid.
    resumed.restore(copy.deepcopy(unbroken.state()))
    assert list(resumed.run()) == list(steps)
    assert_close(resumed.model.state_dict(), unbroken.model.state_dict(), atol=0, rtol=0)


def test_a_checkpoint_renders_alike_on_every_back_end(new_trainer, views, device):
    trained, other = (
        new_trainer("activenerf", steps=40, device=device),
        new_trainer("activenerf", backend="torch"),
    )
    list(trained.run())
    other.model.load_state_dict(trained.model.state_dict())
    first, second = (render_images(t.model, views[0].camera, views[0].projector) for t in (trained, other))
    assert first.on.max() > 0.2
    # Not the largest difference: rounding may put a step in the next cell.
    assert np.percentile(abs(first.on - second.on), 98) < 1e-3


def test_the_paper_preset_has_the_authors_sizes(scene, views):
    config = load_config(TrainConfig, "train", ["model=paper"])
    model = config.method.build(scene, "numba", torch.device("cpu"))
    assert (config.train.steps, config.model.rays) == (250_000, 1024)
    assert (config.extract.fusion.truncation, config.extract.fusion.least_views) == (8, 4)
    for network, directions in ((model.coarse, 27), (model.fine, 27), (model.brdf, 54)):
        inputs = [layer.in_features for layer in (network.first, *network.layers, network.directional)]
        assert inputs == [63, 128, 128, 128, 191, 128, 128, 191, 128 + directions]
        assert network.directional.out_features == 64
    assert model.pattern.texels.shape == (80, 100)
    rays = Rig(scene.cameras, scene.projectors, scene.bounds).rays(torch.tensor([0]), torch.zeros(1, 2))
    depths = model.sample(rays).distances[0] * rays.z_per_distance * scene.bounds.scale
    assert len(depths) == 128 and depths[[0, -1]].tolist() == pytest.approx([0.01, 4], rel=1e-4)
    [group] = config.method.objective(model, views, 0).parameter_groups()
    assert [group.rate(0), group.rate(1)] == pytest.approx([1e-3, 1e-4])


@pytest.mark.parametrize(
    ("model", "override"),
    [
        ("activenerf", "model.hashgrid.log2_size=40"),
        ("activenerf", "model.size.samples=0"),
        ("activenerf", "model.stages.joint=2"),
        ("activenerf", "model.rates.pattern=-1"),
        ("activenerf", "model.settling.start=0.9"),
        ("activenerf", "extract.fusion.voxels=1"),
        ("paper", "model.sampling.depths=[4,2]"),
        ("paper", "model.sampling.depths=[2,6]"),
    ],
)
def test_a_bad_setting_is_named(new_trainer, model, override):
    with pytest.raises(AnerfError, match=override.split("=")[0]):
        new_trainer(model, override)


@pytest.mark.parametrize("model", ["activenerf", "surface"])
def test_views_may_differ_in_size(new_trainer, views, model):
    first, lens = views[0], views[0].camera.intrinsics
    images = {name: getattr(first, name)[:-3, :-9] for name in ("on", "off", "saturated", "mask")}
    camera = replace(first.camera, intrinsics=replace(lens, width=lens.width - 9, height=lens.height - 3))
    mixed = [replace(first, camera=camera, **images), *views[1:]]
    trainer = new_trainer(model, views=mixed, scene=scene_of(mixed))
    assert len(list(trainer.run())) == 10
    if model == "activenerf":
        assert all(np.array_equal(trainer.model.mask(i), view.mask > 0.5) for i, view in enumerate(mixed))
