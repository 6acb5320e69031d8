"""The formats with a header. Other libraries write the files where they can, so that no slip is shared."""

import struct
import tracemalloc

import numpy as np
import open3d
import pytest
import trimesh

from anerf.errors import AnerfError
from anerf.formats.reading import read_surface, read_surface_counting_holes
from anerf.geometry.sampling import surface_area

BOX = trimesh.creation.box([1, 2, 3])
BOX_AREA = 22
MESH_FILES = {
    "binary.ply": BOX.export(file_type="ply"),
    "ascii.PLY": BOX.export(file_type="ply", encoding="ascii"),
    "box.obj": BOX.export(file_type="obj").encode(),
    "binary.STL": BOX.export(file_type="stl"),
    "ascii.stl": BOX.export(file_type="stl_ascii").encode(),
    "box.glb": BOX.export(file_type="glb"),
}
CLOUD_OPTIONS = {
    "ascii.pcd": {"write_ascii": True},
    "binary.pcd": {},
    "packed.pcd": {"compressed": True},
    "ascii.ply": {"write_ascii": True},
    "binary.ply": {},
}
# Few distinct values, so that compression has something to copy.
POINTS = np.random.default_rng(0).integers(-4, 4, (400, 3)) / 8
HOUSE = [(0, 0, 0), (2, 0, 0), (2, 1, 0), (0, 1, 0), (1, 2, 0)]


def saved(folder, name, content):
    (folder / name).write_bytes(content)
    return folder / name


def save_cloud(path):
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(POINTS))
    cloud.normals = open3d.utility.Vector3dVector(np.tile([0, 0, 1.0], (len(POINTS), 1)))
    cloud.paint_uniform_color([1, 0.5, 0])
    assert open3d.io.write_point_cloud(str(path), cloud, **CLOUD_OPTIONS[path.name])
    return path


def house_ply(encoding, vertices=HOUSE, faces=((3, 2, 4), (0, 1, 2, 3))):
    """A triangle of area 1 on a quad of area 2, with a further property and a further element."""
    header = (
        f"ply\nformat {encoding} 1.0\ncomment by hand\nelement vertex {len(vertices)}\n"
        "property float32 x\nproperty double y\nproperty short z\n"
        f"element face {len(faces)}\nproperty list uchar int vertex_index\nproperty uchar flag\n"
        "element camera 1\nproperty float focal\nend_header\n"
    )
    rows = [("fdh", row) for row in vertices]
    rows += [(f"B{len(face)}iB", (len(face), *face, 7)) for face in faces] + [("f", (1.5,))]
    if encoding == "ascii":
        return (header + "".join(" ".join(map(str, row)) + "\n" for _, row in rows)).encode()
    order = ">" if "big" in encoding else "<"
    return header.encode() + b"".join(struct.pack(order + layout, *row) for layout, row in rows)


@pytest.mark.parametrize("name", MESH_FILES)
def test_meshes(tmp_path, name):
    mesh = read_surface(saved(tmp_path, name, MESH_FILES[name]), "cm")
    assert surface_area(mesh) == pytest.approx(BOX_AREA * 1e-4)
    np.testing.assert_allclose(mesh.points.max(0), [0.005, 0.01, 0.015])


@pytest.mark.parametrize("name", CLOUD_OPTIONS)
def test_clouds(tmp_path, name):
    cloud = read_surface(save_cloud(tmp_path / name))
    assert (cloud.points == POINTS).all()
    assert (cloud.normals == [0, 0, 1]).all()
    assert cloud.faces is None


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
@pytest.mark.parametrize(("faces", "area"), [([(3, 2, 4), (0, 1, 2, 3)], 3), ([(3, 2, 4), (0, 1, 2)], 2)])
def test_ply_encodings_and_polygons(tmp_path, encoding, faces, area):
    mesh = read_surface(saved(tmp_path, "house.ply", house_ply(encoding, faces=faces)))
    assert (mesh.points == HOUSE).all()
    assert surface_area(mesh) == area


def test_ply_from_a_windows_editor(tmp_path):
    content = b"\xef\xbb\xbf" + house_ply("ascii").replace(b"\n", b"\r\n\r\n")
    assert surface_area(read_surface(saved(tmp_path, "house.ply", content))) == 3


def test_obj_with_polygons_textures_and_relative_indices(tmp_path):
    text = "v 0 0 0\nv 2 0 0\nv 2 1 0 1 0 0\nv 0 1 0\nvt 0 0\nf -4/1 -3/1 -2/1 -1/1\n"
    text += "v 1 2 0\nf 4//1 3//1 5//1 # roof"
    assert surface_area(read_surface(saved(tmp_path, "house.obj", text.encode("utf-8-sig")))) == 3


def test_glb_places_every_instance(tmp_path):
    scene = trimesh.Scene([BOX])
    scene.add_geometry(BOX, transform=trimesh.transformations.scale_and_translate(2, [10, 0, 0]))
    mesh = read_surface(saved(tmp_path, "two.glb", scene.export(file_type="glb")))
    assert surface_area(mesh) == pytest.approx(5 * BOX_AREA)
    assert mesh.points[:, 0].max() == pytest.approx(11)


def test_a_hole_takes_its_faces_with_it_and_is_counted(tmp_path):
    path = saved(tmp_path, "house.ply", house_ply("binary_big_endian", [(np.nan, 0, 0), *HOUSE[1:]]))
    mesh, holes = read_surface_counting_holes(path, "m", 100)
    assert (holes, surface_area(mesh)) == (1, 1)


@pytest.mark.parametrize("name", [name for name in MESH_FILES if name != "box.obj"])
def test_a_mesh_cut_anywhere_is_an_error(tmp_path, name):
    content = MESH_FILES[name]
    for length in range(0, len(content) - 15, 7):
        with pytest.raises(AnerfError, match=name):
            read_surface(saved(tmp_path, name, content[:length]))


@pytest.mark.parametrize("name", CLOUD_OPTIONS)
def test_a_cloud_cut_anywhere_is_an_error(tmp_path, name):
    content = save_cloud(tmp_path / name).read_bytes()
    for length in [*range(0, 300, 7), *range(300, len(content) - 15, 211)]:
        with pytest.raises(AnerfError, match=name):
            read_surface(saved(tmp_path, name, content[:length]))


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.las", b"LASF", "unknown format"),
        ("a.ply", b"1 2 3\n", "does not start with 'ply'"),
        ("a.ply", house_ply("ascii").replace(b"short", b"tiny"), "header is damaged"),
        ("a.ply", house_ply("ascii", faces=[(0, 1, 9)]), "vertex beyond"),
        ("a.ply", house_ply("ascii", [], []), "no finite points"),
        ("a.ply", house_ply("ascii") + b"1 2 3\n", "more data than its header"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2", "line 4 is cut short"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 0 1 2\n", "vertex beyond"),
        ("a.glb", b"not a model at all", "not GLB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named_with_the_reason(tmp_path, name, content, reason):
    with pytest.raises(AnerfError, match=f"{name}.*{reason}"):
        read_surface(saved(tmp_path, name, content))


def test_a_missing_file_and_unknown_units(tmp_path):
    with pytest.raises(AnerfError, match=r"gone\.ply: there is no such file"):
        read_surface(tmp_path / "gone.ply")
    with pytest.raises(AnerfError, match="one of m, cm, mm"):
        read_surface(save_cloud(tmp_path / "binary.ply"), "yards")


@pytest.mark.parametrize("name", MESH_FILES)
def test_the_limit_holds_for_meshes(tmp_path, name):
    with pytest.raises(AnerfError, match="over the limit of 5"):
        read_surface(saved(tmp_path, name, MESH_FILES[name]), max_points=5)


@pytest.mark.parametrize("name", CLOUD_OPTIONS)
def test_too_many_points_are_refused_before_allocating(tmp_path, name):
    content = save_cloud(tmp_path / name).read_bytes().replace(b" 400\n", b" 30000000\n")
    tracemalloc.start()
    with pytest.raises(AnerfError, match="30,000,000 points, over the limit of 25,000,000"):
        read_surface(saved(tmp_path, name, content))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6
