import json

import numpy as np
import pytest

from anerf.api import reconstruct
from anerf.capture.arrays import Capture
from anerf.capture.reading import find_capture
from anerf.cli.train import train_config
from anerf.pipeline import evaluate_run, train_run
from anerf.runs.folder import RunFolder
from anerf.stages import fitting
from anerf.stages.hardware import Hardware
from tests.capture.scenes import data_config
from tests.preflight.balls import LENS, PROJECTOR, ball_views, roughly_posed, with_half_mask
from tests.tiny import RUN

CPU = Hardware("cpu", "torch", None)


@pytest.fixture(scope="module")
def mistaken(tmp_path_factory):
    """A run on a capture with four mistakes."""
    views = with_half_mask(roughly_posed(ball_views(), 0.03, 0, only=[3]), 5)
    capture = Capture(
        on=[view.on for view in views],
        off=[view.off for view in views],
        masks=[view.mask for view in views],
        poses=[view.camera.world_from_camera for view in views],
        intrinsics=LENS.zoomed(1.03).matrix,
        projector_position=-PROJECTOR,
    )
    return reconstruct(capture, tmp_path_factory.mktemp("run"), *RUN)


def test_calibration_json_hands_the_corrections_on(mistaken):
    config = data_config(f"data.calibration={mistaken.folder / 'calibration.json'}")
    for view, true in zip(
        find_capture(mistaken.folder / ".capture", config).splits["train"], ball_views(), strict=True
    ):
        assert view.camera.intrinsics.fx == pytest.approx(LENS.fx, rel=0.004)
        np.testing.assert_allclose(view.projector.position, true.projector.position, atol=3e-3)


def test_a_run_that_is_opened_again_applies_what_it_stored(mistaken, monkeypatch):
    monkeypatch.setattr(fitting, "corrected_survey", None)
    folder = RunFolder(mistaken.folder)
    corrections = fitting.load_run(folder, CPU).corrections
    assert [finding.check for finding in corrections.findings] == [
        "poses",
        "intrinsics",
        "masks",
        "projector",
    ]
    calibration = json.loads(folder.calibration.read_bytes())

    assert evaluate_run(folder.path, {}, {}, None, None, CPU)["views"] == mistaken.metrics["views"]
    folder.mesh.unlink()
    resumed = train_run(train_config([*RUN, f"data.path={folder.path / '.capture'}", f"out={folder.path}"]))
    assert resumed["views"] == mistaken.metrics["views"]
    assert json.loads(folder.calibration.read_bytes()) == calibration
