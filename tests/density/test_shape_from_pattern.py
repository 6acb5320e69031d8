"""The paper's claim: an unknown pattern tells a density model the shape where nothing else does."""

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

from anerf.capture.types import View
from anerf.geometry.camera import Camera, Intrinsics, look_at
from anerf.rendering.images import render_images

LENS = Intrinsics(150.0, 150.0, 31.5, 31.5, 64, 64)  # A pixel is 1.7 mm wide at the ball.
RADIUS, BASELINE = 0.05, 0.08
DENT_CENTRE, DENT_RADIUS = np.array([0.07, 0, 0]), 0.04  # Its floor lies 11 mm under its rim.
SEED = 0


def dots(seed):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(160, 160)), 1.5)
    return 1 / (1 + np.exp(-2 * noise / noise.std()))


def crossings(origin, rays, centre, radius):
    """Where rays enter and leave a sphere; NaN where they miss it."""
    along = rays @ (centre - origin)
    squared = radius**2 - np.sum((centre - origin) ** 2) + along**2
    half = np.sqrt(np.where(squared > 0, squared, np.nan))
    return along - half, along + half


def dented_ball(camera):
    """The points that a camera sees, and which of them lie in the dent."""
    rays = LENS.unproject(LENS.pixel_grid()) @ camera.rotation.T
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    near, far = crossings(camera.position, rays, np.zeros(3), RADIUS)
    into, out_of = crossings(camera.position, rays, DENT_CENTRE, DENT_RADIUS)
    in_dent = (into < near) & (near < out_of)
    distance = np.where(in_dent, out_of, near)
    return camera.position + rays * np.where(distance < far, distance, np.nan)[..., None], in_dent


def blank_views(patterns):
    """In the room's light the ball is one even grey, so only its outline shows."""
    for index, pattern in enumerate(patterns):
        turn, height = index * 2 * np.pi / len(patterns), 0.1 * np.sin(index * 2.4)
        camera = Camera(
            LENS, look_at(np.array([0.29 * np.cos(turn), 0.29 * np.sin(turn), height]), np.zeros(3))
        )
        pose = camera.world_from_camera.copy()
        pose[:3, 3] += BASELINE * camera.rotation[:, 0]
        projector, (points, _) = Camera(LENS, pose), dented_ball(camera)
        mask = np.isfinite(points[..., 0]).astype(np.float32)
        texels = projector.project(np.nan_to_num(points))[0] + 64
        lit = 0.05 + 0.4 * map_coordinates(pattern, np.moveaxis(texels, -1, 0), np.float32)
        yield View(str(index), camera, projector, (0.3 + lit) * mask, 0.3 * mask, mask < 0, mask)


def test_the_pattern_finds_a_dent_that_no_outline_shows_and_scrambled_dots_do_not(new_trainer):
    def error_in_dent(patterns, *overrides):
        """In millimetres."""
        views = list(blank_views(patterns))
        small = ["model.rays=512", "model.size.occupancy=24", "model.size.feature_resolution=8"]
        trainer = new_trainer("activenerf", *small, *overrides, views=views, steps=400, seed=SEED)
        list(trainer.run())
        camera = views[0].camera
        points, in_dent = dented_ball(camera)
        depth = render_images(trainer.model, camera, views[0].projector).depth
        return 1000 * np.median(abs(depth - camera.project(points)[1])[in_dent])

    # Scrambled dots look the same in any one view, but no single pattern explains them all.
    same, scrambled = [dots(SEED)] * 12, [dots(SEED + view) for view in range(12)]
    # Over four seeds: 0.35 to 0.49, then 6.3 to 6.8, and 4.7 to 5.8.
    assert error_in_dent(same) < 1
    assert error_in_dent(same, "experiment=passive") > 3
    assert error_in_dent(scrambled) > 3
