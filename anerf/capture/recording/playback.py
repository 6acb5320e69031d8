"""The infrared frames of a `.db3` or `.bag` file, one at a time, through the RealSense SDK."""

import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, UInt8

from anerf.capture.quiet import quiet_decoders
from anerf.errors import AnerfError, require
from anerf.geometry.camera import Intrinsics

Frame = UInt8[np.ndarray, "imagers height width"]

# With DDS, the SDK would look for cameras on the network.
_NO_DEVICES = '{"dds": false, "device-mask": 0}'
_SETTINGS = "in the RealSense Viewer, turn on Infrared 1 and Infrared 2 as Y8, and record again"
_LEFT, _RIGHT = 1, 2
_BACKLOG = 8  # Images.
_POLL_MS = 20
_LONGEST_START_SECONDS = 10
_LONGEST_TAIL_SECONDS = 2  # Between the last frame and the end of a whole file.
_SAMPLES, _LONGEST_GAP_SECONDS = 200, 0.5
_FRAMES_A_SAMPLE = 2  # One of them is lit, even if the emitter alternates.


class Playback:
    def __init__(self, path: Path, with_right: bool) -> None:
        try:
            import pyrealsense2 as rs
        except ImportError as error:
            raise AnerfError(
                f"reading {path} needs pyrealsense2: pip install 'anerf[realsense]' ({error})"
            ) from error
        self._path, self._stopped, self._queue = path, rs.playback_status.stopped, rs.frame_queue(_BACKLOG)
        try:
            with quiet_decoders:
                self._context = rs.context(_NO_DEVICES)
                self._device = self._context.load_device(str(path))
        except RuntimeError as error:
            raise self._cut_short() from error
        infrared = [
            (sensor, profile)
            for sensor in self._device.query_sensors()
            for profile in sensor.get_stream_profiles()
            if profile.stream_type() == rs.stream.infrared
        ]
        require(infrared, f"{path} has no infrared stream: {_SETTINGS}")
        y8 = {profile.stream_index(): profile for _, profile in infrared if profile.format() == rs.format.y8}
        held = " and ".join(f"Infrared {p.stream_index()} as {p.format().name.upper()}" for _, p in infrared)
        require(_LEFT in y8, f"{path} holds {held}, not the left imager's rectified images: {_SETTINGS}")
        self._sensor = infrared[0][0]
        self._profiles = [y8[index] for index in (_LEFT, _RIGHT)[: 1 + with_right] if index in y8]
        try:
            self.lens, self.right_position = self._calibration()
        except RuntimeError as error:
            raise AnerfError(f"{path} lacks the camera's calibration: {_SETTINGS}") from error

    def frames(self) -> Generator[Frame, None, None]:
        """Those that every imager has. Decompression is slow, so a long recording is only sampled."""
        seconds = self._device.get_duration().total_seconds()
        gap = min(seconds / _SAMPLES, _LONGEST_GAP_SECONDS)
        if gap * self._profiles[0].fps() < 2 * _FRAMES_A_SAMPLE:
            yield from self._frames_from(0)
            return
        # Playback is stopped for each seek. Otherwise it would be a race which frames come next.
        for start in np.arange(0, seconds - _LONGEST_TAIL_SECONDS, gap):
            with closing(self._frames_from(start)) as frames:
                sample = list(islice(frames, _FRAMES_A_SAMPLE))
            yield from sample
            if len(sample) < _FRAMES_A_SAMPLE:
                return

    def _frames_from(self, seconds: float) -> Generator[Frame, None, None]:
        """The SDK waits while they are worked on, so few are ever held."""
        self._device.set_real_time(False)
        self._sensor.open(self._profiles)
        try:
            if seconds:
                self._device.seek(timedelta(seconds=seconds))
        except RuntimeError as error:
            raise self._cut_short() from error
        self._sensor.start(queue=self._queue)  # Unnamed, it would be called through Python, and deadlock.
        waiting: dict[int, dict[int, np.ndarray]] = {}
        reached = seconds
        try:
            for image in self._images():
                reached = max(reached, self._device.get_position() / 1e9)
                twins = waiting.setdefault(image.frame_number, {})
                twins[image.profile.stream_index()] = np.array(image.get_data())
                if len(twins) == len(self._profiles):
                    del waiting[image.frame_number]
                    yield np.stack([twins[imager] for imager in sorted(twins)])
                elif len(waiting) > 4 * _BACKLOG:  # The camera dropped its twin.
                    del waiting[next(iter(waiting))]
        finally:
            with ThreadPoolExecutor() as pool:  # It cannot stop while it waits for room in the queue.
                stopping = pool.submit(self._sensor.stop)
                while not stopping.done():
                    self._queue.try_wait_for_frame(_POLL_MS)
            self._sensor.close()
            while self._queue.poll_for_frame():
                pass
        # At a damaged frame, the SDK just stops.
        if reached < 0.95 * self._device.get_duration().total_seconds() - _LONGEST_TAIL_SECONDS:
            raise self._cut_short()

    def _images(self) -> Iterator[Any]:
        start_by = time.monotonic() + _LONGEST_START_SECONDS  # Until it starts, it is "stopped" as well.
        while True:
            is_over = time.monotonic() > start_by and self._device.current_status() == self._stopped
            has_come, image = self._queue.try_wait_for_frame(_POLL_MS)
            if has_come:
                start_by = 0
                yield image
            elif is_over:
                return

    def _calibration(self) -> tuple[Intrinsics, Float[np.ndarray, "3"] | None]:
        lenses = [profile.as_video_stream_profile().get_intrinsics() for profile in self._profiles]
        left, *right = (Intrinsics(k.fx, k.fy, k.ppx, k.ppy, k.width, k.height) for k in lenses)
        is_rectified, position = left.fx > 0 and not np.any([k.coeffs for k in lenses]), None
        if right:
            left_from_right = self._profiles[1].get_extrinsics_to(self._profiles[0])
            is_rectified &= right == [left] and np.allclose(
                left_from_right.rotation, np.eye(3).ravel(), atol=1e-6
            )
            position = np.array(left_from_right.translation)
        require(is_rectified, f"the infrared images of {self._path} are not rectified: {_SETTINGS}")
        return left, position

    def _cut_short(self) -> AnerfError:
        return AnerfError(
            f"{self._path} is cut short or is not a RealSense recording: copy it again, or record again and "
            "stop the recording before closing the Viewer"
        )
