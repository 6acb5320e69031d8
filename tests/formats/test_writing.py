import numpy as np
import pytest
import trimesh

from anerf.formats.reading import read_surface
from anerf.formats.writing import write_ply
from anerf.geometry.surface import Surface


def test_another_library_reads_a_coloured_mesh_with_its_normals(tmp_path):
    ball = trimesh.creation.icosphere(2)
    colours = np.random.default_rng(0).integers(0, 256, (len(ball.vertices), 3), np.uint8)
    write_ply(tmp_path / "ball.ply", Surface(np.array(ball.vertices), np.array(ball.faces)), colours)
    loaded = trimesh.load(tmp_path / "ball.ply", process=False)
    np.testing.assert_allclose(loaded.vertices, ball.vertices, atol=1e-7)
    assert (loaded.faces == ball.faces).all()
    assert (loaded.visual.vertex_colors[:, :3] == colours).all()
    np.testing.assert_allclose(read_surface(tmp_path / "ball.ply").normals, ball.vertices, atol=0.03)


@pytest.mark.parametrize("offset", [0, 6.9, -100, 5e6])
def test_a_cloud_keeps_its_microns_wherever_it_is(tmp_path, offset):
    points = np.random.default_rng(0).random((100, 3))
    write_ply(tmp_path / "cloud.ply", Surface(points + offset, normals=points))
    cloud = read_surface(tmp_path / "cloud.ply")
    assert np.abs(cloud.points - offset - points).max() < 2.5e-7
    np.testing.assert_allclose(cloud.normals, points, atol=1e-7)
    assert cloud.faces is None
    assert [path.name for path in tmp_path.iterdir()] == ["cloud.ply"]
