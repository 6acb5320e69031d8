"""A run's images against the captured ones, and its depth and pattern against the true ones."""

from itertools import product

import cv2
import numpy as np
from jaxtyping import Bool, Float
from scipy.ndimage import map_coordinates

from anerf.errors import require
from anerf.evaluation.raycasting import MeshScene
from anerf.geometry.camera import Camera

Image = Float[np.ndarray, "height width"]
Mask = Bool[np.ndarray, "height width"]

SSIM_RADIUS = 5


def psnr(captured: Image, rendered: Image, mask: Mask | None = None) -> float:
    """In dB, for a full scale of 1. Equal images give 100, since JSON has no infinity."""
    inside = _pixels_to_compare(captured, rendered, mask)
    squared_error = np.square(captured[inside].astype(float) - rendered[inside]).mean()
    return float(-10 * np.log10(max(squared_error, 1e-10)))


def ssim(captured: Image, rendered: Image, mask: Mask | None = None) -> float:
    """With Wang et al.'s 11 × 11 Gaussian window. The mean is over the mask, or else over whole windows."""
    inside = _pixels_to_compare(captured, rendered, mask)
    require(min(captured.shape) > 2 * SSIM_RADIUS, "SSIM needs 11 pixels each way: lower data.downscale")
    reach = 2 * SSIM_RADIUS  # Pixels further than this from the mask cannot change its mean.
    box = tuple(slice(max(at.min() - reach, 0), at.max() + reach + 1) for at in inside.nonzero())
    first, second = captured[box].astype(float), rendered[box].astype(float)

    def local(image: Image) -> Image:  # scikit-image gives the same, several times more slowly.
        return cv2.GaussianBlur(image, (2 * SSIM_RADIUS + 1,) * 2, 1.5, borderType=cv2.BORDER_REFLECT)

    means = local(first), local(second)
    crossed, squares = means[0] * means[1], means[0] ** 2 + means[1] ** 2
    covariance, variances = local(first * second) - crossed, local(first**2 + second**2) - squares
    similarity = (
        (2 * crossed + 0.01**2) * (2 * covariance + 0.03**2) / ((squares + 0.01**2) * (variances + 0.03**2))
    )
    whole = np.s_[SSIM_RADIUS:-SSIM_RADIUS]
    return float((similarity[whole, whole] if mask is None else similarity[inside[box]]).mean())


def depth_errors(depth: Image, camera: Camera, truth: MeshScene) -> dict[str, float | None]:
    """Z-depth in metres, 0 or not finite where there is none, against the truth's where both have one."""
    true_depth, _ = truth.view(camera)
    on_object = _pixels_to_compare(true_depth, depth, None) & (true_depth > 0)
    both = on_object & np.isfinite(depth) & (depth > 0)
    errors = 1000 * np.abs(depth[both].astype(float) - true_depth[both])
    return {
        "depth_mae_mm": float(errors.mean()) if both.any() else None,
        "depth_median_mm": float(np.median(errors)) if both.any() else None,
        "depth_rmse_mm": float(np.sqrt(np.square(errors).mean())) if both.any() else None,
        "depth_coverage": float(100 * both.sum() / on_object.sum()) if on_object.any() else None,
    }


def pattern_correlation(
    learned: Image,
    learned_intrinsics: Float[np.ndarray, "3 3"],
    observed: Mask,
    true: Float[np.ndarray, "true_height true_width"],
    true_intrinsics: Float[np.ndarray, "3 3"],
) -> float | None:
    """Pearson's r over the observed texels that the true image covers. None if either is constant there.

    Both patterns are linear intensities, with OpenCV intrinsics in the projector's frame.
    """
    true_from_learned = true_intrinsics @ np.linalg.inv(learned_intrinsics)
    rows, columns = np.nonzero(observed)
    # A finer true pattern is averaged over each learned texel, which is all that the texel could learn.
    steps = int(np.clip(np.ceil(true_from_learned.diagonal()[:2].max() - 1e-6), 1, 8))
    expected, intensities = np.zeros(len(rows)), true.astype(float)
    for down, right in product((np.arange(steps) + 0.5) / steps - 0.5, repeat=2):
        u, v, _ = true_from_learned @ np.stack([columns + right, rows + down, np.ones(len(rows))])
        expected += map_coordinates(intensities, [v, u], order=1, cval=np.nan)
    covered = np.isfinite(expected)
    pairs = np.stack([learned[rows, columns][covered], expected[covered]])
    if covered.sum() < 2 or (pairs.std(1) <= 1e-9 * np.abs(pairs).max(1)).any():
        return None
    return float(np.corrcoef(pairs)[0, 1])


def _pixels_to_compare(first: Image, second: Image, mask: Mask | None) -> Mask:
    inside = np.ones(first.shape, bool) if mask is None else mask.astype(bool)
    shapes = {first.shape, second.shape, inside.shape}
    require(len(shapes) == 1, f"cannot compare images of shapes {sorted(shapes)}: give them one size")
    require(inside.any(), "the mask is empty: mark the object in it")
    return inside
