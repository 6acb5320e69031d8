"""A run's capture, opened again exactly as the run read it."""

import shutil
from dataclasses import replace
from pathlib import Path

from anerf.capture.config import ReadingConfig
from anerf.capture.posing.poses import read_found_rig
from anerf.capture.reading import find_capture
from anerf.capture.recording.frames import read_frames
from anerf.capture.types import CaptureFiles
from anerf.errors import require
from anerf.runs.files import atomic_path
from anerf.runs.folder import RunFolder

# What a run folder keeps of its input, so that it can move.
STORED_CAPTURE = ".capture"
_STORED_CALIBRATION = "given_calibration.json"
_STORED_FRAMES = "frames.npz"
STORED_POSES = "marker_poses.json"


def capture_to_train_on(run: Path, location: Path, config: ReadingConfig, needs_on: bool) -> CaptureFiles:
    """A run that is resumed has the frames and poses with which it began."""
    if location.exists() and RunFolder(run).checkpoint.exists():
        return _with_what_was_kept(run, location, config, needs_on)
    return find_capture(location, config, needs_on)


def keep_with_run(run: Path, capture: CaptureFiles, config: ReadingConfig) -> None:
    if config.calibration is not None:
        with atomic_path(run / _STORED_CALIBRATION) as partial:
            shutil.copyfile(config.calibration, partial)
    for name, found in ((_STORED_FRAMES, capture.frames), (STORED_POSES, capture.found)):
        if found is None:
            (run / name).unlink(missing_ok=True)
        elif not (RunFolder(run).checkpoint.exists() and (run / name).exists()):
            found.save(run / name)


def capture_location(run: Path, recorded: Path, moved_to: Path | None) -> Path:
    stored = run / STORED_CAPTURE
    path = moved_to or (stored if recorded.name == STORED_CAPTURE and stored.is_dir() else recorded)
    require(
        moved_to or path.exists() or (run / _STORED_FRAMES).exists(),
        f"the capture of {run} is no longer at {path}: give it as data.path=",
    )
    return path


def reopen_capture(run: Path, location: Path, config: ReadingConfig, needs_on: bool) -> CaptureFiles:
    if config.calibration is not None and (run / _STORED_CALIBRATION).exists():
        config = replace(config, calibration=run / _STORED_CALIBRATION)
    return _with_what_was_kept(run, location, config, needs_on)


def _with_what_was_kept(run: Path, location: Path, config: ReadingConfig, needs_on: bool) -> CaptureFiles:
    frames = read_frames(run / _STORED_FRAMES) if (run / _STORED_FRAMES).exists() else None
    poses = read_found_rig(run / STORED_POSES) if (run / STORED_POSES).exists() else None
    return find_capture(location, config, needs_on, frames, poses)
