"""A run's results belong to its inputs, and outlive an upgrade."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import imageio.v3 as iio
import pytest
import torch
import yaml

from anerf.runs.checkpoint import load_checkpoint
from tests.tiny import RUN, contents

FOLDER = Path("run")


@pytest.fixture
def train(ball):
    return "train", f"data.path={ball}", *RUN


def retouch(image):
    iio.imwrite(image, iio.imread(image) ^ 1)


def forget_origin(folder):
    """Leaves what anerf 0.1.0 recorded."""
    checkpoint = torch.load(folder / "checkpoint.pt", weights_only=True)
    config, metrics = (
        yaml.safe_load((folder / name).read_text()) for name in ("config.yaml", "metrics.json")
    )
    del checkpoint["origin"], config["begun_by"], metrics["origin"]
    torch.save(checkpoint, folder / "checkpoint.pt")
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    (folder / "metrics.json").write_text(json.dumps(metrics))


def test_a_finished_run_returns_without_torch_and_is_left_as_it_is(anerf, train):
    first = anerf(*train)
    [folder] = Path("runs").iterdir()
    before = contents(folder)
    script = "import sys; from anerf.cli.main import main; sys.exit(main() or 'torch' in sys.modules)"
    again = subprocess.check_output([sys.executable, "-c", script, *train, "threads=1"], text=True)
    assert "surface_mm" in again and again in first and contents(folder) == before


def test_results_are_never_given_for_other_images_nor_replaced_by_theirs(anerf, train, ball):
    anerf(*train, "out=run")
    before = contents(FOLDER)
    for split in ("val", "train"):
        other = shutil.copytree(ball, ball.with_name(f"other {split}"))
        retouch(other / split / "0" / "img_ir_on.png")
        assert "other images" in anerf("eval", "run=run", f"data.path={other}", "backend=torch", fails=True)
        assert "other images" in anerf(*train, "out=run", f"data.path={other}", fails=True)
    assert contents(FOLDER) == before

    old = shutil.copytree(FOLDER, Path("old"))
    forget_origin(old)
    assert "other images" in anerf("eval", "run=old", f"data.path={other}", "backend=torch", fails=True)
    assert "anerf 0.1.0 made it" in anerf(*train, "out=old")
    for folder, reason in ((FOLDER, "other images"), (old, "no checkpoint.pt")):
        (folder / "checkpoint.pt").unlink()
        before = contents(folder)
        assert reason in anerf(*train, f"out={folder}", f"data.path={other}", fails=True)
        assert contents(folder) == before
    assert "is finished" in anerf(*train, "out=run", f"data.path={shutil.move(ball, 'moved')}")


def test_a_run_resumes_with_its_own_settings_but_only_in_a_folder_that_is_named(anerf, train):
    anerf(*train, "seed=5")
    [folder] = Path("runs").iterdir()
    assert "is finished" in anerf("train", f"out={folder}")

    forget_origin(folder)
    (folder / "metrics.json").unlink()
    assert "seed was 5, not 0" in anerf(*train, "seed=0", f"out={folder}", fails=True)
    said = anerf(*train, f"out={folder}")
    assert "keeps its own seed=5\n" in said and "resuming from step 4" in said
    assert "anerf 0.1.0 and " in anerf(*train, f"out={folder}")
    assert "resuming" not in anerf(*train) and len(list(Path("runs").iterdir())) == 2


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_named_and_costs_only_the_steps_since_the_last_checkpoint(anerf, train, monkeypatch):
    def fill_the_disk(_, row):
        if row["step"] == 3:
            (FOLDER / ".partial-checkpoint.pt").symlink_to("/dev/full")

    with monkeypatch.context() as patch:
        patch.setattr("anerf.runs.tracking.Tracker.log", fill_the_disk)
        assert "checkpoint.pt (No space left on device)" in anerf(*train, "out=run", fails=True)
    assert load_checkpoint(FOLDER / "checkpoint.pt").state["step"] == 2
    assert "resuming from step 2" in anerf(*train, "out=run")
