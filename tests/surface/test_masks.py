"""What the masks say before training: whether they are exact, and how thin the object is."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from anerf.capture.outlines import thin_width
from anerf.capture.reading import find_capture, load_views
from anerf.configs import load_config
from anerf.models.surface.edges import find_edges
from anerf.models.surface.exact_masks import masks_are_exact
from anerf.stages.config import TrainConfig
from anerf.training.survey import survey_scene
from tests.spheres import sphere_views


def nudged(view, index):
    turn = np.eye(4)
    turn[:3, :3] = cv2.Rodrigues(np.random.default_rng(index).normal(0, 0.03, 3))[0]
    turn[:3, 3] = np.random.default_rng(index).normal(0, 0.003, 3)
    return replace(view, camera=view.camera.moved(turn))


SPOILERS = {
    "exact": lambda view, _: view,
    "fat": lambda view, _: replace(view, mask=cv2.dilate(view.mask, np.ones((3, 3)))),
    "shifted": lambda view, index: replace(view, mask=np.roll(view.mask, index % 5 - 2, index % 2)),
    "poses": nudged,
    "missing": lambda view, index: replace(view, mask=None) if index == 3 else view,
}


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_only_exact_masks_and_poses_are_trusted_from_the_start(dented, spoiler):
    views = load_views(find_capture(dented).splits["train"], 1)
    edges = [find_edges(view.off / view.off[view.mask > 0].mean(), view.outline_distance) for view in views]
    spoiled = [SPOILERS[spoiler](view, index) for index, view in enumerate(views)]
    assert masks_are_exact(spoiled, edges) == (spoiler == "exact")


@pytest.mark.parametrize(("rod", "expected"), [(0, None), (3, 5), (8, 9), (14, None)])
def test_a_rod_is_thin_and_a_corner_is_not(rod, expected):
    mask = np.zeros((100, 200), np.float32)
    mask[20:80, 20:80] = mask[40 : 40 + rod, 80:190] = 1
    assert thin_width([mask]) == expected


def test_thin_parts_refine_the_grid_within_limits():
    scene = survey_scene(sphere_views())
    fine_lens = [replace(camera, intrinsics=camera.intrinsics.resized(8)) for camera in scene.cameras]
    plain, thin = (replace(scene, cameras=fine_lens, thin_width=width) for width in (None, 5))

    def refinement(resolution):
        size = load_config(TrainConfig, "train", [f"model.size.resolution={resolution}"]).model.size
        return size.shape_layout(plain).cell / size.shape_layout(thin).cell, size.shape_layout(thin).cell

    assert refinement(32)[0] == pytest.approx(1.7)
    assert refinement(128)[1] == pytest.approx(5 / 3 * thin.pixel_size)
    assert refinement(256)[0] == 1
