from dataclasses import replace

import numpy as np
import pytest

from anerf.geometry.bounds import Bounds
from anerf.preflight.shape.sources import stereo_depth
from tests.preflight.desk import LENS, TABLE, Ball, desk_views, to_world, true_depth

PARTS = (TABLE, Ball((0, 0, 0.03), 0.03))


@pytest.mark.parametrize("right", [(0.055, 0, 0), (-0.05, 0.01, 0.004), (0.04, 0.035, 0)])
def test_dots_alone_give_depth_wherever_the_second_imager_stands(right):
    for view in desk_views(PARTS, 2, right, paint=0):
        depth, truth = stereo_depth(view), true_depth(PARTS, view)
        assert (depth[view.mask > 0] > 0).mean() > 0.55
        points = (LENS.unproject(LENS.pixel_grid()) * truth.clip(max=9)[..., None]) @ view.camera.rotation.T
        judged = (depth > 0) & LENS.contains(view.right.camera.project(points + view.camera.position)[0])
        judged &= (truth > 0.17) & (truth < 9)  # The matcher's range.
        pixels = abs(1 / depth[judged] - 1 / truth[judged]) * 300 * 0.055
        assert np.median(pixels) < 0.15
        assert (pixels > 3).mean() < 0.05, "the wrong dot"


def test_only_what_looks_into_the_box_is_matched():
    view = desk_views(PARTS, 2, paint=0)[1]
    whole, part = stereo_depth(view), stereo_depth(view, Bounds(to_world([0, 0, 0.03]), np.full(3, 0.03)))
    assert (part > 0).sum() < 0.6 * (whole > 0).sum()
    assert np.percentile(abs(part - whole)[view.mask > 0], 75) < 1e-4
    assert not stereo_depth(
        view, Bounds(view.camera.position + view.camera.rotation @ [3, 0, 1], np.full(3, 0.1))
    ).any()


def test_noise_matches_nothing():
    view, generator = desk_views(PARTS, 2, paint=0)[0], np.random.default_rng(0)
    left, right = generator.normal(0.1, 0.01, (2, *view.on.shape))
    assert (stereo_depth(replace(view, on=left, right=replace(view.right, on=right))) > 0).mean() < 0.01
