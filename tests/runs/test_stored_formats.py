"""Runs that a release stored must open in every later one. Never regenerate these: add a migration."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from anerf.configs.request import Request
from anerf.runs.folder import RunFolder
from anerf.runs.settings import is_circumstance, plain_config
from anerf.stages.fitting import load_run
from anerf.stages.hardware import Hardware
from anerf.training.loop import Trainer
from tests.spheres import sphere_views

STORED = sorted(Path(__file__).parent.glob("format_*/*/"))


@pytest.mark.parametrize("stored", STORED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_stored_run_renders_as_it_did_and_trains_on(stored, tmp_path):
    folder = RunFolder(shutil.copytree(stored, tmp_path / "run"))
    run = load_run(folder, Hardware("cpu", "numba", torch.get_num_threads()))
    views = sphere_views(masked=run.config.data.masks)
    folder.check_belongs_to(plain_config(run.config), may_differ=is_circumstance)
    images = run.render("train", "0", views[0].camera, views[0].projector)
    for name, expected in np.load(stored / "view_0.npz").items():
        assert np.isclose(getattr(images, name), expected, atol=1e-3).mean() > 0.99

    trainer = Trainer(
        run.model, run.config.method.objective(run.model, views, 0), run.config.train.steps + 2, 0
    )
    trainer.restore(run.checkpoint.state)
    assert len(list(trainer.run())) == 2


def test_a_run_of_the_older_high_quality_is_resumed_by_the_same_command(tmp_path):
    shutil.copy(Path(__file__).parent / "high_quality_0.1.0.yaml", tmp_path / "config.yaml")
    folder, command = RunFolder(tmp_path), ["data.path=/captures/gauge", f"out={tmp_path}"]
    assert not folder.differences(Request.parse([*command, "quality=high"]).resumed().values, is_circumstance)
    assert folder.differences(Request.parse(command).resumed().values, is_circumstance)
