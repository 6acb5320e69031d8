"""Solids from fields that are known in closed form, in a world that is tilted and far from its origin."""

import numpy as np
import pytest
import trimesh
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from anerf.errors import AnerfError
from anerf.evaluation.raycasting import MeshScene
from anerf.formats.solids import write_solid
from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera, Intrinsics, look_at
from anerf.geometry.solid import Solid
from anerf.geometry.surface import Surface
from anerf.results.closing import closed_part
from anerf.results.implicit import Implicit, from_depth_maps
from anerf.synthesis.sdf import box, capsule, carved, sphere, union

TURN, PLACE = Rotation.from_rotvec([0.9, -1.7, 0.4]).as_matrix(), np.array([300.0, -20.0, 5.0])
WORLD_FROM_TABLE = np.vstack([np.column_stack([TURN, PLACE]), [0, 0, 0, 1]])
TABLE = np.append(TURN[:, 2], -TURN[:, 2] @ PLACE)
BOUNDS, CELL = Bounds(PLACE, np.full(3, 0.07)), 0.002
ON_TABLE = Solid(BOUNDS, np.ones((8, 8, 8), bool), TABLE)
# 80 × 50 × 20 mm above the table, and it goes on below.
BLOCK, BLOCK_VOLUME = box((0, 0, 0.005), (0.04, 0.025, 0.015)), 80e-6


def cameras(low=25, high=60, roll=0.0):
    found, random = [], np.random.default_rng(0)
    for index, height in enumerate(np.radians(np.linspace(low, high, 16))):
        way = np.array(
            [np.cos(2.4 * index) * np.cos(height), np.sin(2.4 * index) * np.cos(height), np.sin(height)]
        )
        pose = look_at(0.4 * way, np.zeros(3))
        pose[:3, :3] = pose[:3, :3] @ Rotation.from_euler("z", random.normal(0, roll)).as_matrix()
        found.append(Camera(Intrinsics(400, 400, 79.5, 79.5, 160, 160), WORLD_FROM_TABLE @ pose))
    return found


def part_of(solid, first_shape=ON_TABLE, **views):
    return closed_part(
        Implicit(lambda points: solid((points - PLACE) @ TURN), BOUNDS, CELL), cameras(**views), first_shape
    )


def as_read(part, folder):
    """Through STL, whose readers must find the joins again from single-precision positions."""
    write_solid(folder / "part.stl", part.mesh, np.ones(len(part.mesh.points)))
    mesh = trimesh.load(folder / "part.stl")
    assert mesh.is_volume and len(mesh.vertices) == len(part.mesh.points)
    assert (mesh.body_count, mesh.volume) == (part.pieces, pytest.approx(1e9 * part.volume, rel=1e-5))
    return mesh


def test_a_block_is_cut_flat_and_sharp_at_the_table(tmp_path):
    part = part_of(BLOCK)
    mesh = as_read(part, tmp_path)
    assert sorted(mesh.extents) == pytest.approx([20, 50, 80], abs=0.1)
    assert part.volume == pytest.approx(BLOCK_VOLUME, rel=0.003)
    base = (mesh.triangles[..., 2] == 0).all(1)
    assert mesh.face_normals[base, 2] == pytest.approx(-1)
    assert mesh.area_faces[base].sum() == pytest.approx(80 * 50, rel=0.003)
    assert part.unseen_share == pytest.approx(4000 / 13200, abs=0.015)
    on_table = (part.mesh_in_world.points - PLACE) @ TURN
    assert np.abs(BLOCK(on_table[on_table[:, 2] > 1e-6])).max() < 0.25 * CELL


def test_what_no_camera_saw_is_filled_or_dropped_and_what_they_saw_stays(tmp_path):
    bore = capsule((-0.02, 0, -1), (-0.02, 0, 1), 0.006)  # Its lowest part is in no camera's sight.
    cavity = carved(sphere((0.025, 0.01, 0.011), 0.006), sphere((0.025, 0.01, 0.011), 0.003))
    tunnel = union(
        capsule((0, -0.015, -0.02), (0.012, -0.015, 0.01), 0.003),
        capsule((0.012, -0.015, 0.01), (0.028, -0.015, -0.02), 0.003),
    )
    bead, speck = sphere((0.045, 0.035, 0.003), 0.003), sphere((0, 0.04, 0.03), 0.0008)
    under_the_table = sphere((0, 0.045, -0.02), 0.01)
    part = part_of(union(carved(BLOCK, bore, cavity, tunnel), bead, speck, under_the_table))
    block, ball = sorted(as_read(part, tmp_path).split(), key=lambda piece: -piece.volume)
    assert (block.euler_number, ball.euler_number) == (0, 2)
    assert block.volume == pytest.approx(80_000 - np.pi * 6**2 * 20, rel=0.003)
    assert ball.extents == pytest.approx([6, 6, 6], abs=0.2)


def test_clutter_that_does_not_reach_the_first_shape_is_dropped():
    filled = BLOCK((BOUNDS.cell_centres((40, 40, 40)) - PLACE) @ TURN) < 0
    cluttered = union(BLOCK, sphere((0, 0.045, 0.006), 0.006))
    assert [part_of(cluttered, first).pieces for first in (ON_TABLE, Solid(BOUNDS, filled, TABLE))] == [2, 1]


@pytest.mark.parametrize("roll", [0, 0.05, 1.5])
def test_without_a_table_the_hulls_cone_is_cut_where_the_seen_walls_end(roll, tmp_path):
    def with_cone(points):
        inside_the_rim = np.minimum(0.04 - np.abs(points[:, 0]), 0.025 - np.abs(points[:, 1]))
        return np.maximum(BLOCK(points), (-0.45 * inside_the_rim - points[:, 2]) / 1.1)

    part = part_of(with_cone, None, roll=roll)
    assert part.world_from_upright[:3, 2] @ TABLE[:3] > np.cos(np.radians(1))
    assert as_read(part, tmp_path).volume == pytest.approx(80_000, rel=0.03)


def test_an_object_seen_from_below_is_left_whole():
    part = part_of(sphere((0, 0, 0), 0.04), None, low=-70, high=70)
    assert part.size == pytest.approx([0.08] * 3, abs=1e-4)
    assert part.unseen_share < 0.002


@pytest.mark.parametrize("seed", range(3))
def test_any_field_gives_a_manifold(seed, tmp_path):
    noise = np.random.default_rng(seed).integers(-2, 3, (24, 24, 24)) * 0.001  # With exact zeros.

    def sponge(points):
        return np.maximum(
            map_coordinates(noise, points.T / 0.0015 + 12, order=seed % 2), sphere((0, 0, 0), 0.016)(points)
        )

    as_read(part_of(sponge), tmp_path)


def test_depth_maps_give_the_block_though_one_drills_through_it(tmp_path):
    block = trimesh.creation.box(bounds=[[-0.04, -0.025, 0], [0.04, 0.025, 0.02]]).apply_transform(
        WORLD_FROM_TABLE
    )
    scene = MeshScene(Surface(block.vertices, block.faces))
    maps = [(camera, scene.view(camera)[0]) for camera in cameras()]
    maps[-1][1][76:84, 76:84] = 0
    for first_shape in (ON_TABLE, None):
        part = closed_part(from_depth_maps(maps, BOUNDS, 96, 3), cameras(), first_shape)
        assert as_read(part, tmp_path).euler_number == 2
        assert part.volume == pytest.approx(BLOCK_VOLUME, rel=0.02)


@pytest.mark.parametrize("solid", [sphere((0, 0, 1), 0.01), sphere((0, 0, -0.03), 0.02)])
def test_nothing_above_the_table_is_an_error(solid):
    with pytest.raises(AnerfError, match="no camera sees a solid"):
        part_of(solid)


def test_a_solid_that_is_largely_guessed_says_so():
    implicit = Implicit(lambda points: BLOCK((points - PLACE) @ TURN), BOUNDS, CELL)
    one_side = [camera for camera in cameras() if ((camera.position - PLACE) @ TURN)[1] > 0.15]
    assert closed_part(implicit, cameras(), ON_TABLE).doubt is None
    assert "was not measured" in closed_part(implicit, one_side, ON_TABLE).doubt
