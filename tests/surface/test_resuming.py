"""A resumed run is the unbroken one, to the bit, wherever it was broken off."""

import copy
import math
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import torch
from torch.testing import assert_close

from anerf.configs import load_config
from anerf.rendering.scene import Scene
from anerf.stages.config import TrainConfig
from anerf.training.loop import Trainer
from tests.spheres import scene_of, sphere_views
from tests.tiny import RUN

STEPS, CPU = 40, torch.device("cpu")


def rough_views():
    return [replace(view, mask=cv2.dilate(view.mask, np.ones((3, 3)))) for view in sphere_views()]


def new_trainer(method, plain_scene, generator):
    """As a new process would make it: from fresh arrays, at other addresses."""
    clutter = [np.empty(size, np.uint8) for size in generator.integers(1, 20_000, 200)]
    del clutter[::2]
    views, model = rough_views(), method.build(Scene.from_plain(plain_scene), "numba", CPU)
    return Trainer(model, method.objective(model, views, 0), STEPS, 0)


def test_resuming_at_every_stage_of_the_default_schedule():
    method, generator = load_config(TrainConfig, "train", RUN).method, np.random.default_rng(0)
    scene = scene_of(rough_views(), method).to_plain()
    starts = np.hstack(list(vars(method.starts).values()))
    breaks = sorted(
        {math.ceil(STEPS * time - 1e-9) + after for time in [*starts, method.decay.start] for after in (0, 1)}
    )

    torch.manual_seed(0)
    unbroken = new_trainer(method, scene, generator)
    method.initialise(unbroken.model, rough_views())
    assert unbroken.objective.hooks, "the plane sweeps must run"
    states, losses = [copy.deepcopy(unbroken.state())], []
    for row in unbroken.run():
        states.append(copy.deepcopy(unbroken.state()))
        losses.append(row)
    assert min(row["edges"] for row in losses) > 0

    # One run that is broken off at them all. Each stretch must end in the unbroken run's whole state.
    state = states[0]
    for end in [*breaks, STEPS]:
        resumed = new_trainer(method, scene, generator)
        resumed.restore(state)
        assert list(islice(resumed.run(), end - state["step"])) == losses[state["step"] : end]
        state = resumed.state()
        assert_close(state, states[end], atol=0, rtol=0, equal_nan=True)
