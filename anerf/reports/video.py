"""Frames to a video file, by the encoders that OpenCV brings."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import UInt8

from anerf.capture.quiet import quiet_decoders
from anerf.errors import require
from anerf.runs.files import atomic_path

Frame = UInt8[np.ndarray, "height width 3"]

_CODECS = {".mp4": "mp4v", ".webm": "VP80"}  # OpenCV's wheels for Linux cannot write H.264.
_FRAMES_A_SECOND = 24


def write_video(path: Path, frames: Iterable[Frame], width: int, height: int) -> None:
    """Refuses a bad path before it asks for a frame."""
    codec = _CODECS.get(path.suffix.lower(), "")
    require(codec and not path.is_dir(), f"{path} cannot be a video: give out= a file.mp4 or a file.webm")
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as partial:
        partial.touch()  # OpenCV would not say why it cannot write there.
        with quiet_decoders:  # It complains of WebM's tag, and writes a sound file.
            writer = cv2.VideoWriter(
                str(partial), cv2.VideoWriter.fourcc(*codec), _FRAMES_A_SECOND, (width, height)
            )
        require(writer.isOpened(), f"this OpenCV cannot encode {path.suffix}: give out= the other kind")
        count = 0
        try:
            for frame in frames:
                writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
                count += 1
        finally:
            writer.release()
        written = cv2.VideoCapture(str(partial)).get(cv2.CAP_PROP_FRAME_COUNT)  # Nor that the disk is full.
        require(written == count, f"{path} was cut short: check the disk")


def captioned_grid(panels: Mapping[str, Frame]) -> Frame:
    """Four panels, two by two."""
    tiles = [panel.copy() for panel in panels.values()]
    for caption, tile in zip(panels, tiles, strict=True):
        size = len(tile)
        place, font = (size // 40, size // 16), cv2.FONT_HERSHEY_SIMPLEX
        cv2.putText(tile, caption, place, font, size / 700, (255, 255, 255), size // 500 + 1, cv2.LINE_AA)
    return np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])
