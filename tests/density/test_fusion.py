import numpy as np
import pytest

from anerf.errors import AnerfError
from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera, Intrinsics, look_at
from anerf.results.fusion import fuse_depth_maps

LENS = Intrinsics(100.0, 120.0, 41.3, 28.6, 80, 60)
# Tilted so that slips along the rows and along the columns add up.
NORMAL = np.array([0.5, -(0.5**0.5), -0.5])


def plane_maps(centre, size, count):
    for shift in (0, 0.1, -0.1)[:count]:
        camera = Camera(LENS, look_at(centre + size * np.array([shift, -4, shift]), centre))
        rays = LENS.unproject(LENS.pixel_grid()) @ camera.rotation.T
        yield camera, (centre - camera.position) @ NORMAL / (rays @ NORMAL)


# The second is too small for whole millimetres; the third is beyond Open3D's 3 m, and far from the origin.
@pytest.mark.parametrize(("centre", "size", "views"), [(0, 0.1, 3), (0, 0.0005, 1), (50_000, 2, 3)])
def test_a_tilted_plane_has_no_half_pixel_bias(centre, size, views):
    centre = np.full(3, float(centre))
    mesh = fuse_depth_maps(plane_maps(centre, size, views), Bounds(centre, np.full(3, size)), 48, 4)
    middle = np.linalg.norm(mesh.points - centre, axis=1) < 0.7 * size
    pixels_off = (mesh.points[middle] - centre) @ NORMAL / (4 * size / LENS.focal)
    assert middle.sum() > 500
    # Half a pixel along either axis would move the mean by over 0.2, and whole pixels would spread it as far.
    assert abs(pixels_off.mean()) < 0.05 and pixels_off.std() < 0.1
    assert mesh.normals[middle].mean(0) @ NORMAL > 0.9


def test_a_part_two_pixels_wide_survives():
    camera = Camera(LENS, np.eye(4))
    depth = np.zeros((60, 80))
    depth[:, 41:43] = 2.0
    mesh = fuse_depth_maps([(camera, depth)], Bounds(np.array([0, 0, 2.0]), np.ones(3)), 256, 4)
    assert np.ptp(mesh.points[:, 1]) > 0.9 and abs(mesh.points[:, 2] - 2).max() < 1e-3


def test_a_voxel_needs_the_least_number_of_views():
    maps, bounds = list(plane_maps(np.zeros(3), 1, 3)), Bounds(np.zeros(3), np.ones(3))
    assert len(fuse_depth_maps(maps, bounds, 16, 4, least_views=3).faces)
    with pytest.raises(AnerfError, match="no surface"):
        fuse_depth_maps(maps, bounds, 16, 4, least_views=4)


def test_empty_maps_are_an_error():
    with pytest.raises(AnerfError, match="no surface"):
        fuse_depth_maps(
            [(Camera(LENS, np.eye(4)), np.zeros((60, 80)))], Bounds(np.zeros(3), np.ones(3)), 32, 4
        )
