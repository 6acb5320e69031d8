"""Image files to arrays."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, reduce
from pathlib import Path

import cv2
import imageio.v3 as iio
import numpy as np
from jaxtyping import Bool, Float, Shaped
from PIL.Image import DecompressionBombError

from anerf.capture.limits import MAX_IMAGE_PIXELS, MAX_IMAGE_SIDE
from anerf.capture.quiet import quiet_decoders
from anerf.errors import AnerfError, require

_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg")
_JPEG_SIGNATURE = b"\xff\xd8"
_FEWEST_PILED_UP = 8


class ImageFolder:
    """A folder's images by name, whatever their format."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._by_stem: dict[str, list[Path]] = {}
        for path in sorted(folder.glob("[!.]*")):
            if path.suffix.lower() in _SUFFIXES:
                self._by_stem.setdefault(path.stem, []).append(path)

    def __len__(self) -> int:
        return len(self._by_stem)

    def optional(self, *stems: str) -> Path | None:
        paths = [path for stem in stems for path in self._by_stem.get(stem, [])]
        require(len(paths) <= 1, f"{' and '.join(map(str, paths))} have the same role: keep one")
        return paths[0] if paths else None

    def expected(self, stem: str) -> Path:
        """If there is no such image, the path to name as missing."""
        return self.optional(stem) or self._folder / f"{stem}.png"


class Sensor:
    """Which value means full scale. One answer serves a whole capture, so that a dark view stays dark."""

    def __init__(self, images: Sequence[Path] = (), white_level: float | None = None) -> None:
        self._images, self._declared = images, white_level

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
                brightest = max(brightest, int(_read_channels(path)[..., :3].max()))
            if brightest > 4095:
                break
        return next((level for level in (255, 1023, 4095) if 0 < brightest <= level), 65535)


def image_size(path: Path) -> tuple[int, int]:
    """Width and height, from the header alone."""
    require(path.is_file(), f"{path} is missing: restore it, or remove its view")
    too_large = (
        f"{path} has over {MAX_IMAGE_PIXELS // 10**6} megapixels, or over {MAX_IMAGE_SIDE} pixels a side: "
        "shrink or crop the images, and their intrinsics with them"
    )
    try:
        with quiet_decoders:
            height, width = iio.improps(path, plugin="pillow", index=0).shape[:2]
    except (OSError, SyntaxError, ValueError) as error:
        require(not isinstance(error.__cause__, DecompressionBombError), too_large)
        raise _unreadable(path) from error
    require(width * height <= MAX_IMAGE_PIXELS and max(width, height) <= MAX_IMAGE_SIDE, too_large)
    return width, height


def read_intensity(
    path: Path, sensor: Sensor | None = None
) -> tuple[Float[np.ndarray, "height width"], Bool[np.ndarray, "height width"]]:
    """Grey values, with the sensor's full scale as 1, and the pixels that it clipped."""
    colour = _read_channels(path)[..., :3]
    require(
        colour.dtype in (np.uint8, np.uint16) or (colour.dtype.kind == "f" and np.isfinite(colour).all()),
        f"{path} holds signed, 32-bit or non-finite values: save it with 8 or 16 bits, or as finite floats",
    )
    white = (sensor or Sensor()).white_level(colour.dtype)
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


def read_mask(path: Path) -> Bool[np.ndarray, "height width"]:
    """The brighter half of the image's range, so 0/1, 0/255, coloured and soft masks all agree."""
    channels = _read_channels(path)
    is_cutout = channels.shape[-1] == 4 and np.ptp(channels[..., 3]) > 0
    level = channels[..., 3] if is_cutout else np.maximum.reduce(list(np.moveaxis(channels[..., :3], -1, 0)))
    return level > level.max() / 2


def read_depth_as_mask(path: Path) -> Bool[np.ndarray, "height width"]:
    return _read_channels(path)[..., 0] > 0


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


def _read_channels(path: Path) -> Shaped[np.ndarray, "height width channels"]:
    try:
        with path.open("rb") as file, quiet_decoders:
            # Each decoder has a silent failure: OpenCV pads a cut JPEG, Pillow cuts 16-bit colour to 8.
            if file.read(2) == _JPEG_SIGNATURE:
                return np.atleast_3d(iio.imread(path, plugin="pillow", index=0))
            return np.atleast_3d(iio.imread(path, plugin="opencv", index=0, flags=cv2.IMREAD_UNCHANGED))
    except (OSError, ValueError, IndexError, cv2.error) as error:
        raise _unreadable(path) from error


def _unreadable(path: Path) -> AnerfError:
    return AnerfError(f"{path} is cut short or is not an image: copy it again, or remove its view")
