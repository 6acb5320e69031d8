"""The mesh's silhouettes against the capture's. They show what patches cannot: how fat the surface is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.ndimage import map_coordinates
from scipy.spatial import KDTree

from anerf.capture.types import View
from anerf.geometry.camera import Camera
from anerf.geometry.surface import Surface
from anerf.results.sites import Sites
from anerf.results.visibility import Vectors

_POINTS = 1200  # Of the masks, over all views.
_STRIP = 3.0  # Pixels: wide enough that its outermost vertex lies on the silhouette.
_GRAZING = 0.5  # A cosine. Where the surface ends on a table, it does not turn away.
_STEP = 0.5
_ACROSS = np.arange(-10, 10.1, _STEP)  # Pixels, outwards.
_EDGE = 3.0  # Pixels to each side of a view's usual edge, within which each is sought.
_CLEAR = 2.0  # Times the upper quartile of the votes for an edge, which is the level of any texture.
# Pixels by which a body of the right size may fall short of its outline, or seem to reach beyond it.
_ROUNDED, _SHADED = 0.45, 0.3
_ON_OUTLINE, MASK_SLACK = 1.0, 3.0  # Pixels.


@dataclass(frozen=True, eq=False)
class SilhouetteGaps:
    """One view's. Gaps are the pixels by which the mesh's silhouette lies outside."""

    mask_gaps: Float[np.ndarray, "n"]  # Empty without a mask.
    edge_gaps: Float[np.ndarray, "m"]  # To the image's own edges.
    uncovered: Float[np.ndarray, "k"]  # From pixels all over the mask to the surface; 0 where it covers them.


def measure_silhouettes(
    mesh: Surface, views: Sequence[View], sites: Sites, pixel: float
) -> list[SilhouetteGaps]:
    assert mesh.normals is not None
    origin, silhouettes = sites.points.mean(0), []
    points = np.ascontiguousarray((mesh.points - origin).T, np.float32)  # So they project fastest.
    for index, view in enumerate(views):
        ends = _outermost(points, origin, view.camera, axis=index % 2)
        pixels, outwards = _outline(view.camera, mesh.points[ends], mesh.normals[ends])
        gaps = np.zeros(len(pixels))
        mask_gaps = uncovered = np.empty(0)
        if view.mask is not None:
            gaps = mask_gaps = map_coordinates(view.outline_distance, pixels.T[::-1], order=1)
            projected = view.camera.project(sites.points)[0]
            uncovered = _uncovered(view, projected, sites.width / pixel, _POINTS // len(views) + 1)
        # From the mask's outline, edges line up however ragged the mesh is.
        lines = pixels[:, None] + (_ACROSS - gaps[:, None])[..., None] * outwards[:, None]
        profiles = map_coordinates(view.room_light, lines.T[::-1], order=1, mode="nearest").T
        silhouettes.append(SilhouetteGaps(mask_gaps, _edge_gaps(profiles, gaps), uncovered))
    return silhouettes


def on_outlines(views: Sequence[View], sites: Sites) -> Bool[np.ndarray, "sites"]:
    """Which sites lie on some mask's outline. There the surface is known without any texture."""
    found = np.zeros(len(sites.points), bool)
    for view in views:
        if view.mask is not None:
            pixels = view.camera.project(sites.points)[0]
            apart = map_coordinates(view.outline_distance, pixels.T[::-1], order=1, cval=np.inf)
            found |= np.abs(apart) < _ON_OUTLINE
    return found


def inflation(silhouettes: Sequence[SilhouetteGaps]) -> float:
    """Pixels by which the mesh is too fat all round; negative if it is too thin.

    Masks may all be too fat, and shading may move an edge, so the mesh is blamed only for what both show.
    """
    kinds = ([one.mask_gaps for one in silhouettes], [one.edge_gaps for one in silhouettes])
    medians = [np.median(gaps) for gaps in map(np.concatenate, kinds) if len(gaps)] or [0]
    gap = np.clip(0, min(medians), max(medians))
    # The slack is not taken off a gap that is far beyond it.
    return float(gap * np.interp(gap / (_SHADED if gap > 0 else -_ROUNDED), [1, 1.5], [0, 1]))


def shortfall(silhouettes: Sequence[SilhouetteGaps]) -> tuple[float, float]:
    """Of the typical mask: the share that has no surface near, and its pixels' mean distance from one."""
    each = [((one.uncovered > 0).mean(), one.uncovered.mean()) for one in silhouettes if len(one.uncovered)]
    share, distance = np.median(each or [(0, 0)], axis=0)
    return float(share), float(distance)


def _outermost(
    points: Float[np.ndarray, "3 n"], origin: Float[np.ndarray, "3"], camera: Camera, axis: int
) -> Int[np.ndarray, "m"]:
    """The first and the last point in each strip of the image that runs along `axis`."""
    turn = camera.rotation.T.astype(np.float32)
    seen = turn @ points + turn @ (origin - camera.position).astype(np.float32)[:, None]
    along, across = (seen[one] / seen[2].clip(1e-6) for one in (axis, 1 - axis))
    strip = ((across.clip(-2, 2) + 2) * (camera.intrinsics.focal / _STRIP)).astype(int)
    ends = []
    for outwards in (along, -along):
        last = np.full(strip.max() + 1, -np.inf, np.float32)
        np.maximum.at(last, strip, outwards)
        ends.append(np.flatnonzero(outwards == last[strip]))
    return np.concatenate(ends)


def _outline(
    camera: Camera, points: Vectors, normals: Vectors
) -> tuple[Float[np.ndarray, "m 2"], Float[np.ndarray, "m 2"]]:
    """The pixels of those points that are in frame and turn away, and the way outwards from each."""
    pixels, facing = camera.project(points)[0], normals @ camera.rotation[:, :2]
    sines = np.hypot(*facing.T)
    in_frame = camera.intrinsics.contains(pixels[:, None] + [[-_EDGE], [_EDGE]]).all(1)
    kept = in_frame & (sines**2 > 1 - _GRAZING**2)
    return pixels[kept], facing[kept] / sines[kept, None]


def _edge_gaps(
    profiles: Float[np.ndarray, "n steps"], middles: Float[np.ndarray, "n"]
) -> Float[np.ndarray, "m"]:
    """Of the half of the profiles that show the clearest edge, near to where most have theirs; 0 if nowhere.

    `middles` are the gaps to the profiles' middles.
    """
    places, weights = _ACROSS[1:] - _STEP / 2, np.diff(profiles) ** 2
    votes = (weights / (weights.sum(1, keepdims=True) + 1e-12)).sum(0)
    weights *= np.abs(places - places[votes.argmax()]) < _EDGE
    strength = weights.sum(1)
    clear = strength > (np.median(strength) if len(strength) else 0)
    is_edge = votes.max() > _CLEAR * np.percentile(votes, 75)
    return is_edge * (middles[clear] - weights[clear] @ places / strength[clear])


def _uncovered(
    view: View, sites: Float[np.ndarray, "sites 2"], width: float, count: int
) -> Float[np.ndarray, "k"]:
    assert view.mask is not None
    masked = np.flatnonzero(view.mask > 0.5)
    rows, columns = np.unravel_index(masked[:: len(masked) // count + 1], view.mask.shape)
    tree = KDTree(sites, balanced_tree=False, compact_nodes=False)
    return (tree.query(np.stack([columns, rows], 1))[0] - width - MASK_SLACK).clip(0)
