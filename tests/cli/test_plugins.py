"""A user's own model, in every command."""

import json
import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest

from anerf import AnerfError, reconstruct
from anerf.cli.train import train_config
from anerf.runs.checkpoint import load_checkpoint
from anerf.stages.registry import STOCK_MODELS
from tests.tiny import RUN, contents

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "minnaert.py"
SURFACE = "from anerf.training.surface import SurfaceConfig\n"


def plugin(folder, text, name="mine.py"):
    (folder / name).write_text(text, encoding="utf-8")
    return f"plugin={folder / name}"


def test_the_example_trains_and_opens_only_with_its_code(anerf, ball):
    file = Path(shutil.copy(EXAMPLE, "my idea, 1.py"))
    file.write_text(file.read_text() + "open('imported', 'w').close()\n")
    mine = f"plugin={file}", "model=minnaert", "model.exponent=2"
    result = reconstruct(ball, "run", *mine, *RUN)
    exponent = load_checkpoint(result.folder / "checkpoint.pt").state["model"]["reflectance.exponent"]
    assert 0 < abs(exponent - 2) < 0.1
    assert result.metrics["origin"]["model"] == "MinnaertSurface in my idea, 1.py"
    before, train = contents(result.folder), ("train", f"data.path={ball}", "out=run", *RUN)

    Path("imported").unlink()
    for command in ("eval", "render"):
        assert "give it as plugin=" in anerf(command, "run=run", fails=True)
    assert "model.name was minnaert" in anerf(*train, f"plugin={file}", "model=surface", fails=True)
    assert not Path("imported").exists()

    file.write_bytes(b"\xef\xbb\xbf# A remark.\r\n" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert "is finished" in anerf(*train, *mine)
    file.write_bytes(file.read_bytes().replace(b"0.1 *", b"0.5 *"))
    assert "before it was edited" in anerf(*train, *mine, fails=True)
    assert "before it was edited" in anerf("eval", "run=run", mine[0], "backend=torch", fails=True)
    assert "is not the code" in anerf("render", "run=run", mine[0], "split=val", "backend=torch")
    assert contents(result.folder) == before

    anerf("eval", "run=run", f"plugin=run/source/{file}", "backend=torch")
    again = json.loads(Path("run/metrics.json").read_text())
    assert (again["psnr_on"], again["origin"]) == (result.metrics["psnr_on"], result.metrics["origin"])


def test_the_manuals_script_is_never_taken_for_the_stock_model(anerf, ball, monkeypatch):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "code.md").read_text("utf-8"), re.DOTALL)
    [script] = [example for example in examples if "train_run" in example]
    arguments = [f"data.path={ball}", "out=run", *RUN]
    monkeypatch.setattr(sys, "argv", ["minnaert.py", *arguments])
    Path("minnaert.py").write_text(script)
    runpy.run_path("minnaert.py", run_name="__main__")
    assert load_checkpoint(Path("run/checkpoint.pt")).state["model"]["reflectance.exponent"] != 1
    assert "no name of its own" in anerf("eval", "run=run", fails=True)
    for _ in ("finished", "unfinished"):
        said = anerf("train", *arguments, fails=True).splitlines()[-1]
        assert "MinnaertSurface in minnaert.py, not of SurfaceConfig" in said
        Path("run/metrics.json").unlink(missing_ok=True)
    runpy.run_path("minnaert.py", run_name="__main__")
    assert json.loads(Path("run/metrics.json").read_text())["steps"] == 4


def test_a_model_that_failed_at_once_can_be_mended_in_its_folder(anerf, ball, tmp_path):
    train = "train", "model=minnaert", f"data.path={ball}", "out=run", *RUN
    with pytest.raises(NameError):
        anerf(*train, plugin(tmp_path, EXAMPLE.read_text().replace("albedo * lit", "albedoo * lit")))
    anerf(*train, plugin(tmp_path, EXAMPLE.read_text()))


@pytest.mark.parametrize("decorator", ["", "@dataclass(frozen=True)\n"])
def test_defaults_are_the_parents_then_its_own_then_presets_then_the_users(anerf, tmp_path, decorator):
    mine = plugin(
        tmp_path,
        f"from __future__ import annotations\nfrom dataclasses import dataclass, field\n{SURFACE}{decorator}"
        "class Mine(SurfaceConfig):\n"
        "    name = 'mine'\n"
        "    widths: list[int] = field(default_factory=lambda: [1, 2])\n"
        "    defaults = {'train.steps': 7, 'model.weights.eikonal': 0.5}\n"
        "class Plain(Mine):\n"
        "    name = 'plain'\n"
        "    brdf = False\n",
    )
    stock, high = train_config([]), train_config(["quality=high"])
    own = train_config([mine, "model=plain"])
    assert (own.model.name, own.model.brdf, own.model.widths) == ("plain", False, [1, 2])
    assert (own.train.steps, own.model.weights.eikonal, own.model.size) == (7, 0.5, stock.model.size)
    own = train_config([mine, "model=mine", "quality=high", "experiment=passive", "model.widths=[3]"])
    assert (own.train, own.model.size, own.model.brdf) == (high.train, high.model.size, True)
    assert (own.model.active, own.model.widths) == (False, [3])
    said = anerf("train", mine, "model=plain", "--help")
    assert "widths:" in said and "texels_per_pixel:" in said


def test_activenerf_and_its_heirs_have_a_high_quality_of_their_own(tmp_path, anerf):
    mine = plugin(
        tmp_path,
        "from anerf.models.activenerf.config import ActiveNerfConfig\n"
        "class Mine(ActiveNerfConfig):\n"
        "    name = 'mine'\n",
    )
    usual = train_config(["model=activenerf"])
    for model in (["model=activenerf"], [mine, "model=mine"]):
        high = train_config(["quality=high", *model, "model.rays=100"])
        assert (high.data.downscale, high.model.rays) == (1, 100)
        assert high.model.hashgrid.levels > usual.model.hashgrid.levels
        assert "most_effort" not in anerf("train", "quality=high", *model, "--help")


def test_a_model_needs_no_stock_parent(tmp_path):
    mine = plugin(
        tmp_path,
        "from anerf.training.objective import Method\n"
        "class Mine(Method):\n"
        "    name = 'mine'\n"
        "    depth: int\n"
        "    defaults = {'train.steps': 7}\n",
    )
    assert vars(train_config([mine, "model=mine", "model.depth=2"]).model) == {
        "name": "mine",
        "active": True,
        "depth": 2,
    }
    with pytest.raises(AnerfError, match=r"model\.depth=.*whole number"):
        train_config([mine, "model=mine"])
    with pytest.raises(AnerfError, match="quality=high sets keys that model=mine lacks"):
        train_config([mine, "model=mine", "model.depth=2", "quality=high"])


def test_an_edit_to_a_module_beside_the_plugin_makes_another_model(tmp_path):
    text = (
        f"{SURFACE}from my_laws.glossy import LAW\nclass Mine(SurfaceConfig):\n name = 'mine'\n law = LAW\n"
    )
    arguments = [plugin(tmp_path, text), "model=mine", "data.path=scene"]
    (tmp_path / "my_laws").mkdir()
    configs = []
    for law in (1, 200):
        (tmp_path / "my_laws" / "glossy.py").write_text(f"LAW = {law}")
        configs.append(train_config(arguments))
    assert [config.model.law for config in configs] == [1, 200]
    assert configs[0].default_out() != configs[1].default_out()


@pytest.mark.parametrize(
    ("text", "model", "named"),
    [
        ("def f(:", "mine", "SyntaxError"),
        ("\nimport nonesuch", "mine", "mine.py, line 2: ModuleNotFoundError"),
        (SURFACE, "mine", "defines no model"),
        (SURFACE + "class A(SurfaceConfig): name = 'paper'", "mine", "no other model has"),
        (SURFACE + "class A(SurfaceConfig): name = 'mine'", "min", "choose from mine, surface"),
        (SURFACE + "class A(SurfaceConfig): name = 'mine'", None, "with model=NAME"),
        ("import anerf; anerf.reconstruct('a', 'b', 'plugin=' + __file__, 'model=mine')", "mine", "__main__"),
    ],
)
def test_a_bad_plugin_is_named_in_one_line(anerf, tmp_path, text, model, named):
    said = anerf("train", plugin(tmp_path, text), *[f"model={model}"] * bool(model), fails=True)
    assert named in said and len(said.splitlines()) == 1


@pytest.mark.parametrize("name", STOCK_MODELS)
def test_every_stock_model_has_its_defaults(name):
    assert train_config([f"model={name}"]).model.name == name
