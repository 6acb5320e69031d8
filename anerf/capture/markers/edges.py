"""Places a marker's corners to hundredths of a pixel, from every edge between its black and white cells.

A corner alone is pulled by any dot near it, and pushed inwards because white bleeds into black. Hundreds of
points along the edges outvote the dots, and the bleeding is one more unknown, since edges face both ways.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from jaxtyping import Float

from anerf.capture.markers.detection import SQUARE, Family, Picture, cells_of, pyramid

_POINTS = 256
_TAPS = np.linspace(-1, 1, 7)  # Across an edge, from black to white.
_REACH = 3.0  # Pixels to either side of an edge, unless the next edge is nearer.
_ROUNDS = 4
_LEAST_CONTRAST = 1.2  # Of white over black, in a picture's square roots.
_FEWEST_POINTS = _POINTS // 4
_MOST_SCATTER = 0.5  # Pixels. Beyond it, what was fitted is not this marker.
_MOST_REVERSED = 0.04  # Of the edges. Another marker in its place has 0.07 to 0.4.
_STEP = 3.0  # Pixels. A prior on each round's move, which holds the corners that are out of sight.


@dataclass(frozen=True, eq=False)
class Outline:
    corners: Float[np.ndarray, "4 2"]
    covariance: Float[np.ndarray, "8 8"]
    blur: float  # Pixels across its softer edges, up to about 4.


def fit_outlines(
    picture: Picture, family: Family, guesses: Mapping[int, Float[np.ndarray, "4 2"]]
) -> dict[int, Outline]:
    """Those of the markers that are indeed near their guess, if only in part. Each as finely as it fits."""
    fitted: dict[int, Outline] = {}
    for factor, level in pyramid(picture).items():
        starts = {**guesses, **{marker: outline.corners for marker, outline in fitted.items()}}
        for marker, fit in _fit(level, family, {key: at / factor for key, at in starts.items()}).items():
            fitted[marker] = Outline(factor * fit.corners, factor**2 * fit.covariance, factor * fit.blur)
    return fitted


def _fit(
    picture: Picture, family: Family, guesses: Mapping[int, Float[np.ndarray, "4 2"]]
) -> dict[int, Outline]:
    if not guesses:
        return {}
    points, normals = map(np.array, zip(*(_edge_points(family, marker) for marker in guesses), strict=True))
    half_cell = 0.5 / len(cells_of(family, next(iter(guesses))))
    # How far each point moves across its edge, as the corners move within the marker's plane.
    moves = np.einsum("mpi,mpik->mpk", normals, _warps(points)) @ np.linalg.inv(_warps(SQUARE).reshape(8, 8))
    corners, image = np.array(list(guesses.values())), picture.astype(np.float32)
    for _ in range(_ROUNDS):
        homographies = _homographies(corners)
        pixels, stretch = _mapped(homographies, points)
        across = np.einsum("mpij,mpj->mpi", stretch, normals)
        along = np.einsum("mpij,mpj->mpi", stretch, normals[..., ::-1])
        scale = np.abs(across[..., 0] * along[..., 1] - across[..., 1] * along[..., 0])
        scale /= np.linalg.norm(along, axis=-1)  # Pixels across the edge, in one side of the marker.
        reach = np.minimum(_REACH / scale, half_cell)
        offsets, widths, votes = _edge_offsets(image, pixels, across * reach[..., None])
        weights = votes > 0
        offsets, widths = offsets * reach * scale, widths * reach * scale

        to_plane = np.linalg.inv(_mapped(homographies, SQUARE[None])[1])
        by_corner = (moves.reshape(-1, _POINTS, 4, 2).swapaxes(1, 2) @ to_plane).swapaxes(1, 2)
        by_corner = by_corner.reshape(moves.shape) * scale[..., None]
        jacobian = np.concatenate(
            [by_corner, np.ones_like(scale)[..., None]], -1
        )  # The last is the bleeding.
        scatter = np.full((len(corners), 1), 1.0)
        fitted = np.zeros_like(offsets)
        for _ in range(3):
            robust = weights / (1 + ((offsets - fitted) / (2.4 * scatter)) ** 2)
            weighted = (jacobian * (robust / scatter**2)[..., None]).swapaxes(1, 2)
            covariance = np.linalg.inv(weighted @ jacobian + np.eye(9) / _STEP**2)
            step = covariance @ (weighted @ offsets[..., None])
            fitted = (jacobian @ step)[..., 0]
            misses = (robust * np.abs(offsets - fitted)).sum(1) / robust.sum(1).clip(min=1e-9)
            scatter = 1.5 * misses[:, None].clip(min=0.01)
        corners = corners + step[:, :8].reshape(-1, 4, 2)
    is_there = (weights.sum(1) >= _FEWEST_POINTS) & (scatter[:, 0] < _MOST_SCATTER)
    is_there &= (votes < 0).sum(1) < _MOST_REVERSED * weights.sum(1)
    is_there &= np.abs(step[:, :8]).max((1, 2)) < _STEP
    return {
        marker: Outline(corners[i], covariance[i, :8, :8], float(np.quantile(widths[i, weights[i]], 0.75)))
        for i, marker in enumerate(guesses)
        if is_there[i]
    }


def _edge_offsets(
    image: Float[np.ndarray, "height width"],
    centres: Float[np.ndarray, "markers points 2"],
    to_white: Float[np.ndarray, "markers points 2"],
) -> tuple[Float[np.ndarray, "markers points"], ...]:
    """Where each edge lies and how wide it is, as shares of `to_white`.

    The third result is 1 where there is an edge, −1 where it faces the other way, and 0 elsewhere.
    """
    taps = (centres[..., None, :] + _TAPS[:, None] * to_white[..., None, :]).astype(np.float32)
    rows = taps.reshape(len(centres), -1, 2).clip(-9, 2**15 - 9)
    profiles = cv2.remap(image, rows, None, cv2.INTER_LINEAR, borderValue=np.nan).reshape(taps.shape[:-1])
    black, white = profiles[..., 0], profiles[..., -1]
    is_edge = np.isfinite(profiles.sum(-1)) & (white > _LEAST_CONTRAST * black + 1)
    is_reversed = black > _LEAST_CONTRAST * white + 1
    # Each edge is judged by the black and white beside it, under the same dot. Only its middle counts.
    whiteness = (profiles - black[..., None]) / np.where(is_edge, white - black, 1)[..., None]
    area = (1.5 * (whiteness[..., 1:-1] - 0.5)).clip(-0.5, 0.5).sum(-1) * (_TAPS[1] - _TAPS[0])
    width = (4 * whiteness * (1 - whiteness)).clip(min=0).sum(-1) * (_TAPS[1] - _TAPS[0])
    return np.where(is_edge, -area, 0), width, is_edge.astype(float) - is_reversed


@cache
def _edge_points(
    family: Family, marker: int
) -> tuple[Float[np.ndarray, "points 2"], Float[np.ndarray, "points 2"]]:
    """Spread evenly over the edges but clear of their ends, with the direction of white at each."""
    cells = np.pad(cells_of(family, marker), 1, constant_values=True).astype(int)
    side, middles, normals = len(cells) - 2, [], []
    for axis, direction in ((1, np.array([1, 0])), (0, np.array([0, 1]))):
        steps = np.diff(cells, axis=axis)
        middles.append(np.argwhere(steps)[:, ::-1] - 0.5 + direction / 2)
        normals.append(steps[steps != 0][:, None] * direction)
    middle, normal = np.concatenate(middles), np.concatenate(normals)
    edge, share = np.divmod((np.arange(_POINTS) + 0.5) * len(middle) / _POINTS, 1)
    middle, normal = middle[edge.astype(int)], normal[edge.astype(int)]
    points = middle + 0.7 * (share[:, None] - 0.5) * np.abs(normal[:, ::-1])
    return (points / side - 0.5) * [1, -1], normal * [1.0, -1.0] * (-1 if family.inverted else 1)


def _warps(points: Float[np.ndarray, "*batch 2"]) -> Float[np.ndarray, "*batch 2 8"]:
    """How points move under each of the eight small homographies."""
    x, y = points[..., 0], points[..., 1]
    one, zero = np.ones_like(x), np.zeros_like(x)
    rows = [[x, y, one, zero, zero, zero, -x * x, -x * y], [zero, zero, zero, x, y, one, -x * y, -y * y]]
    return np.moveaxis(np.array(rows), (0, 1), (-2, -1))


def _homographies(corners: Float[np.ndarray, "markers 4 2"]) -> Float[np.ndarray, "markers 3 3"]:
    square = SQUARE.astype(np.float32)
    return np.array([cv2.getPerspectiveTransform(square, each) for each in corners.astype(np.float32)])


def _mapped(
    homographies: Float[np.ndarray, "markers 3 3"], points: Float[np.ndarray, "#markers points 2"]
) -> tuple[Float[np.ndarray, "markers points 2"], Float[np.ndarray, "markers points 2 2"]]:
    """The points' pixels, and the derivatives of those by the points."""
    mapped = points @ homographies[:, :, :2].swapaxes(1, 2) + homographies[:, None, :, 2]
    pixels = mapped[..., :2] / mapped[..., 2:]
    stretch = homographies[:, None, :2, :2] - pixels[..., None] * homographies[:, None, 2:, :2]
    return pixels, stretch / mapped[..., 2:, None]
