"""A search along every ray for the depth at which the learned pattern matches the image.

Gradients only slide a dot towards its nearest likeness. The dots are nearly periodic, so where the first
shape is far off, that is the wrong one. The search compares whole patches at all depths, and the shape is
recut wherever the two clearly disagree.
"""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy.ndimage import binary_dilation, gaussian_filter, label, maximum_filter

from anerf.capture.selection import spread_order
from anerf.capture.types import View
from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera, Intrinsics
from anerf.geometry.voxels import Volume, Voxels, distance_from_occupancy
from anerf.models.surface.model import SurfaceModel

Image = Float[np.ndarray, "height width"]

_PATCH = (11, 11)  # Pixels: a few dots each way.
_PIXELS_PER_DEPTH, _MOST_DEPTHS = 0.6, 160
_LEAST_SHIFT = 3  # Pixels over the whole box. With less there is no wrong dot to lock on to.
_LEAST_CORRELATION = 0.6
_LEAD = 0.15  # Over the nearest rival. Equal peaks can differ by 0.1, by where the depths fall on them.
_MOST_VIEWS = 16
_BAND = 4  # Cells.


@torch.no_grad()
def recut_by_search(
    model: SurfaceModel, views: Sequence[View], regions: Sequence[Bool[np.ndarray, "height width"]]
) -> None:
    """Changes the model's shape in place. `regions` are the pixels of each view that show the object."""
    scene, layout = model.scene, model.shape.layout
    pattern = _standardised(
        np.nan_to_num(model.pattern_image(scene.pattern_window), nan=1).astype(np.float32)
    )

    def depth_map(index: int) -> tuple[Camera, Image]:
        view = views[index]
        camera, projector = model.calibrated(view.name, view.camera, view.projector)
        lit = view.on - view.off
        return camera, search_depths(
            lit, regions[index], camera, projector, pattern, scene.pattern_window, scene.bounds
        )

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        depth_maps = list(pool.map(depth_map, spread_order(scene.cameras)[:_MOST_VIEWS]))
    grid = model.shape().grid
    after = recut(grid.cpu().numpy(), Voxels(layout.world_bounds(scene.bounds), layout.shape), depth_maps)
    model.shape.levels[-1].add_(torch.from_numpy(after).to(grid) - grid)


def search_depths(
    active: Image,
    region: Bool[np.ndarray, "height width"],
    camera: Camera,
    projector: Camera,
    pattern: Image,
    pattern_lens: Intrinsics,
    bounds: Bounds,
) -> Image:
    """The z-depth of each pixel of `region` in the on − off image, or 0 where no depth clearly wins."""
    depths = np.zeros(active.shape, np.float32)
    reach = camera.project(bounds.corners)[1]
    nearness = 1 / reach.max(), 1 / max(reach.min(), reach.mean() / 3)
    offset = projector.rotation.T @ (camera.position - projector.position)
    shift = camera.intrinsics.focal * np.linalg.norm(offset) * (nearness[1] - nearness[0])
    if shift < _LEAST_SHIFT or not region.any():
        return depths
    inverse_depths = np.linspace(*nearness, min(int(shift / _PIXELS_PER_DEPTH), _MOST_DEPTHS))

    left, top, width, height = cv2.boundingRect(region.astype(np.uint8))
    crop = np.s_[top : top + height, left : left + width]
    ray_from_pixel = np.linalg.inv(camera.intrinsics.matrix) @ [[1, 0, left], [0, 1, top], [0, 0, 1]]
    observed = _standardised(active[crop].astype(np.float32))
    scores = np.empty((len(inverse_depths), height, width), np.float32)
    for score, inverse_depth in zip(scores, inverse_depths, strict=True):
        through_plane = projector.rotation.T @ camera.rotation + np.outer(offset, [0, 0, inverse_depth])
        homography = pattern_lens.matrix @ through_plane @ ray_from_pixel
        cast = cv2.warpPerspective(
            pattern, homography, (width, height), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )
        score[:] = cv2.blur(observed * cast, _PATCH) / np.sqrt(
            np.maximum(cv2.blur(cast * cast, _PATCH), 1e-3)
        )
    scores /= np.sqrt(np.maximum(cv2.blur(observed * observed, _PATCH), 1e-3))

    position, is_clear = _clear_peaks(scores)
    found = 1 / np.interp(position, np.arange(len(inverse_depths)), inverse_depths)
    depths[crop] = found * (is_clear & region[crop])
    return depths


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


def _standardised(image: Image) -> Image:
    """Without the shading: zero mean and unit contrast, locally."""
    detail = image - cv2.blur(image, _PATCH)
    power = cv2.blur(detail * detail, _PATCH)
    return detail / np.sqrt(np.maximum(power, 0) + 1e-3 * power.mean() + 1e-20)


def _clear_peaks(
    scores: Float[np.ndarray, "depths height width"],
) -> tuple[Image, Bool[np.ndarray, "height width"]]:
    """Where each pixel's score peaks, between the samples, and whether that peak has no rival."""
    # Unlike argmax along the first axis, this reads the planes in order.
    highest, best = scores.max(0), np.zeros(scores.shape[1:], np.int64)
    for depth in reversed(range(len(scores))):
        best[scores[depth] == highest] = depth
    inner = best.clip(1, len(scores) - 2)
    before, peak, after = (np.take_along_axis(scores, inner[None] + step, 0)[0] for step in (-1, 0, 1))
    position = inner + (after - before) / np.maximum(2 * (2 * peak - before - after), 1e-6)
    for step in range(-2, 3):
        np.put_along_axis(scores, (best[None] + step).clip(0, len(scores) - 1), -1, 0)
    is_unique = peak > scores.max(0) + _LEAD
    return position, (best == inner) & (peak > _LEAST_CORRELATION) & is_unique
