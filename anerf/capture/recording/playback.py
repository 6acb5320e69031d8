"""The infrared frames of a ROS 1 or ROS 2 bag, one at a time. The RealSense SDK's recordings are such bags.

| written by    | an imager's topics  | its lens   | its place       | a frame's moment        |
| realsense-ros | NAME/infra1/...     | CameraInfo | CameraInfo's P  | its header              |
| SDK, as .bag  | NAME/Infrared_1/... | CameraInfo | tf/N, Transform | its header              |
| SDK, as .db3  | NAME/Infrared_1/... | text       | tf/ref_N, text  | image/metadata, as text |
"""

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import imagecodecs
import numpy as np
from jaxtyping import Float, UInt8

from anerf.capture.parallel import ahead
from anerf.capture.quiet import quiet_decoders
from anerf.errors import AnerfError, first_few, require
from anerf.geometry.camera import Intrinsics

Frame = UInt8[np.ndarray, "imagers height width"]

_SETTINGS = "record Infrared 1 and 2 as Y8; in ROS, image_rect_raw and camera_info of infra1 and infra2"
_SAMPLES = 200  # Moments of a long recording.


@contextmanager
def played(path: Path, with_right: bool) -> Iterator["Playback"]:
    try:
        from rosbags import rosbag1, rosbag2
    except ImportError as error:
        raise AnerfError(f"reading {path} needs the `realsense` extra: pip install rosbags") from error
    is_ros1 = path.is_file() and path.suffix.lower() == ".bag"
    with TemporaryDirectory() as scratch:
        # rosbags takes a path for a URI, in which # and ? end it, and knows only suffixes in lower case.
        link = Path(scratch, f"recording{path.suffix.lower()}")
        link.symlink_to(path.resolve())
        with _reading(path):
            bag = (rosbag1 if is_ros1 else rosbag2).Reader(link)
            bag.open()
        try:
            yield Playback(bag, is_ros1, path, with_right)
        finally:
            bag.close()


class Playback:
    def __init__(self, bag: Any, is_ros1: bool, path: Path, with_right: bool) -> None:
        from rosbags.typesys import Stores, get_typestore

        self._bag, self._path = bag, path
        # Only standard types are read, so the definitions of a bag's other topics cannot stop it.
        store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST)
        self._deserialize = store.deserialize_ros1 if is_ros1 else store.deserialize_cdr
        self._topics = {link.topic: link.msgtype for link in bag.connections if link.msgcount}
        self._imagers = self._find_imagers(2 if with_right else 1)
        for topic in self._imagers.values():  # First, since Y16 has no calibration either.
            self._pixels(next(self._messages([topic]))[2], topic)
        with _reading(path):
            self.lens, self.right_position = self._calibration()

    def frames(self) -> Generator[tuple[float, Frame], None, None]:
        """Those that every imager has, by seconds. Of a long recording, pairs: the emitter may alternate."""
        topics = list(self._imagers.values())
        count = self._bag.topics[topics[0]].msgcount
        stride = int(count / max(_SAMPLES, 2e-9 * self._bag.duration))  # At least twice a second.
        taken = (both for number, both in enumerate(self._twins(topics)) if stride < 4 or number % stride < 2)

        def decoded(both: tuple[float, dict[str, Any]]) -> tuple[float, Frame]:
            images = [self._pixels(both[1][topic], topic) for topic in topics]
            require(
                all(image.shape == (self.lens.height, self.lens.width) for image in images),
                f"the images of {self._path} are not the size of its camera_info: record them unscaled",
            )
            return both[0], np.stack(images)

        frames = ahead(decoded, taken)
        first = next(frames, None)
        require(first, f"the imagers of {self._path} share no time stamp: give data.right=false")
        assert first is not None
        yield first
        yield from frames

    def _twins(self, topics: Sequence[str]) -> Iterator[tuple[float, dict[str, Any]]]:
        # In the SDK's .db3, a header says only when the frame was written.
        notes = {f"{name}/image/metadata": topic for name, topic in self._imagers.items()}
        moments = {
            (notes[topic], time): _fields(note)["timestamp"][0]
            for topic, time, note in self._messages([n for n in notes if "String" in self._topics.get(n, "")])
        }
        waiting: dict[float, dict[str, Any]] = {}  # By milliseconds.
        for topic, time, image in self._messages(topics):
            stamp = image.header.stamp
            moment = moments.get((topic, time), 1000 * stamp.sec + stamp.nanosec // 10**6)
            twins = waiting.setdefault(moment, {})
            twins[topic] = image
            if len(twins) == len(topics):
                yield moment / 1000, waiting.pop(moment)
            elif len(waiting) > 32:  # The camera dropped its twin.
                del waiting[next(iter(waiting))]

    def _find_imagers(self, most: int) -> dict[str, str]:
        """The topic of each one's images, by the start that all its topics share. The left one is first."""
        images = sorted(topic for topic, kind in self._topics.items() if kind.endswith("Image"))
        found: dict[str, str] = {}
        for topic in images:  # In this order, raw images come before their compressed copies.
            if imager := re.match(r"(.*/)?(infra|Infrared_)[12](?=/)", topic):
                found.setdefault(imager[0], topic)
        lefts = [name for name in found if name.endswith("1")]
        require(
            lefts,
            f"{self._path} has no infrared stream on the left, but {first_few(images) or 'no images'}: "
            f"{_SETTINGS}",
        )
        require(
            len(lefts) == 1,
            f"{self._path} holds several cameras, {first_few(lefts)}: keep one, with rosbags-convert",
        )
        return {name: found[name] for name in (lefts[0], lefts[0][:-1] + "2")[:most] if name in found}

    def _calibration(self) -> tuple[Intrinsics, Float[np.ndarray, "3"] | None]:
        lenses, turns, shifts = zip(*map(self._camera, self._imagers), strict=True)
        require(
            len(set(lenses)) == 1 and np.allclose(turns[0], turns[-1], atol=1e-5),
            f"the infrared images of {self._path} are not rectified: {_SETTINGS}",
        )
        position = shifts[0] - shifts[-1]
        require(
            len(lenses) == 1 or position.any(),
            f"{self._path} does not say how far apart its imagers are, in P of infra2/camera_info: record "
            "with a newer driver, or give data.right=false",
        )
        return lenses[0], position if position.any() else None

    def _camera(self, imager: str) -> tuple[Intrinsics, list[float], Float[np.ndarray, "3"]]:
        """Its lens, and the turn and shift into its frame from one that the imagers share."""

        def first(pattern: str) -> Any:
            topics = sorted(name for name in self._topics if re.fullmatch(re.escape(imager) + pattern, name))
            return next((message for _, _, message in self._messages(topics[:1])), None)

        lacking = f"{self._path} lacks the camera's calibration: {_SETTINGS}"
        info, place = first("/(.*/)?camera_info"), first("/tf/.*")
        require(info, lacking)
        values, turn, shift = _fields(info), [], [0.0] * 3
        if "coeffs" in values:
            fx, fy, cx, cy = (values[key][0] for key in ("fx", "fy", "ppx", "ppy"))
            lens = Intrinsics(fx, fy, cx, cy, int(values["width"][0]), int(values["height"][0]))
            distortion = values["coeffs"]
        else:
            lens = Intrinsics.from_matrix(values["k"].reshape(3, 3), info.width, info.height)
            distortion = values["d"]
        require(lens.fx > 0, lacking)
        require(not any(distortion), f"the infrared images of {self._path} are not rectified: {_SETTINGS}")
        if place is not None:
            turn, shift = (_fields(place)[key] for key in ("rotation", "translation"))
        elif "p" in values and imager.endswith("2"):
            shift[0] = -abs(values["p"][3]) / lens.fx  # Some versions of the driver have the sign wrong.
        return lens, list(turn), np.array(shift)

    def _pixels(self, message: Any, topic: str) -> UInt8[np.ndarray, "height width"]:
        is_raw = hasattr(message, "encoding")
        encoding = message.encoding if is_raw else message.format.partition(";")[0]
        require(
            encoding.lower() in ("mono8", "8uc1", "y8", "png", "jpeg"),
            f"{self._path} holds {topic} as {encoding}, not as rectified 8-bit grey: {_SETTINGS}",
        )
        with _reading(self._path):
            if is_raw:
                return message.data.reshape(message.height, message.step)[:, : message.width]
            with quiet_decoders:
                image = cv2.imdecode(message.data, cv2.IMREAD_GRAYSCALE)
            if image is None:
                raise ValueError(f"an image of {topic} cannot be decoded")
            return image

    def _messages(self, topics: Sequence[str]) -> Iterator[tuple[str, int, Any]]:
        from rosbags.serde import SerdeError

        links = [link for link in self._bag.connections if link.topic in topics]
        with _reading(self._path):
            for link, time, data in self._bag.messages(links) if links else ():
                if imagecodecs.zstd_check(data):  # Version 2.58 of the SDK packs each message.
                    data = imagecodecs.zstd_decode(data)
                try:
                    message = self._deserialize(data, link.msgtype)
                except (SerdeError, AssertionError):  # In a .bag, the SDK adds a float to each image.
                    message = self._deserialize(data[:-4], link.msgtype)
                yield link.topic, time, message


def _fields(message: Any) -> dict[str, Any]:
    """By names in lower case, as ROS 2 has them. A vector, or the numbers in a text, is a tuple."""
    if isinstance(text := getattr(message, "data", None), str):
        pairs = re.findall(r"(?:^|;)(\w+)=([-+.,e\d]+)(?=;|$)", text)
        return {key: tuple(map(float, numbers.split(","))) for key, numbers in pairs}
    return {
        key.lower(): tuple(getattr(value, axis) for axis in "xyz") if hasattr(value, "x") else value
        for key, value in vars(message).items()
    }


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (AnerfError, PermissionError):
        raise
    except Exception as error:  # SQLite, the decompressors and the parsers each have their own.
        if "not indexed" in str(error):
            raise AnerfError(f"{path} was never closed: mend it with `rosbag reindex`") from error
        mend = "mend it with `mcap recover`" if "end magic" in str(error) else "record again"
        reason = re.sub(r"/\S+/recording\b[^/'\s]*", path.name, str(error)).rstrip(".")
        raise AnerfError(
            f"cannot read {path} as a recording ({reason}): if it is cut short, copy it again or {mend}"
        ) from error
