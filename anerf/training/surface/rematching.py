"""Depth maps matched against the pattern so far, which carve the shape anew where it clearly disagrees.

Gradients only slide a dot towards its nearest likeness. The dots are nearly periodic, so where the first
shape is far off, that is the wrong one. The matcher and the fusion are those of the first shape.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch
from scipy.ndimage import binary_dilation, gaussian_filter, label, maximum_filter

from anerf.capture.selection import spread_order
from anerf.capture.types import View
from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera
from anerf.geometry.images import Image, each, summed
from anerf.geometry.matching import depth_error, matched_depth
from anerf.geometry.pieces import supported
from anerf.geometry.solid import Solid
from anerf.geometry.voxels import Volume, distance_from_occupancy
from anerf.preflight.shape.carving import Cells
from anerf.preflight.shape.fusion import DepthMap, Fusion
from anerf.preflight.shape.pattern import dots_of
from anerf.training.surface.model import SurfaceModel

MOST_VIEWS = 12
_PATCH_RADIUS = 4  # Pixels.


@torch.no_grad()
def rematch(model: SurfaceModel, views: Sequence[View], outlines: Sequence[Image]) -> None:
    """Changes the model's shape in place. `outlines` are each pixel's distance from the silhouette."""
    scene, layout = model.scene, model.shape.layout
    error = depth_error(scene.cameras[0], scene.projectors[0], scene.camera_distance * scene.bounds.scale)
    if error > scene.bounds.scale / 4:  # Nothing in the box could disagree by enough.
        return
    # An emitter close beside the first has nearly its parallax, and is taken as it falls at the object.
    window, distance = scene.pattern_window, scene.camera_distance * scene.bounds.scale
    baseline = np.linalg.norm(scene.projectors[0].position - scene.cameras[0].position)
    lenses = {
        emitter: replace(
            window, cx=window.cx + window.fx * x / distance, cy=window.cy + window.fy * y / distance
        )
        for emitter, (x, y, _) in enumerate([[0.0, 0.0, 0.0], *scene.projectors[0].further_emitters])
        if np.hypot(x, y) <= baseline / 3
    }
    pattern = dots_of(
        summed(np.nan_to_num(model.pattern_image(lens, i), nan=1) for i, lens in lenses.items())
    )

    def depth_map(index: int) -> DepthMap:
        view = views[index]
        camera, projector = model.calibrated(view.name, view.camera, view.projector)
        slide = Camera(scene.pattern_window, projector.world_from_camera)
        depth = matched_depth(camera, dots_of(view.on - view.off), slide, pattern, scene.bounds, ends=True)
        # A match is of a whole patch, so one beside an outline may be of another surface, and erase a twig.
        return DepthMap(camera, cv2.medianBlur(depth, 5) * (outlines[index] < -_PATCH_RADIUS))

    maps = each(depth_map, spread_order(scene.cameras)[:MOST_VIEWS])
    fusion = Fusion(maps, max(error / 2, layout.cell * scene.bounds.scale), 0, presumed_solid=0)
    grid = model.shape().grid
    box = layout.world_bounds(scene.bounds)
    after = _carved(grid.cpu().numpy(), box, fusion, _thin_parts(scene.solid, box, layout.shape, fusion.band))
    model.shape.levels[-1].add_(torch.from_numpy(after).to(grid) - grid)


def _thin_parts(first_shape: Solid | None, box: Bounds, shape: Sequence[int], width: float) -> Cells:
    """Matches would erase them, and the masks hold them well. A coarse grid is enough to find them."""
    if first_shape is None:
        return np.zeros(shape, bool)
    coarse = [-(-size // 2) for size in shape]
    distances, cell = first_shape.signed_distance(box, coarse), 2 * box.half_size[0] / coarse[0]
    is_thin = (distances < cell) & ~maximum_filter(distances < -width / 2, 2 * round(2.5 * width / cell) + 1)
    return is_thin.repeat(2, 0).repeat(2, 1).repeat(2, 2)[*map(slice, shape)]


def _carved(distances: Volume, box: Bounds, fusion: Fusion, is_thin: Cells) -> Volume:
    """`distances`, in cells, replaced by the depth maps' own surface around where they disagree."""
    cell = 2 * box.half_size[0] / len(distances)
    band = fusion.band / cell
    near = distances < 2 * band
    votes = fusion.votes(box, (np.argwhere(near) + 0.5) * cell - box.half_size)
    total, weight = np.zeros((2, *distances.shape), np.float32)
    total[near], weight[near] = votes.ahead * votes.weight, votes.weight
    # A gap in the matches would leave a crumb in what they carve, so its neighbours speak for it.
    total, weight = gaussian_filter(total, 1, radius=2), gaussian_filter(weight, 1, radius=2)
    is_known, ahead = (weight > 0.03) & ~is_thin, total / (weight + 1e-9)
    # Nothing is known of what lies behind a measured surface, which may be a thin leaf.
    is_missing = (np.abs(ahead) < 0.2) & (distances > band / 2) & (weight > 1)
    disputed = is_known & (is_missing | ((ahead > 0.5) & (distances < 0)))
    if not disputed.any():
        return distances
    solid = np.where(is_known, ahead < 0, distances < 0)
    # What is left of a bulge floats free, with no measured surface on it.
    pieces, measured = label(solid)[0], solid & is_known
    is_touched = supported(pieces, binary_dilation(disputed), 1)
    solid &= is_thin | ~is_touched | supported(pieces, measured, 0.01 * measured.sum())
    trust = gaussian_filter(maximum_filter(disputed, 9).astype(np.float32), 1.5) * ~is_thin
    return distances + trust * (distance_from_occupancy(solid) - distances)
