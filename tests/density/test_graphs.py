"""What lets a GPU replay an update: it never waits, and its number may be a tensor."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from anerf.kernels.fusing import use_backend
from anerf.training.objective import Loss
from tests.spheres import scene_of

MODELS = ["surface", "neus", "activenerf", "paper"]
# They read a value, size a tensor by one, or make a tensor from Python's numbers.
WAITING = {"_local_scalar_dense", "nonzero", "masked_select", "lift_fresh"}


class Waits(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names, self.calls = [], 0

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        self.calls += not function.is_view
        if function.overloadpacket.__name__ in WAITING:
            self.names.append(function.overloadpacket.__name__)
        return function(*arguments, **keywords or {})


@pytest.fixture
def hard_trainer(new_trainer, small_config, views):
    """On a scene that takes every branch: intricate, on a table, and with a mask missing."""

    def make(model, **options):
        shown = [replace(views[0], mask=None), *views[1:]]
        scene = scene_of(views, small_config(model).method)
        solid = replace(scene.solid, table=np.array([0, 0, 1, 0.03]))
        scene = replace(scene, intricacy=0.2, solid=solid, unmasked=1 / len(views))
        return new_trainer(model, views=shown, scene=scene, **options)

    return make


def gradients(trainer, step):
    trainer.model.zero_grad()
    losses = trainer.objective.losses(step, 0.9, torch.Generator().manual_seed(0))
    sum(losses.values()).backward()
    return losses, [one.grad for one in trainer.model.parameters() if one.grad is not None]


@pytest.mark.parametrize("model", MODELS)
def test_a_gpus_batches_give_the_same_gradients_without_waiting(hard_trainer, model, monkeypatch):
    trainer = hard_trainer(model, steps=30)
    list(trainer.run())
    trainer.model.requires_grad_()
    with Waits() as on_cpu:
        expected = gradients(trainer, 37)
    assert model in ("paper", "neus") or "nonzero" in on_cpu.names
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    step = torch.tensor(37)
    with Waits() as on_gpu:
        found = gradients(trainer, step)
    assert not on_gpu.names
    torch.testing.assert_close(found, expected, rtol=2e-3, atol=5e-6)


def test_an_update_of_the_surface_makes_few_calls(new_trainer):
    """Unfused, it makes over a thousand."""
    use_backend("numba")
    trainer = new_trainer("surface", "model.most_effort=1", steps=20)
    steps = trainer.run()
    list(islice(steps, 18))
    with Waits() as counted:
        list(steps)
    assert counted.calls / 2 < 700


def late_losses(trainer):
    rows = list(trainer.run())[-20:]
    return {name: np.mean([row[name] for row in rows]) for name in rows[-1]}


@pytest.mark.gpu
@pytest.mark.parametrize("model", MODELS)
def test_replayed_updates_train_as_plain_ones_do(hard_trainer, model):
    replayed, plain = (hard_trainer(model, steps=150, device="cuda") for _ in range(2))
    plain.replayer = None
    assert late_losses(replayed) == pytest.approx(late_losses(plain), rel=0.25, abs=2e-3)
    assert replayed.replayer.replays > 110


@pytest.mark.gpu
def test_a_loss_that_waits_is_computed_at_every_step(new_trainer):
    trainer, seen = new_trainer("surface", steps=30, device="cuda"), []

    def waiting(batch):
        seen.append(int(batch.pixels.row.sum()))
        return batch.error.sum() * 0

    trainer.objective.terms.append(Loss("waiting", waiting))
    list(trainer.run())
    assert len(set(seen)) >= 30 and not trainer.replayer.replays
