"""Image files to arrays."""

from pathlib import Path

import cv2
import imageio.v3 as iio
import numpy as np
from jaxtyping import Bool, Float, Shaped

from anerf.errors import AnerfError, require


def image_size(path: Path) -> tuple[int, int]:
    """Width and height, from the header alone."""
    require(path.is_file(), f"{path} is missing: restore it, or remove its view")
    try:
        height, width = iio.improps(path, plugin="pillow", index=0).shape[:2]
    except (OSError, SyntaxError) as error:
        raise _unreadable(path) from error
    return width, height


def read_intensity(path: Path) -> tuple[Float[np.ndarray, "height width"], Bool[np.ndarray, "height width"]]:
    """Grey values, with the sensor's full scale as 1, and the pixels that reached it."""
    colour = _read_channels(path)[..., :3]
    require(colour.dtype.kind == "u", f"{path} holds {colour.dtype} values: save it with 8 or 16 bits")
    full_scale = np.iinfo(colour.dtype).max
    channels = np.moveaxis(colour, -1, 0)
    grey = sum(channel.astype(np.float32) for channel in channels) / np.float32(len(channels))
    return grey / np.float32(full_scale), np.maximum.reduce(list(channels)) == full_scale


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
    whole_blocks = image[: height * factor, : width * factor].astype(np.float32)
    return cv2.resize(whole_blocks, (width, height), interpolation=cv2.INTER_AREA)


def _read_channels(path: Path) -> Shaped[np.ndarray, "height width channels"]:
    # Pillow, imageio's default, silently cuts 16-bit colour to 8 bits.
    try:
        return np.atleast_3d(iio.imread(path, plugin="opencv", index=0, flags=cv2.IMREAD_UNCHANGED))
    except (OSError, ValueError, IndexError, cv2.error) as error:
        raise _unreadable(path) from error


def _unreadable(path: Path) -> AnerfError:
    return AnerfError(f"{path} is cut short or is not an image: copy it again, or remove its view")
