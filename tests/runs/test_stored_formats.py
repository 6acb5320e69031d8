"""Runs that a release stored must open in every later one. Never regenerate these: add a migration."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from anerf.cli.main import main
from anerf.runs.checkpoint import load_checkpoint
from anerf.runs.folder import RunFolder
from anerf.runs.settings import is_circumstance, plain_config
from anerf.stages.fitting import load_run
from anerf.stages.hardware import Hardware
from anerf.training.loop import Trainer
from tests.spheres import scene_of, sphere_views
from tests.tiny import write_ball

HERE = Path(__file__).parent
STORED = sorted(HERE.glob("format_*/*/"))
# Their parts are converted, so they render only nearly as they did: the mean differences on the sphere.
# A pixel is 0.003 wide there.
CONVERTED = {
    HERE / "format_1/activenerf": {"off": 0.006, "on": 0.015, "depth": 0.002},
    HERE / "format_2/activenerf_no_masks": {"off": 0.015, "on": 0.018, "depth": 0.003},
}


def name_of(stored):
    return f"{stored.parent.name}-{stored.name}"


def opened(stored):
    plugin = next(stored.glob("source/*.py"), None)
    return load_run(RunFolder(stored), Hardware("cpu", "numba", torch.get_num_threads()), plugin)


def changed_images(run, stored):
    view, expected = sphere_views()[0], np.load(stored / "view_0.npz")
    images = run.render("train", "0", view.camera, view.projector)
    errors = {name: abs(getattr(images, name) - image) for name, image in expected.items()}
    if bounds := CONVERTED.get(stored):
        return {name for name in errors if not errors[name][expected["depth"] > 0].mean() < bounds[name]}
    return {name for name in errors if not (errors[name] < 1e-3).mean() > 0.99}


@pytest.mark.parametrize("stored", STORED, ids=name_of)
def test_a_stored_run_renders_as_it_did_and_trains_on(stored):
    run = opened(stored)
    RunFolder(stored).check_belongs_to(plain_config(run.config), may_differ=is_circumstance)
    assert not changed_images(run, stored)

    method, model, views = run.config.method, run.model, sphere_views(masked=run.config.data.masks)
    if model.scene.solid is None and not run.config.data.masks:  # It is given one when it resumes.
        solid = scene_of(views, method).solid
        model.scene = replace(model.scene, solid=solid)
    trainer = Trainer(model, method.objective(model, views, 0), run.checkpoint.state["step"] + 2, 0)
    trainer.restore(run.checkpoint.state)
    assert len(list(trainer.run())) == 2


@pytest.mark.parametrize("stored", CONVERTED, ids=name_of)
@pytest.mark.parametrize(
    ("part", "image"),
    [("features.values", "off"), ("pattern.texels", "on"), ("field.mlp.2.weight", "depth")],
)
def test_a_conversion_that_lost_a_part_would_be_noticed(stored, part, image):
    run = opened(stored)
    run.model.get_parameter(part).data.zero_()
    assert image in changed_images(run, stored)


@pytest.mark.parametrize("name", ["neus", "minnaert"])
def test_an_unfinished_run_of_an_older_release_resumes_from_its_folder_alone(name, tmp_path, capfd):
    run, ball = shutil.copytree(HERE / "format_3" / name, tmp_path / "run"), write_ball(tmp_path / "ball")
    plugin = [f"plugin={file}" for file in run.glob("source/*.py")]
    assert main(["train", f"out={run}", f"data.path={ball}", "device=cpu", *plugin]) == 0
    assert "resuming from step 28 of 40" in capfd.readouterr().err
    assert load_checkpoint(run / "checkpoint.pt").config["model"]["name"] == name
