"""A search along every ray for the depth at which the learned pattern matches the image.

Gradients only slide a dot towards its nearest likeness. The dots are nearly periodic, so where the first
shape is far off, that is the wrong one. The search compares whole patches at all depths, and the shape is
recut wherever the two clearly disagree.
"""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from jaxtyping import Bool
from scipy.ndimage import binary_dilation, gaussian_filter, label, maximum_filter

from anerf.capture.selection import spread_order
from anerf.capture.types import View
from anerf.geometry.camera import Camera
from anerf.geometry.images import Image
from anerf.geometry.voxels import Volume, Voxels, distance_from_occupancy
from anerf.preflight.shape.sweep import patch_for, patch_standardised, search_depths
from anerf.training.surface.model import SurfaceModel

_MOST_VIEWS = 12
_BAND = 4  # Cells.


@torch.no_grad()
def recut_by_search(
    model: SurfaceModel, views: Sequence[View], regions: Sequence[Bool[np.ndarray, "height width"]]
) -> None:
    """Changes the model's shape in place. `regions` are the pixels of each view that show the object."""
    scene, layout = model.scene, model.shape.layout
    pattern = np.nan_to_num(model.pattern_image(scene.pattern_window), nan=1).astype(np.float32)
    patch = patch_for(pattern)
    pattern = patch_standardised(pattern, patch)

    def depth_map(index: int) -> tuple[Camera, Image]:
        view = views[index]
        camera, projector = model.calibrated(view.name, view.camera, view.projector)
        lit = view.on - view.off
        return camera, search_depths(
            lit, regions[index], camera, projector, pattern, scene.pattern_window, scene.bounds, patch
        )

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        depth_maps = list(pool.map(depth_map, spread_order(scene.cameras)[:_MOST_VIEWS]))
    grid = model.shape().grid
    after = recut(grid.cpu().numpy(), Voxels(layout.world_bounds(scene.bounds), layout.shape), depth_maps)
    model.shape.levels[-1].add_(torch.from_numpy(after).to(grid) - grid)


def recut(distances: Volume, voxels: Voxels, depth_maps: Iterable[tuple[Camera, Image]]) -> Volume:
    """`distances`, in cells, replaced by the depth maps' own surface around where they disagree."""
    ahead, votes = voxels.signed_votes(depth_maps, _BAND * voxels.cell)
    # Either way, the measured surface and the present one are over two cells apart.
    disputed = (votes > 0) & (((ahead > 0.5) & (distances < 0)) | ((ahead < 0) & (distances > 2)))
    if not disputed.any():
        return distances
    solid = np.where(votes > 0, ahead < 0, distances < 0)
    # What is left of a bulge floats free, with no measured surface on it.
    pieces, count = label(solid)
    measured = np.bincount(pieces[solid & (votes > 0)], minlength=count + 1)
    untouched = np.bincount(pieces[binary_dilation(disputed)], minlength=count + 1) == 0
    solid &= (untouched | (measured > 0.01 * measured.max()))[pieces]
    trust = gaussian_filter(maximum_filter(disputed, 9).astype(np.float32), 1.5)
    return distances + trust * (distance_from_occupancy(solid) - distances)
