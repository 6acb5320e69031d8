"""Runs that a release stored must open in every later one. Never regenerate these: add a migration."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from anerf.runs.folder import RunFolder
from anerf.runs.settings import is_circumstance, plain_config
from anerf.stages.fitting import load_run
from anerf.stages.hardware import Hardware
from anerf.stages.request import Request
from anerf.training.loop import Trainer
from tests.spheres import sphere_views

EXAMPLE = Path(__file__).parents[2] / "examples/minnaert.py"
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


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parent.glob("configs/*")), ids=lambda path: path.stem
)
@pytest.mark.parametrize("quality", ["null", "draft", "high"])
def test_a_run_with_older_defaults_is_resumed_by_its_own_command_alone(stored, quality, tmp_path):
    shutil.copy(stored, tmp_path / "config.yaml")
    request = Request.parse(["data.path=/captures/gauge", f"out={tmp_path}", f"quality={quality}"]).resumed()
    assert bool(RunFolder(tmp_path).differences(request.values, is_circumstance)) != stored.stem.endswith(
        quality
    )


@pytest.mark.parametrize(
    ("line", "stored", "typed"),
    [
        ("steps: 400", "steps: 900", ["train.steps=900"]),
        ("name: surface", "name: minnaert\n  exponent: 1.0", [f"plugin={EXAMPLE}", "model=minnaert"]),
    ],
)
def test_an_older_run_still_needs_what_was_typed_for_it(line, stored, typed, tmp_path):
    text = (Path(__file__).parent / "configs/0.2.0-null.yaml").read_text()
    (tmp_path / "config.yaml").write_text(text.replace(line, stored))

    def differences(*keys):
        request = Request.parse(["data.path=/captures/gauge", f"out={tmp_path}", *keys]).resumed()
        return RunFolder(tmp_path).differences(request.values, is_circumstance)

    assert differences() and not differences(*typed)
