"""Image files to intensities and masks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property, reduce
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Bool, Float, Shaped

from anerf.capture.config import Orientation
from anerf.capture.decoding import read_channels
from anerf.errors import AnerfError, require

_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg")
BACKDROP_MM = 5500
_FEWEST_PILED_UP = 8
_MOST_KEPT_BYTES = 2**29


class ImageFolder:
    """A folder's images by name, whatever their format."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._by_stem: dict[str, list[Path]] = {}
        for path in sorted(folder.glob("[!.]*")):
            if path.suffix.lower() in _SUFFIXES:
                self._by_stem.setdefault(path.stem, []).append(path)

    def __iter__(self) -> Iterator[Path]:
        return (paths[0] for paths in self._by_stem.values())

    def optional(self, *stems: str) -> Path | None:
        paths = [path for stem in stems for path in self._by_stem.get(stem, [])]
        require(len(paths) <= 1, f"{' and '.join(map(str, paths))} have the same role: keep one")
        return paths[0] if paths else None

    def expected(self, stem: str) -> Path:
        """If there is no such image, the path to name as missing."""
        return self.optional(stem) or self._folder / f"{stem}.png"


def image_finder() -> Callable[[Path], Path]:
    """Gives a path its image's extension, if it has none, as in the NeRF data sets."""
    listed = cache(ImageFolder)
    return lambda path: path if path.is_file() else listed(path.parent).optional(path.name) or path


class Sensor:
    """Which value means full scale. One answer serves a whole capture, so that a dark view stays dark."""

    def __init__(self, images: Sequence[Path] = (), white_level: float | None = None) -> None:
        self._images, self._declared = images, white_level
        self.decoded: dict[Path, Shaped[np.ndarray, "height width channels"]] = {}

    def channels(
        self, path: Path, orientation: Orientation | None, keep: bool
    ) -> Shaped[np.ndarray, "height width channels"]:
        """With `keep`, an image that will be read again is decoded only once, while memory allows."""
        if path in self.decoded:
            return self.decoded[path]
        pixels = read_channels(path, orientation)
        if keep and pixels.nbytes * len(self.decoded) < _MOST_KEPT_BYTES:
            self.decoded[path] = pixels
        return pixels

    def white_level(self, dtype: np.dtype) -> float:
        if self._declared is not None:
            return self._declared
        return 1.0 if dtype.kind == "f" else 255 if dtype == np.uint8 else self._level_in_16_bits

    @cached_property
    def _level_in_16_bits(self) -> int:
        """Cameras store 8, 10 or 12 bits in such files, and no header says so."""
        brightest = 0
        for path in self._images:
            with suppress(AnerfError):  # It is reported if its view is loaded.
                brightest = max(brightest, int(read_channels(path)[..., :3].max()))
            if brightest > 4095:
                break
        return next((level for level in (255, 1023, 4095) if 0 < brightest <= level), 65535)


def read_intensity(
    path: Path, sensor: Sensor | None = None, orientation: Orientation | None = None, keep: bool = False
) -> tuple[Float[np.ndarray, "height width"], Bool[np.ndarray, "height width"]]:
    """Grey values, with the sensor's full scale as 1, and the pixels that it clipped."""
    sensor = sensor or Sensor()
    colour = sensor.channels(path, orientation, keep)[..., :3]
    require(
        colour.dtype in (np.uint8, np.uint16) or (colour.dtype.kind == "f" and np.isfinite(colour).all()),
        f"{path} holds signed, 32-bit or non-finite values: save it with 8 or 16 bits, or as finite floats",
    )
    white = sensor.white_level(colour.dtype)
    channels = list(np.moveaxis(colour, -1, 0))
    brightest = reduce(np.maximum, channels)
    require(
        brightest.max() <= 2 * white,
        f"{path} reaches {brightest.max():g}, but white is {white:g}: give the value at which the sensor "
        "clips as data.white_level",
    )
    grey = reduce(np.add, (channel.astype(np.float32) for channel in channels))
    grey /= len(channels)
    grey /= np.float32(white)
    return grey, brightest >= _clip_level(brightest, white)


def read_mask(path: Path, orientation: Orientation | None = None) -> Bool[np.ndarray, "height width"]:
    """The brighter half of the image's range, so 0/1, 0/255, coloured and soft masks all agree."""
    channels = read_channels(path, orientation)
    is_cutout = channels.shape[-1] == 4 and np.ptp(channels[..., 3]) > 0
    level = channels[..., 3] if is_cutout else np.maximum.reduce(list(np.moveaxis(channels[..., :3], -1, 0)))
    return level > level.max() / 2


def read_alpha(
    path: Path, orientation: Orientation | None = None
) -> Float[np.ndarray, "height width"] | None:
    """From 0 to 1; None unless it varies."""
    channels = read_channels(path, orientation)
    if channels.shape[-1] != 4 or not np.ptp(channels[..., 3]):
        return None
    return channels[..., 3].astype(np.float32) / np.float32(channels[..., 3].max())


def read_depth_as_mask(
    path: Path, orientation: Orientation | None = None, far_is_background: bool = True
) -> Bool[np.ndarray, "height width"]:
    """The authors take 5.5 m or more as background. An object as far as that leaves the border free."""
    depth = read_channels(path, orientation)[..., 0]
    far = depth >= np.float32(BACKDROP_MM)
    near = (depth > 0) & ~far
    has_backdrop = near.any() and (far[[0, -1]].any() or far[:, [0, -1]].any())
    return near if has_backdrop and far_is_background else depth > 0


def block_mean(image: Shaped[np.ndarray, "height width"], factor: int) -> Float[np.ndarray, "h w"]:
    """Averages `factor` × `factor` pixels, as `Intrinsics.downscaled` assumes."""
    height, width = (size // factor for size in image.shape)
    whole_blocks = image[: height * factor, : width * factor].astype(np.float32, copy=False)
    return cv2.resize(whole_blocks, (width, height), interpolation=cv2.INTER_AREA)


def _clip_level(image: Shaped[np.ndarray, "height width"], white: float) -> float:
    """The image's highest value, if there is evidence that brighter light was cut down to it."""
    top = image.max().item()
    if top >= white:
        return white
    if isinstance(top, int) and top > 0.99 * white and top | (top - 1) == white == 65535:
        return top  # All ones, shifted to the top of 16 bits.
    at_top = image == top
    if top < white / 8 or (pile := np.count_nonzero(at_top)) < _FEWEST_PILED_UP:
        return white
    # An unclipped histogram thins out towards its end. A clipped one runs up to a spike.
    next_level = (image * ~at_top).max().item()
    is_spike = next_level > 0.95 * top and pile > 5 * np.count_nonzero(image == next_level)
    return top if is_spike else white
