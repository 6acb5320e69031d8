"""From a file's colours to the linear grey that the imager sees."""

import io

import numpy as np
from jaxtyping import Float
from PIL import Image

_LUMINANCE = np.array([0.2126, 0.7152, 0.0722], np.float32)


def grey(linear: Float[np.ndarray, "*batch channels"]) -> Float[np.ndarray, "*batch"]:
    """A fourth channel, alpha, is ignored."""
    return np.asarray(linear[..., :3] @ _LUMINANCE)


def from_srgb(encoded: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    return np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)


def texels(data: bytes | None, name: str, lost: set[str]) -> Float[np.ndarray, "*rows_columns 3"]:
    """From 0 to 1, as stored. A texture that is missing or damaged is white, and is named in `lost`."""
    try:
        image = Image.open(io.BytesIO(data or b""))
        if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip.
            return np.repeat(np.asarray(image, np.float32)[..., None] / 65535, 3, -1)
        return np.asarray(image.convert("RGBA"), np.float32)[..., :3] / 255
    except OSError:
        lost.add(f"texture {name} ({'missing' if data is None else 'unreadable'})")
        return np.ones(3, np.float32)
