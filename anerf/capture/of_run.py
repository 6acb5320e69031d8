"""A run's capture, opened again exactly as the run read it."""

import shutil
from dataclasses import replace
from pathlib import Path

from anerf.capture.config import ReadingConfig
from anerf.capture.reading import find_capture
from anerf.capture.types import CaptureFiles
from anerf.errors import require
from anerf.runs.files import atomic_path

# What a run folder keeps of its input, so that it can move.
STORED_CAPTURE = ".capture"
_STORED_CALIBRATION = "given_calibration.json"


def keep_given_calibration(run: Path, config: ReadingConfig) -> None:
    if config.calibration is not None:
        with atomic_path(run / _STORED_CALIBRATION) as partial:
            shutil.copyfile(config.calibration, partial)


def capture_location(run: Path, recorded: Path, moved_to: Path | None) -> Path:
    stored = run / STORED_CAPTURE
    path = moved_to or (stored if recorded.name == STORED_CAPTURE and stored.is_dir() else recorded)
    require(moved_to or path.is_dir(), f"the capture of {run} is no longer at {path}: give it as data.path=")
    return path


def reopen_capture(run: Path, location: Path, config: ReadingConfig, needs_on: bool) -> CaptureFiles:
    if config.calibration is not None and (run / _STORED_CALIBRATION).exists():
        config = replace(config, calibration=run / _STORED_CALIBRATION)
    return find_capture(location, config, needs_on)
