"""Arrays to pixels: framing, a shaded mesh, colours, and images to embed in a page."""

import base64
from collections.abc import Sequence
from pathlib import Path

import imageio.v3 as iio
import numpy as np
from jaxtyping import Bool, Float, UInt8
from plotly.colors import hex_to_rgb, sequential

from anerf.capture.images import block_mean
from anerf.evaluation.raycasting import MeshScene
from anerf.geometry.camera import Camera, Intrinsics
from anerf.geometry.surface import Surface
from anerf.runs.files import atomic_path

SEQUENTIAL = sequential.Viridis
DIVERGING = ["#3b4cc0", "#8db0fe", "#dddddd", "#f49a7b", "#b40426"]  # Moreland's, which survives shading.
TOWARDS_LIGHT = np.array([-0.48, -0.6, -0.64])  # In the camera's frame: above left, which shows relief.


def window_around(shown: Bool[np.ndarray, "height width"]) -> tuple[slice, slice]:
    """The rows and columns that hold all that is shown, with a margin. If nothing is, then all."""
    spans = [(at.min(), at.max() + 1) for at in (shown if shown.any() else ~shown).nonzero()]
    margin = max(end - start for start, end in spans) // 30 + 1
    rows, columns = (slice(max(start - margin, 0), end + margin) for start, end in spans)
    return rows, columns


def lens_around(points: Float[np.ndarray, "n 3"], size: int) -> Intrinsics:
    """A square picture that just holds these points of the camera's frame, up to 60° from its axis."""
    slopes = (points[:, :2] / points[:, 2:].clip(min=1e-9)).clip(-1.7, 1.7)
    low, high = slopes.min(0), slopes.max(0)
    focal = size / (1.1 * float((high - low).max()) or 1.0)
    cx, cy = ((size - 1) / 2 - focal * (low + high) / 2).tolist()
    return Intrinsics(focal, focal, cx, cy, size, size)


def typical_camera(
    cameras: Sequence[Camera], centre: Float[np.ndarray, "3"], up: Float[np.ndarray, "3"]
) -> int:
    """The one of median elevation."""
    offsets = np.array([camera.position for camera in cameras]) - centre
    return int(np.argsort(offsets @ up / np.linalg.norm(offsets, axis=1))[len(cameras) // 2])


def shaded_picture(mesh: Surface, camera: Camera) -> UInt8[np.ndarray, "height width"]:
    """The mesh as grey clay on white, with four rays a pixel."""
    return to_bytes(clay_and_depth(MeshScene(mesh), camera)[0])


def clay_and_depth(
    mesh: MeshScene, camera: Camera
) -> tuple[Float[np.ndarray, "height width"], Float[np.ndarray, "2*height 2*width"]]:
    fine = camera.intrinsics.resized(2)
    depth, world_normals = mesh.view(Camera(fine, camera.world_from_camera))
    normals = world_normals @ camera.rotation
    normals *= -np.sign((normals * fine.unproject(fine.pixel_grid())).sum(-1, keepdims=True))
    shade = 0.12 + 0.2 * np.abs(normals[..., 2]) + 0.6 * np.maximum(normals @ TOWARDS_LIGHT, 0)
    return block_mean(np.where(depth > 0, shade, 1), 2), depth


def colours_of(
    values: Float[np.ndarray, "*shape"], low: float, high: float, colours: Sequence[str]
) -> UInt8[np.ndarray, "*shape 3"]:
    stops = np.linspace(low, high, len(colours))
    channels = np.array([hex_to_rgb(colour) for colour in colours]).T
    return np.stack([np.interp(values, stops, channel).round().astype(np.uint8) for channel in channels], -1)


def error_scale(errors: Float[np.ndarray, "n"]) -> float:
    """Where an error map's colours end. The worst points would flatten all the rest."""
    return max(float(np.percentile(np.abs(errors), 95)), 1e-6)


def normal_colours(normals: Float[np.ndarray, "*shape 3"]) -> Float[np.ndarray, "*shape 3"]:
    """Black where there is none."""
    return (normals + 1) / 2 * normals.any(-1, keepdims=True)


def bright_level(image: Float[np.ndarray, "height width"]) -> float:
    """The value to show as white. Infrared captures are dark, and a few hot pixels should not set it."""
    values = np.nan_to_num(image, posinf=0)
    return float(np.percentile(values, 99.8)) or float(values.max()) or 1.0


def png_uri(image: Float[np.ndarray, "height width"], max_pixels: int) -> str:
    """An image from 0 to 1 as a data URI, shrunk by a whole factor if it has too many pixels."""
    small = block_mean(image, int(np.ceil(np.sqrt(image.size / max_pixels))))
    png = iio.imwrite("<bytes>", to_bytes(small), extension=".png", compress_level=3)
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def write_png(path: Path, image: Float[np.ndarray, "height width *channels"]) -> None:
    with atomic_path(path) as partial:
        iio.imwrite(partial, to_bytes(image), compress_level=3)


def to_bytes(image: Float[np.ndarray, "*shape"]) -> UInt8[np.ndarray, "*shape"]:
    return (255 * np.nan_to_num(image).clip(0, 1)).round().astype(np.uint8)
