"""The examples of a new loss and of a hook."""

import csv
import re
from pathlib import Path

import numpy as np

from anerf import reconstruct
from anerf.formats.reading import read_surface
from anerf.runs.checkpoint import load_checkpoint
from tests.tiny import RUN, write_ball

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "axis_aligned.py"


def test_the_prior_has_a_column_from_its_start_and_flattens_faces(tmp_path):
    ball, flat_share, curves = write_ball(tmp_path / "ball"), {}, {}
    for weight in (0, 5):
        mine = f"plugin={EXAMPLE}", "model=axis_aligned", f"model.axis_weight={weight}"
        folder = reconstruct(
            ball, tmp_path / str(weight), *mine, *RUN, "train.steps=60", "backend=numba"
        ).folder
        curves[weight] = list(csv.DictReader((folder / "curves.csv").read_text().splitlines()))
        normals = read_surface(folder / "points.ply").normals
        flat_share[weight] = np.mean(abs(normals).max(1) > np.cos(np.radians(5)))
    assert "off_axis" not in curves[0][-1]
    assert [row["off_axis"] != "" for row in curves[5]] == [False] * 18 + [True] * 42
    assert flat_share[5] > 2 * flat_share[0] > 0


def test_the_manuals_hook_acts(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "code.md").read_text("utf-8"), re.DOTALL)
    [source] = [example for example in examples if "hooks" in example]
    (plugin := tmp_path / "hook.py").write_text(source)
    ball, stray = write_ball(tmp_path / "ball"), {}
    for model in ("surface", "forgetful"):
        settings = f"plugin={plugin}", f"model={model}", "model.starts.stray_light=0"
        folder = reconstruct(ball, tmp_path / model, *settings, *RUN).folder
        stray[model] = (
            load_checkpoint(folder / "checkpoint.pt").state["model"]["stray_light.atlas"].abs().sum()
        )
    assert stray["forgetful"] < 0.6 * stray["surface"]
