"""A recording as an on-only capture without poses."""

from pathlib import Path

import numpy as np

from anerf.capture.config import ReadingConfig
from anerf.capture.conventions import OURS
from anerf.capture.images import Sensor
from anerf.capture.parallel import shown
from anerf.capture.projector import on_rig
from anerf.capture.recording.choosing import choose_frames
from anerf.capture.recording.frames import Frames, fingerprint_of
from anerf.capture.recording.playback import played
from anerf.capture.types import CaptureFiles, Split, ViewFiles
from anerf.errors import require
from anerf.geometry.camera import Camera


def is_recording(path: Path) -> bool:
    """A file, or the folder of a ROS 2 bag."""
    if not path.is_dir():
        return path.suffix.lower() in (".db3", ".bag", ".mcap")
    index = path / "metadata.yaml"
    return index.is_file() and b"rosbag2_bagfile_information" in index.read_bytes()


def read_recording(path: Path, config: ReadingConfig, kept: Frames | None) -> CaptureFiles:
    """`kept` serves if it is from this recording, or if the recording is gone."""
    is_kept = kept is not None and (not path.exists() or kept.fingerprint == fingerprint_of(path))
    frames = kept if kept and is_kept else _play(path, config)
    camera, views, sensor = Camera(frames.lens, np.eye(4)), [], Sensor(white_level=config.white_level)
    position = None if config.projector.position is None else np.array(config.projector.position)
    for number, frame in zip(frames.numbers, frames.images, strict=True):
        left, right = path / f"{number}_left", path / f"{number}_right"  # Only the sensor knows these.
        sensor.decoded |= dict(zip((left, right), frame[..., None], strict=False))
        second = None if frames.right_position is None else (frames.right_position, right, None)
        views.append(
            on_rig(ViewFiles(str(number), camera, camera, left, None, None, sensor=sensor), position, second)
        )
    splits: dict[Split, list[ViewFiles]] = {"train": views, "val": [], "test": []}
    return CaptureFiles(path, splits, "recording", OURS, has_poses=False, frames=frames)


def _play(path: Path, config: ReadingConfig) -> Frames:
    require(path.exists(), f"{path} is missing: give the recording as data.path")
    with played(path, config.right) as playback:
        require(
            playback.right_position is not None or (config.markers.size and config.projector.position),
            f"only the left imager of {path} is there to use: record Infrared 2 as well, or give both "
            "data.markers.size and data.projector.position=[x,y,z], in metres",
        )
        chosen, total = choose_frames(shown(playback.frames(), "reading"), str(path))
    numbers, times = [each.number for each in chosen], np.array([each.time for each in chosen])
    images = np.empty((len(chosen), *chosen[0].frame.shape), np.uint8)
    for index in reversed(range(len(chosen))):  # So that they are never in memory twice.
        images[index] = chosen.pop().frame
    return Frames(fingerprint_of(path), total, numbers, images, playback.lens, playback.right_position, times)
