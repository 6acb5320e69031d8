"""What the masks say before training: where their outline is, how far to trust it, and what is thin."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from anerf.capture.outlines import outline_points, thin_width
from anerf.capture.reading import find_capture, load_views
from anerf.configs import load_config
from anerf.stages.config import TrainConfig
from anerf.training.surface.silhouettes import Silhouettes
from tests.spheres import scene_of, sphere_views


def test_the_outline_is_found_between_pixels():
    fine = (
        np.linalg.norm(np.moveaxis(np.mgrid[:800, :800] + 0.5, 0, -1) / 16 - 0.5 - [23.3, 25.8], axis=-1)
        < 17.4
    )
    points = outline_points(fine.reshape(50, 16, 50, 16).mean((1, 3)))
    errors = np.linalg.norm(points - [25.8, 23.3], axis=1) - 17.4
    assert len(points) > 100 and abs(errors.mean()) < 0.02 and abs(errors).max() < 0.12


def test_confidence_falls_with_misfit_and_for_masks_that_the_images_contradict(dented):
    views = load_views(find_capture(dented).splits["train"], 1)[:3]
    scene = scene_of(views)
    fat = [replace(view, mask=cv2.dilate(view.mask, np.ones((3, 3)))) for view in views]
    misfits = torch.tensor([0.06, 0.2, 0.8])
    exact, too_fat = (
        Silhouettes(shown, scene, torch.device("cpu")).confidence(misfits.log(), 0.25)
        for shown in (views, fat)
    )
    assert exact[0] > 0.9 and 0.5 < exact[1] < 0.8 and exact[2] < 0.02
    assert too_fat.max() < 0.02


def test_a_rod_is_thin_and_a_corner_is_not():
    widths = []
    for rod in (2, 4, 8, 12, 0):
        mask = np.zeros((100, 200), np.float32)
        mask[20:80, 20:80] = mask[40 : 40 + rod, 80:190] = 1
        widths.append(thin_width([mask]))
    assert widths[:4] == pytest.approx([2, 4, 8, 12], abs=1) and widths[4] > 12


def test_thin_parts_refine_the_grid_smoothly_and_within_limits():
    scene = scene_of(sphere_views())
    stock = load_config(TrainConfig, "train", []).model.size
    assert stock.grid(scene, 0.1).cell == pytest.approx(stock.finest_cell * scene.pixel_size)
    size = replace(stock, finest_cell=0)
    usual = size.grid(scene).cell
    cells = [size.grid(scene, across * usual / scene.pixel_size).cell for across in (18, 6, 4.8, 0.1)]
    assert cells == pytest.approx([usual, usual, 0.8 * usual, usual / 1.7])
