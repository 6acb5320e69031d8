"""Which settings a stored run gives to the command that carries it on."""

import shutil
from pathlib import Path

import pytest
import yaml

from anerf.errors import AnerfError
from anerf.runs.folder import RunFolder
from anerf.runs.settings import flattened, is_circumstance
from anerf.stages.request import Request, completed

CONFIGS = Path(__file__).parent / "configs"


@pytest.fixture(autouse=True)
def _work_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def begun(*arguments, out="run"):
    folder = RunFolder(Path(out).resolve())
    folder.path.mkdir(parents=True)
    folder.write_config(Request.parse(arguments).values)
    return folder


def resumed(folder, *arguments):
    """The settings, if the folder accepts them."""
    values = Request.resuming([f"out={folder.path}", *arguments]).values
    folder.check_belongs_to(values, is_circumstance)
    return flattened(values)


def test_what_is_not_typed_is_the_runs_own_but_for_its_circumstances(tmp_path):
    (tmp_path / "scan").mkdir()
    circumstances = "logger=wandb", "device=cuda:1", "score.previews=9", "model.cuda.nerfacc=always"
    own = "model=activenerf", "experiment=passive", "seed=3", "model.size.occupancy=9", "data.path=scan"
    folder = begun(*own, *circumstances)
    assert resumed(folder, "model.size.occupancy=9") == flattened(Request.parse([*own, "out=run"]).values)
    (tmp_path / "scan").rmdir()
    assert resumed(folder)["data.path"] is None


@pytest.mark.parametrize(
    ("typed", "reason"),
    [
        ("seed=0", "seed was 3, not 0"),
        ("model=neus", "model.name was surface, not neus"),
        ("model.size={width:5}", "model.size.width was"),
        ("experiment=passive", "model.active was True, not False"),
        ("quality=draft", "train.steps was"),
    ],
)
def test_what_is_typed_against_the_run_is_refused(typed, reason):
    with pytest.raises(AnerfError, match=reason):
        resumed(begun("seed=3"), typed)


@pytest.mark.parametrize(("release", "quality", "steps"), [("0.1.0", "high", 1600), ("0.2.0", "draft", 200)])
def test_an_older_run_wins_over_todays_preset(release, quality, steps, tmp_path):
    folder = RunFolder(tmp_path)
    shutil.copy(CONFIGS / f"{release}-{quality}.yaml", folder.config)
    for preset in ("null", "draft", "high"):
        values = resumed(folder, f"quality={preset}")
        assert (values["train.steps"], values["data.right"]) == (steps, release != "0.1.0")
    with pytest.raises(AnerfError, match=f"train.steps was {steps}, not 7"):
        resumed(folder, f"quality={quality}", "train.steps=7")


def as_of_an_older_release(folder):
    config = yaml.safe_load(folder.config.read_text()) | {"begun_by": "0.2.0+0"}
    config["model"]["gone"] = 1
    del config["model"]["rays"]
    folder.config.write_text(yaml.safe_dump(config))
    return folder


def test_keys_come_and_go_without_a_table():
    folder = as_of_an_older_release(begun("model=neus", "model.rays=99", "seed=3"))
    today = flattened(Request.parse(["model=neus", "seed=3"]).values)
    assert flattened(completed(folder.stored_config(), None)) == today
    assert resumed(folder) == today | {"out": str(folder.path)}


def test_an_older_default_folder_is_resumed_only_if_it_holds_what_is_asked():
    folder = as_of_an_older_release(begun("data.path=scan", "seed=3", out="runs/scan-01234567"))

    def out(*arguments):
        return Request.resuming(["data.path=scan", *arguments]).values["out"]

    assert out("seed=3") == str(folder.path)
    assert out() is None and out("seed=3", "model.rays=99") is None
