"""The model's silhouettes against the capture's. They show what patches cannot: how fat the surface is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float
from scipy.ndimage import map_coordinates
from scipy.spatial import KDTree

from anerf.capture.types import View
from anerf.results.sites import Sites, Viewer

_POINTS = 1200  # Over all views.
_HALVINGS = 13
_GRAZING = 0.5  # A cosine. Where the surface ends on a table, it does not turn away.
_STEP = 0.5
_ACROSS = np.arange(-3, 3.1, _STEP)  # Pixels, outwards.
_ROUNDED = 0.15  # Pixels by which a body of the right size falls short of its outline, at rounded edges.
_ON_OUTLINE, _MASK_SLACK = 1.0, 3.0  # Pixels.


@dataclass(frozen=True, eq=False)
class SilhouetteGaps:
    """One view's. Gaps are the pixels by which the model's silhouette lies outside."""

    mask_gaps: Float[np.ndarray, "n"]  # Empty without a mask.
    edge_gaps: Float[np.ndarray, "m"]  # To the image's own edges.
    uncovered: Float[np.ndarray, "k"]  # From pixels all over the mask to the surface; 0 where it covers them.


def measure_silhouettes(viewer: Viewer, views: Sequence[View], sites: Sites) -> list[SilhouetteGaps]:
    generator, count = np.random.default_rng(0), _POINTS // len(views) + 1
    projected = [camera.project(sites.points)[0] for camera in viewer.cameras]
    view = np.arange(len(projected)).repeat(count)
    inside = np.concatenate([generator.choice(pixels, count) for pixels in projected])
    turns = generator.uniform(0, 2 * np.pi, len(view))
    step = np.stack([np.cos(turns), np.sin(turns)], 1) * 2 / viewer.model.scene.pixel_size
    for _ in range(_HALVINGS):
        inside += step * np.isfinite(viewer.hits(view, inside + step)[0])[:, None]
        step /= 2
    normals = viewer.hits(view, inside)[1]
    silhouettes = []
    for index, (images, camera) in enumerate(zip(views, viewer.cameras, strict=True)):
        points, facing = (inside + step)[view == index], normals[view == index] @ camera.rotation
        outwards = facing[:, :2] / np.hypot(*facing[:, :2].T).clip(1e-9)[:, None]
        lines = points[:, None] + _ACROSS[:, None] * outwards[:, None]
        lines = lines[
            camera.intrinsics.contains(lines).all(1) & (np.hypot(*facing[:, :2].T) ** 2 > 1 - _GRAZING**2)
        ]
        mask_gaps = uncovered = np.empty(0)
        if images.mask is not None:
            mask_gaps = _ACROSS[-1] - np.trapezoid(_along(images.mask, lines), dx=_STEP)
            uncovered = _uncovered(images, projected[index], sites.width / viewer.pixel, count)
        silhouettes.append(SilhouetteGaps(mask_gaps, _edge_gaps(_along(images.room_light, lines)), uncovered))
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
    """Pixels by which the surface is too fat or thin all round, beyond the gaps' own scatter.

    Masks may all be too fat, and shading may move an edge, so the surface is blamed only for what both show.
    """
    sizes = []
    for parts in ([one.mask_gaps for one in silhouettes], [one.edge_gaps for one in silhouettes]):
        if len(gaps := np.concatenate(parts)):
            low, high = np.percentile(gaps, [25, 75])
            sizes.append(max(low, -high - _ROUNDED, 0))
    return float(min(sizes, default=0))


def shortfall(silhouettes: Sequence[SilhouetteGaps]) -> tuple[float, float]:
    """Of the typical mask: the share that has no surface near, and its pixels' mean distance from one."""
    each = [((one.uncovered > 0).mean(), one.uncovered.mean()) for one in silhouettes if len(one.uncovered)]
    share, distance = np.median(each or [(0, 0)], axis=0)
    return float(share), float(distance)


def _along(
    image: Float[np.ndarray, "height width"], lines: Float[np.ndarray, "n steps 2"]
) -> Float[np.ndarray, "n steps"]:
    return map_coordinates(image, lines.T[::-1], order=1).T


def _edge_gaps(profiles: Float[np.ndarray, "n steps"]) -> Float[np.ndarray, "m"]:
    """Of the half of the profiles that show the clearest edge."""
    weights = np.diff(profiles) ** 2
    strength = weights.sum(1)
    clear = strength > (np.median(strength) if len(strength) else 0)
    return -weights[clear] @ (_ACROSS[1:] - _STEP / 2) / strength[clear]


def _uncovered(
    view: View, sites: Float[np.ndarray, "sites 2"], width: float, count: int
) -> Float[np.ndarray, "k"]:
    assert view.mask is not None
    masked = np.flatnonzero(view.mask > 0.5)
    rows, columns = np.unravel_index(masked[:: len(masked) // count + 1], view.mask.shape)
    tree = KDTree(sites, balanced_tree=False, compact_nodes=False)
    return (tree.query(np.stack([columns, rows], 1))[0] - width - _MASK_SLACK).clip(0)
