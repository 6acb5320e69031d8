import numpy as np
from skimage.measure import marching_cubes

from anerf.geometry.bounds import Bounds
from anerf.geometry.solid import Solid
from anerf.geometry.surface import Surface
from anerf.results.trimming import trimmed
from tests.preflight.desk import Ball, Box


def test_the_table_clutter_and_specks_are_cut_but_neither_a_thin_plate_nor_a_crumb():
    bounds = Bounds(np.zeros(3), np.full(3, 32.0))
    points = bounds.cell_centres((64, 64, 64))
    plate, crumb = Box((-28, -28, -3), (10, 10, 1.4)), Ball((20, 20, 9), 1.5)
    speck = Ball((20.5, -20.5, 9.5), 0.8)
    first = np.min([part.distance(points) for part in (plate, crumb, speck)], 0)
    solid = Solid(bounds, first < 0, np.array([0.0, 0, 1, 0]), first.astype(np.float16))
    rebuilt = np.min([first, points[..., 2] - 0.2, Ball((-20, 20, 20), 4).distance(points)], 0)
    vertices, faces, normals, _ = marching_cubes(rebuilt, 0)

    kept = trimmed(Surface(vertices - 31.5, faces, -normals), solid, 24).points
    on_plate, on_crumb = (abs(part.distance(kept)) < 0.6 for part in (plate, crumb))
    assert (on_plate | on_crumb).all() and on_crumb.any()
    assert (kept[on_plate, 2] > 1.3).sum() >= 38 * 38


def test_a_floor_as_low_as_a_ledge_stays_if_it_is_walled_in():
    bounds = Bounds(np.zeros(3), np.full(3, 32.0))
    points = bounds.cell_centres((64, 64, 64))
    tray = np.maximum(
        Box((-20, -20, -3), (20, 20, 9)).distance(points),
        -Box((-15, -15, 0.7), (15, 15, 20)).distance(points),
    )
    solid = Solid(bounds, tray < 0, np.array([0.0, 0, 1, 0]), tray.astype(np.float16))
    ledge = Box((15, -8, -3), (28, 8, 0.7)).distance(points)
    vertices, faces, normals, _ = marching_cubes(np.minimum(tray, ledge), 0)
    kept = trimmed(Surface(vertices - 31.5, faces, -normals), solid, 24).points
    assert (abs(kept[:, :2]).max(1) < 14).sum() >= 28 * 28 and kept[:, 0].max() < 22


def test_a_pinhole_in_a_bowls_wall_does_not_cost_its_floor():
    bounds = Bounds(np.zeros(3), np.full(3, 32.0))
    points = bounds.cell_centres((128, 128, 128))
    flare = (np.hypot(points[..., 0], points[..., 1]) - 15 - points[..., 2]) / np.sqrt(2)
    hollow = np.maximum(flare + 0.6, 0.7 - points[..., 2])
    bowl = np.max([flare, -hollow, points[..., 2] - 9, -6 - points[..., 2]], 0)
    solid = Solid(bounds, bowl[::2, ::2, ::2] < 0, np.array([0.0, 0, 1, 0]), bowl[::2, ::2, ::2].astype("f2"))
    vertices, faces, normals, _ = marching_cubes(
        np.maximum(bowl, -Ball((16, 0, 1.3), 0.7).distance(points)), 0
    )
    vertices = vertices / 2 - 31.75
    kept = trimmed(Surface(vertices, faces, -normals), solid, 24).points
    assert (abs(kept[:, 2] - 0.7) < 0.05).sum() > 4 * np.pi * 14**2 and kept[:, 2].min() >= 0
