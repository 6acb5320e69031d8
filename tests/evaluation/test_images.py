import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage.metrics import structural_similarity

from anerf.errors import AnerfError
from anerf.evaluation.images import depth_errors, pattern_correlation, psnr, ssim
from anerf.evaluation.raycasting import MeshScene
from anerf.geometry.camera import Intrinsics

NOISE = np.random.default_rng(0).random((48, 64))
LEFT = np.broadcast_to(np.arange(64) < 20, NOISE.shape)


def test_psnr():
    assert psnr(NOISE, NOISE + 0.1) == pytest.approx(20)
    assert psnr(NOISE, NOISE + np.where(LEFT, 0.01, 0.5), LEFT) == pytest.approx(40)
    assert psnr(NOISE, NOISE) == 100


def test_ssim():
    grey = np.full_like(NOISE, 0.2)
    assert ssim(grey, 2 * grey) == pytest.approx((2 * 0.2 * 0.4 + 1e-4) / (0.2**2 + 0.4**2 + 1e-4))
    spoilt = np.where(np.arange(64) < 30, NOISE, 0.5)
    assert ssim(NOISE, spoilt, LEFT) == pytest.approx(1)
    usual = {"data_range": 1.0, "gaussian_weights": True, "use_sample_covariance": False}
    assert ssim(NOISE, spoilt) == pytest.approx(structural_similarity(NOISE, spoilt, **usual), abs=1e-5)


def test_images_that_cannot_be_compared():
    with pytest.raises(AnerfError, match="shapes"):
        psnr(NOISE, NOISE[:1])
    with pytest.raises(AnerfError, match="mask is empty"):
        ssim(NOISE, NOISE, NOISE < 0)


def test_depth_is_z_not_ray_length(square, camera_at):
    wall, camera = MeshScene(square(2)), camera_at(0, 0, 1)
    errors = depth_errors(np.where(LEFT, np.nan, 1.002), camera, wall)
    expected = {"depth_mae_mm": 2, "depth_median_mm": 2, "depth_rmse_mm": 2, "depth_coverage": 100 * 44 / 64}
    assert errors == pytest.approx(expected, abs=1e-3)
    assert depth_errors(0 * NOISE, camera, wall)["depth_mae_mm"] is None


def test_patterns_are_compared_through_their_intrinsics():
    fine = Intrinsics(100, 110, 30, 25, 64, 48)
    coarse = NOISE.reshape(24, 2, 32, 2).mean((1, 3))
    observed = np.broadcast_to(np.arange(32) > 8, coarse.shape)
    learned = np.where(observed, 3 * coarse + 1, 99)

    def correlation(image, shift=0):
        matrix = fine.downscaled(2).matrix + np.outer([1, 0, 0], [0, 0, shift])
        return pattern_correlation(image, matrix, observed, NOISE, fine.matrix)

    assert correlation(learned) == pytest.approx(1)
    assert abs(correlation(learned, shift=-3)) < 0.15
    assert 0.3 < correlation(gaussian_filter(coarse, 1)) < 0.8
    assert correlation(np.ones_like(learned)) is None
    assert correlation(learned, shift=500) is None
