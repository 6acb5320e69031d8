"""Arrays to pixels: a shaded mesh, error colours, and images to embed in a page."""

import base64

import imageio.v3 as iio
import numpy as np
from jaxtyping import Float, UInt8
from plotly.colors import hex_to_rgb, sequential

from anerf.capture.images import block_mean
from anerf.evaluation.raycasting import MeshScene
from anerf.geometry.camera import Camera
from anerf.geometry.surface import Surface

ERROR_COLOURS = sequential.Viridis
TOWARDS_LIGHT = np.array([-0.48, -0.6, -0.64])  # In the camera's frame: above left, which shows relief.


def shaded_picture(mesh: Surface, camera: Camera) -> UInt8[np.ndarray, "height width"]:
    """The mesh as grey clay on white, with four rays a pixel."""
    fine = camera.intrinsics.resized(2)
    depth, world_normals = MeshScene(mesh).view(Camera(fine, camera.world_from_camera))
    normals = world_normals @ camera.rotation
    normals *= -np.sign((normals * fine.unproject(fine.pixel_grid())).sum(-1, keepdims=True))
    shade = 0.12 + 0.2 * np.abs(normals[..., 2]) + 0.6 * np.maximum(normals @ TOWARDS_LIGHT, 0)
    return to_bytes(block_mean(np.where(depth > 0, shade, 1), 2))


def error_colours(errors: Float[np.ndarray, "n"], full_scale: float) -> UInt8[np.ndarray, "n 3"]:
    stops = np.linspace(0, full_scale, len(ERROR_COLOURS))
    channels = np.array([hex_to_rgb(colour) for colour in ERROR_COLOURS]).T
    return np.stack([np.interp(errors, stops, channel).round().astype(np.uint8) for channel in channels], 1)


def bright_level(image: Float[np.ndarray, "height width"]) -> float:
    """The value to show as white. Infrared captures are dark, and a few hot pixels should not set it."""
    values = np.nan_to_num(image, posinf=0)
    return float(np.percentile(values, 99.8)) or float(values.max()) or 1.0


def png_uri(image: Float[np.ndarray, "height width"], max_pixels: int) -> str:
    """An image from 0 to 1 as a data URI, shrunk by a whole factor if it has too many pixels."""
    small = block_mean(image, int(np.ceil(np.sqrt(image.size / max_pixels))))
    png = iio.imwrite("<bytes>", to_bytes(small), extension=".png", compress_level=3)
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def to_bytes(image: Float[np.ndarray, "*shape"]) -> UInt8[np.ndarray, "*shape"]:
    return (255 * np.nan_to_num(image).clip(0, 1)).round().astype(np.uint8)
