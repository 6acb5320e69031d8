"""An image file's size and pixels, whatever its format."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import imageio.v3 as iio
import numpy as np
import tifffile
from jaxtyping import Shaped
from PIL import ExifTags, Image
from tifffile import PHOTOMETRIC

from anerf.capture.config import Orientation
from anerf.capture.limits import MAX_IMAGE_PIXELS, MAX_IMAGE_SIDE
from anerf.capture.quiet import quiet_decoders
from anerf.errors import AnerfError, require

_JPEG_SIGNATURE, _TIFF_SIGNATURES = b"\xff\xd8", (b"II", b"MM")
# For each EXIF orientation: whether to transpose, then the steps down and across.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
_NO_TURN = (False, 1, 1)
_FEWEST_COLUMNS = 8


@dataclass(frozen=True)
class _Header:
    width: int
    height: int
    exif_orientation: int
    is_tiff: bool

    def turn(self, orientation: Orientation | None) -> tuple[bool, int, int]:
        stays = orientation == "stored" or (orientation == "tiffs_upright" and not self.is_tiff)
        return _NO_TURN if stays else _TURNS.get(self.exif_orientation, _NO_TURN)


def image_size(path: Path, orientation: Orientation | None = None) -> tuple[int, int]:
    """Width and height, from the header alone."""
    header = _read_header(path)
    return (header.height, header.width) if header.turn(orientation)[0] else (header.width, header.height)


def is_stored_turned(path: Path) -> bool:
    return _read_header(path).exif_orientation in _TURNS


def read_channels(path: Path, orientation: Orientation | None = None) -> Shaped[np.ndarray, "h w channels"]:
    """Grey, RGB or RGBA, in the file's own type."""
    transposes, down, across = _read_header(path).turn(orientation)
    with _decoding(path) as signature:
        if signature in _TIFF_SIGNATURES:
            pixels = _read_tiff(path)
        # Each of these has a silent failure: OpenCV pads a cut JPEG, Pillow cuts 16-bit colour to 8.
        elif signature == _JPEG_SIGNATURE:
            pixels = iio.imread(path, plugin="pillow", index=0)
        else:
            pixels = iio.imread(path, plugin="opencv", index=0, flags=cv2.IMREAD_UNCHANGED)
    pixels = np.atleast_3d(pixels)
    pixels = pixels[..., [0, 0, 0, 1]] if pixels.shape[2] == 2 else pixels  # Grey with alpha.
    return np.ascontiguousarray((pixels.swapaxes(0, 1) if transposes else pixels)[::down, ::across])


def _read_header(path: Path) -> _Header:
    with _decoding(path) as signature:
        if signature in _TIFF_SIGNATURES:
            with tifffile.TiffFile(path) as tiff:
                page = tiff.pages.first
                height, width = tiff.series[0].shape[:2] if _has_a_page_a_row(tiff) else page.shaped[2:4]
                tag = page.tags.valueof(ExifTags.Base.Orientation, 1)
        else:
            with Image.open(path) as image:
                width, height = image.size
                # A PNG's own method decodes all of it, in case the tag comes last.
                tag = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    if width * height > MAX_IMAGE_PIXELS or max(width, height) > MAX_IMAGE_SIDE:
        raise _too_large(path)
    return _Header(width, height, tag, signature in _TIFF_SIGNATURES)


def _has_a_page_a_row(tiff: tifffile.TiffFile) -> bool:
    """As tifffile and imageio save an array of (height, width, channels) that they do not take for RGB."""
    return tiff.pages.first.imagewidth < _FEWEST_COLUMNS and tiff.series[0].axes == "QYX"


def _read_tiff(path: Path) -> Shaped[np.ndarray, "height width channels"]:
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        if max(np.add(page.dataoffsets, page.databytecounts)) > tiff.filehandle.size:
            raise EOFError
        if _has_a_page_a_row(tiff):
            return tiff.asarray()
        planes = page.asarray(squeeze=False)[:, 0]  # Channels come first or last, and the other axis is 1.
        pixels = np.concatenate(list(planes), -1)
        if page.photometric == PHOTOMETRIC.PALETTE:
            return (page.tags.valueof("ColorMap").T >> 8).astype(np.uint8)[pixels[..., 0].astype(int)]
        require(
            page.photometric in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
            or (page.photometric == PHOTOMETRIC.YCBCR and page.compression == tifffile.COMPRESSION.JPEG),
            f"{path} is in a colour space that is not read, such as CMYK: save it as grey or RGB",
        )
        if page.photometric == PHOTOMETRIC.MINISWHITE and pixels.dtype.kind != "f":
            pixels = ~pixels
        return pixels * np.uint8(255) if pixels.dtype == bool else pixels


@contextmanager
def _decoding(path: Path) -> Iterator[bytes]:
    """Gives the file's signature, and puts one message in place of the libraries' many."""
    require(path.is_file(), f"{path} is missing: restore it, or remove its view")
    with path.open("rb") as file:
        signature = file.read(2)
    try:
        with quiet_decoders:
            yield signature
    except AnerfError:
        raise
    except Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except Exception as error:  # Each codec has its own.
        raise AnerfError(
            f"{path} is cut short or is not an image: copy it again, or remove its view"
        ) from error


def _too_large(path: Path) -> AnerfError:
    return AnerfError(
        f"{path} has over {MAX_IMAGE_PIXELS // 10**6} megapixels, or over {MAX_IMAGE_SIDE} pixels a side: "
        "shrink or crop the images, and their intrinsics with them"
    )
