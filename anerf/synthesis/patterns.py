"""The image inside the projector."""

from dataclasses import dataclass
from pathlib import Path

import imageio.v3 as iio
import numpy as np
from jaxtyping import Float, UInt8
from skimage.transform import resize

from anerf.errors import AnerfError, require
from anerf.geometry.camera import Intrinsics
from anerf.synthesis.recipe import Pattern, random_stream

TEXELS_PER_PIXEL = 2
DIMMEST_DOT = 0.7  # Real dots differ in brightness, which helps to tell them apart.


@dataclass(frozen=True, eq=False)
class Slide:
    """Linear light, read bilinearly. Square texels and a central principal point, as Mitsuba needs."""

    image: UInt8[np.ndarray, "height width"]
    intrinsics: Intrinsics


def make_slide(pattern: Pattern, camera: Intrinsics, seed: int) -> Slide:
    """A slide that just covers the field of `camera`."""
    focal = TEXELS_PER_PIXEL * camera.focal
    corners = np.array([[-0.5, -0.5], [camera.width - 0.5, camera.height - 0.5]])
    half_field = np.abs(camera.unproject(corners)[:, :2]).max(0)
    width, height = (2 * round(focal * half) for half in half_field.tolist())
    if pattern.path is not None:
        light = resize(_read_grey(pattern.path), (height, width), order=1, mode="edge")
    else:
        draw = _dots if pattern.kind == "dots" else _stripes
        light = draw(pattern, width, height, random_stream(seed, "pattern"))
    image = np.rint(255 * (pattern.floor + (1 - pattern.floor) * light.clip(0, 1))).astype(np.uint8)
    return Slide(image, Intrinsics(focal, focal, (width - 1) / 2, (height - 1) / 2, width, height))


def _dots(pattern: Pattern, width: int, height: int, random: np.random.Generator) -> Float[np.ndarray, "h w"]:
    pitch = pattern.pitch * TEXELS_PER_PIXEL
    sigma = pattern.width * pitch
    reach = int(np.hypot(width, height) / pitch) + 1
    steps = np.arange(-reach, reach + 1)
    # Complex numbers are points in the image here: a product turns them.
    lattice = np.add.outer(steps, steps * np.exp(1j * np.pi / 3)).ravel()
    lattice += random.normal(0, pattern.jitter, (len(lattice), 2)) @ [1, 1j]
    centres = lattice * pitch * np.exp(1j * np.radians(pattern.angle)) + complex(width, height) / 2
    light = np.zeros((height, width))
    for centre, peak in zip(centres, random.uniform(DIMMEST_DOT, 1, len(centres)), strict=True):
        if -pitch < centre.real < width + pitch and -pitch < centre.imag < height + pitch:
            columns, across = _gaussian(centre.real, sigma, width)
            rows, down = _gaussian(centre.imag, sigma, height)
            light[rows, columns] += peak * np.outer(down, across)
    return light


def _stripes(
    pattern: Pattern, width: int, height: int, random: np.random.Generator
) -> Float[np.ndarray, "h w"]:
    pitch, angle = pattern.pitch * TEXELS_PER_PIXEL, np.radians(pattern.angle)
    across = np.add.outer(np.arange(height) * np.sin(angle), np.arange(width) * np.cos(angle))
    across -= across.min()
    profile = np.zeros(int(across.max()) + 2)
    for centre in np.arange(0, len(profile) + pitch, pitch):
        span, stripe = _gaussian(
            centre + pitch * random.normal(0, pattern.jitter), pattern.width * pitch, len(profile)
        )
        profile[span] += stripe
    return np.interp(across, np.arange(len(profile)), profile)


def _gaussian(centre: float, sigma: float, length: int) -> tuple[slice, Float[np.ndarray, "n"]]:
    """The texels within four standard deviations, and their values."""
    start, stop = (min(max(int(centre + side * 4 * sigma) + 1, 0), length) for side in (-1, 1))
    return slice(start, stop), np.exp(-0.5 * ((np.arange(start, stop) - centre) / sigma) ** 2)


def _read_grey(path: Path) -> Float[np.ndarray, "h w"]:
    """Scaled so that the brightest texel is 1, whatever the bit depth."""
    try:
        image = iio.imread(path, index=0, plugin="pillow").astype(float)
    except (OSError, ValueError, SyntaxError) as error:
        raise AnerfError(f"pattern.path: cannot read {path} as an image: save it as PNG") from error
    if image.ndim == 3:
        image = image[..., : 3 if image.shape[2] >= 3 else 1].mean(-1)
    require(image.max() > 0, f"pattern.path: {path} is all black: choose an image with some light")
    return image / image.max()
