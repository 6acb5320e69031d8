"""What both imagers measure in each view by itself: coarse images of nearness, which is one over the depth.

They are matched by the calibration as it was stated, and kept so. `lifted` gives the points by any other.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np
from jaxtyping import Bool, Float

from anerf.adjustment.optics import Optics, by_optics
from anerf.geometry.camera import Camera, Intrinsics
from anerf.geometry.images import Image, blurred, each, shrunk, standardised, turned
from anerf.geometry.matching import MOST_PIXELS, WIDEST_DISPARITY, matched_nearness
from anerf.geometry.planes import commonest_plane, heights

# Tangents; nearness and its slopes; texture and its slopes; and 1 on the view's largest plane, the table.
Cells = Float[np.ndarray, "*batch 9"]
Vectors = Float[np.ndarray, "*batch 3"]
Pair = tuple[tuple[Camera, Image], tuple[Camera, Image]]  # The left imager and the right one.

SAMPLES, TABLE_SAMPLES = 320, 100  # Of each view. Those of the table come first.
_STRIDE = 3  # Pixels across a cell.
_LEAST_COSINE = 0.5  # Between a surface and the ray that measures it.
_FARTHEST = 4  # Times the object's distance.
_MOST_SHIFT = 0.2  # Of the focal length, by which the right picture may be shifted.
_FIRST_LOOKS, _USUAL_LOOKS = 4, 24  # Views that give the range of depths; and what never changes.
_STILL = 0.25, 0.02  # Pixels of disparity, and contrast.
_FINE, _COARSE = 1.2, 3.5  # Cells, between which texture is taken.
_CREASE = 0.6  # Radians between two normals that are not smoothed together.
_ON_TABLE = 0.4  # Pixels of disparity.
_SLANT = 1e3  # Tangents are so stretched that any plane is nearly level, and its heights are disparities.


class Lifted(NamedTuple):
    """In a view's own frame."""

    points: Vectors
    normals: Vectors
    texture: Float[np.ndarray, "*batch"]
    slopes: Vectors  # Of the texture, along the surface.
    is_table: Bool[np.ndarray, "*batch"]


@dataclass(frozen=True, eq=False)
class Depths:
    lens: Intrinsics  # Of the cells.
    baseline: Float[np.ndarray, "3"]
    distance: float  # Of what the cameras face, as it was matched.
    cells: Float[np.ndarray, "views height width 9"]  # NaN where nothing was matched.
    samples: Float[np.ndarray, "views samples 9"]

    @classmethod
    def matched(cls, count: int, pair: Callable[[int], Pair]) -> Self:
        """`pair` gives a view's imagers, of any size. None is kept."""
        (left, _), (right, _) = pair(0)
        factor = min(float(np.sqrt(MOST_PIXELS / (left.intrinsics.width * left.intrinsics.height))), 1)
        lens = left.intrinsics.resized(1 / math.ceil(1 / factor - 0.01))
        baseline = (right.position - left.position) @ left.rotation
        per_pixel = 1 / (lens.focal * float(np.linalg.norm(baseline)))

        def cells(view: int, span: tuple[float, float]) -> Cells:
            return _cells(pair(view), lens, span, per_pixel)

        widest = -_MOST_SHIFT * lens.focal * per_pixel, WIDEST_DISPARITY * lens.focal * per_pixel
        looks = spread_over(count, _FIRST_LOOKS)
        seen = np.array(each(lambda view: cells(view, widest)[..., 2], looks))
        low, high = np.nanquantile(seen, [0.03, 0.99]) if np.isfinite(seen).any() else (0, widest[1])
        span = (
            float(low - 0.1 * (high - low) - 2 * per_pixel),
            float(high + 0.3 * (high - low) + 8 * per_pixel),
        )

        coarse = lens.downscaled(_STRIDE)
        grid = np.empty((count, coarse.height, coarse.width, 9), np.float32)
        each(lambda view: np.copyto(grid[view], cells(view, span)), range(count))
        middle = grid[:, coarse.height // 3 : -coarse.height // 3, coarse.width // 3 : -coarse.width // 3, 2]
        distance = 1 / max(float(np.nanmedian(middle)) if np.isfinite(middle).any() else 0, high - low, 1e-9)
        return cls(coarse, baseline, distance, grid, _sampled(grid, per_pixel, 1 / distance))

    @property
    def focal(self) -> float:
        """In the pixels that were matched."""
        return _STRIDE * self.lens.focal

    def lifted(self, cells: Cells, optics: Optics, sweeps: Float[np.ndarray, "*#batch 6"] | None) -> Lifted:
        """`sweeps` are the views' velocities times the readout."""
        baseline = self.baseline.astype(np.float32)
        left = optics.left_rays(cells[..., :2])
        right = optics.right_rays(self.in_right(cells[..., :2], cells[..., 2:3]))
        along = baseline[:2] - right * baseline[2]
        nearness = dots(left - right, along) / dots(along, along) * float(np.exp(-optics.depths))
        nearness[~(nearness > 1e-3 / self.distance)] = np.nan
        points = np.concatenate([left, np.ones_like(left[..., :1])], -1) / nearness[..., None]
        normals = _normals(left, nearness, cells[..., 3:5])
        slopes = np.concatenate([cells[..., 6:8], -dots(cells[..., 6:8], left)[..., None]], -1)
        slopes = (slopes - normals * dots(slopes, normals)[..., None]) * nearness[..., None]
        if sweeps is not None:
            points += cells[..., 1:2] * (np.cross(sweeps[..., :3], points) + sweeps[..., 3:])
        return Lifted(points, normals, cells[..., 5], slopes, cells[..., 8] > 0)

    def size_doubt(self, covariance: Float[np.ndarray, "10 10"]) -> float:
        """The standard deviation of a length at the object, as a share of it, from that of the optics."""
        parallax = self.baseline[:2] / self.distance
        way = parallax / (parallax @ parallax)
        derivatives = by_optics(np.zeros(2), -way, -parallax, way)
        return float(np.sqrt(derivatives @ covariance @ derivatives))

    def in_right(
        self, tangents: Float[np.ndarray, "*batch 2"], nearness: Float[np.ndarray, "*batch 1"]
    ) -> Float[np.ndarray, "*batch 2"]:
        baseline = self.baseline.astype(tangents.dtype)
        return (tangents - baseline[:2] * nearness) / (1 - baseline[2] * nearness)


def dots(first: Float[np.ndarray, "*batch k"], second: Float[np.ndarray, "*batch k"]) -> np.ndarray:
    return np.einsum("...k,...k->...", first, second)


def _cells(pair: Pair, lens: Intrinsics, span: tuple[float, float], per_pixel: float) -> Cells:
    (left, image), (right, other) = (
        shrunk(*imager, lens.focal / pair[0][0].intrinsics.focal) for imager in pair
    )
    if left.intrinsics != lens:  # Each view may have a lens of its own.
        image, left = turned(image, left, common := Camera(lens, left.world_from_camera)), common
    nearness = matched_nearness(left, standardised(image), right, standardised(other), span, every=2)
    coarse, is_known = lens.downscaled(_STRIDE), np.isfinite(nearness)

    def averaged(values: Image) -> Image:
        whole = values[: _STRIDE * coarse.height, : _STRIDE * coarse.width]
        return cv2.resize(whole, (coarse.width, coarse.height), interpolation=cv2.INTER_AREA)

    nearness = np.where(
        averaged(is_known.astype(np.float32)) > 0.999, averaged(np.nan_to_num(nearness)), np.nan
    )
    focals, tangents = [coarse.fx, coarse.fy], coarse.unproject(coarse.pixel_grid())[..., :2]
    nearness, is_table = _with_even_table(tangents, nearness, per_pixel)
    texture = _texture(averaged(cv2.log(image.clip(0) + np.float32(0.05 * image.mean() + 1e-9))), is_table)
    # Noise in a table's normals would seem to hold it from sliding.
    slopes = np.dstack([*np.gradient(nearness)[::-1], 0 * nearness])
    crease = (
        _CREASE * float(np.nanmedian(np.abs(nearness))) / coarse.focal if np.isfinite(nearness).any() else 1
    )
    smooth = cv2.bilateralFilter(np.nan_to_num(slopes, nan=99 * crease), 7, crease, 2) + 0 * slopes
    channels = (
        tangents,
        nearness,
        smooth[..., :2] * focals,
        texture,
        np.dstack(np.gradient(texture)[::-1]) * focals,
    )
    return np.dstack([*channels, is_table]).astype(np.float32)


def _with_even_table(
    tangents: Float[np.ndarray, "height width 2"], nearness: Image, per_pixel: float
) -> tuple[Image, Bool[np.ndarray, "height width"]]:
    """It can be smoothed far more than a curved thing, and then shows how the lenses bend."""
    points = np.dstack([_SLANT * tangents, nearness / per_pixel])
    plane, _ = commonest_plane(points[np.isfinite(nearness)], np.array([[0, 0, 1e9]]), _ON_TABLE, trials=80)
    if plane is None:
        return nearness, np.zeros(nearness.shape, bool)
    rises = (heights(plane, points) / plane[2]).astype(np.float32)
    is_beside = cv2.dilate((np.abs(rises) > 2 * _ON_TABLE).view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    is_table = np.isfinite(rises) & ~is_beside
    even = blurred(np.where(is_table, rises, 0), _COARSE) / (
        blurred(is_table.astype(np.float32), _COARSE) + 1e-9
    )
    return np.where(is_table, nearness + (even - rises) * per_pixel, nearness), is_table


def _texture(brightness: Image, is_table: Bool[np.ndarray, "height width"]) -> Image:
    """The table's, where it is wider than the dots. On the object, shading and gloss move with the rig."""
    known = is_table.astype(np.float32)
    fine, coarse = (
        blurred(brightness * known, sigma) / (blurred(known, sigma) + 1e-9) for sigma in (_FINE, _COARSE)
    )
    return np.where(blurred(known, _FINE) > 0.4, fine - coarse, np.nan)


def _normals(
    tangents: Float[np.ndarray, "*batch 2"],
    nearness: Float[np.ndarray, "*batch"],
    slopes: Float[np.ndarray, "*batch 2"],
) -> Vectors:
    away = np.concatenate([slopes, (nearness - dots(slopes, tangents))[..., None]], -1)
    return away / -np.sqrt(dots(away, away))[..., None]


def _sampled(
    grid: Float[np.ndarray, "views height width 9"], per_pixel: float, usual_nearness: float
) -> Float[np.ndarray, "views samples 9"]:
    """What is the same in most views says nothing of motion, as beside a turntable, so it is left out."""
    usual = np.median(np.nan_to_num(grid[spread_over(len(grid), _USUAL_LOOKS), ..., 2:8]), 0)
    samples = np.full((len(grid), SAMPLES, 9), np.nan, np.float32)
    for image, own in zip(grid, samples, strict=True):
        is_changed = np.abs(image[..., 2] - usual[..., 0]) > _STILL[0] * per_pixel
        is_changed |= np.abs(image[..., 5] - usual[..., 3]) > _STILL[1]
        if len(grid) >= _USUAL_LOOKS:  # Vignetting, and the moiré of two emitters.
            image[..., 5:8] -= usual[..., 3:]
        cells = image[is_changed & np.isfinite(image[..., 2] + image[..., 3] + image[..., 4])]
        if len(cells):
            chosen = _drawn(cells, usual_nearness)
            own[: len(chosen)] = chosen
    return samples


def _drawn(cells: Cells, usual_nearness: float) -> Cells:
    """Every direction of normal gets its share, or the table would outvote all that stands on it."""
    # A shifted picture makes everything seem far, or beyond infinity.
    nearness = cells[:, 2] + max(usual_nearness - np.quantile(cells[::8, 2], 0.9), 0)
    tangents, normals = cells[:, :2], _normals(cells[:, :2], nearness, cells[:, 3:5])
    facing = -(dots(normals[:, :2], tangents) + normals[:, 2]) / np.sqrt(1 + dots(tangents, tangents))
    is_good = (facing > _LEAST_COSINE) & (_FARTHEST * nearness > usual_nearness)
    table, relief = (np.flatnonzero(is_good & (cells[:, 8] == side)) for side in (1, 0))
    directions = np.rint(3 * normals[relief, :2] + 3).astype(int) @ [1, 7]
    chances = nearness[relief] ** 2 / (np.bincount(directions)[directions] + len(relief) / 10)
    generator = np.random.default_rng(0)
    relief = relief[np.argsort(generator.exponential(size=len(relief)) / chances)]
    return cells[np.concatenate([generator.permutation(table)[:TABLE_SAMPLES], relief])[:SAMPLES]]


def spread_over(count: int, most: int) -> Sequence[int]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()
