"""The formats with a header. Other libraries write the files where they can, so that no slip is shared."""

import json
import struct
import sys
import tracemalloc

import numpy as np
import open3d
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from anerf.errors import AnerfError
from anerf.formats.polygons import triangulate
from anerf.formats.reading import read_surface, read_surface_file
from anerf.geometry.sampling import face_vectors, surface_area
from anerf.geometry.surface import Surface

BOX = trimesh.creation.box([1, 2, 3])
BOX_AREA = 22
MESH_FILES = {
    "binary.ply": BOX.export(file_type="ply"),
    "ascii.PLY": BOX.export(file_type="ply", encoding="ascii"),
    "box.obj": BOX.export(file_type="obj").encode(),
    "box.off": BOX.export(file_type="off").encode(),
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
    file = read_surface_file(path)
    assert (file.dropped["dropped_non_finite"], surface_area(file.surface)) == (1, 1)


@pytest.mark.parametrize(("repeats", "zeros", "dropped"), [(1, 1, 0), (1, 2, 2), (1, 500, 500), (6, 6, 0)])
def test_zeros_for_no_depth_are_dropped_but_a_point_at_the_origin_is_not(tmp_path, repeats, zeros, dropped):
    true = np.random.default_rng(0).random((20, 3)).repeat(repeats, 0)
    np.save(tmp_path / "frame.npy", np.vstack([np.zeros((zeros, 3)), true]))
    file = read_surface_file(tmp_path / "frame.npy")
    assert file.dropped["dropped_no_depth"] == dropped
    assert len(file.surface.points) == len(true) + zeros - dropped


def test_a_ply_row_may_take_several_lines(tmp_path):
    header, body = house_ply("ascii").split(b"end_header")
    path = saved(tmp_path, "house.ply", header + b"end_header" + body.replace(b" ", b" \n"))
    assert surface_area(read_surface(path)) == 3


@pytest.mark.parametrize("lengths", [(2, 2, 2), (2, 0, 5)])
def test_ply_vertices_may_hold_lists(tmp_path, lengths):
    header = b"ply\nformat binary_little_endian 1.0\nelement vertex 3\nproperty float x\n"
    header += b"property list uint8 uint32 views\nproperty float y\nproperty double z\nend_header\n"
    rows = [
        struct.pack(f"<fB{n}Ifd", x, n, *range(n), y, z)
        for (x, y, z), n in zip(POINTS, lengths, strict=False)
    ]
    assert (read_surface(saved(tmp_path, "dense.ply", header + b"".join(rows))).points == POINTS[:3]).all()


def test_a_concave_face_in_every_format(tmp_path):
    arrow = [(0, 0, 0), (2, 1, 0), (4, 0, 0), (2, 4, 0)]
    rows = "".join(f"{x} {y} {z}\n" for x, y, z in arrow)
    obj = "".join(f"v {row}\n" for row in rows.splitlines()) + "f 1 2 \\\n3 4\n"
    files = {
        "a.ply": house_ply("binary_little_endian", arrow, [(0, 1, 2, 3)]),
        "a.obj": obj.replace("\n", "\r\n").encode("utf-16"),
        "a.off": f"OFF4 1 0\n# arrow\n{rows}4 0 1 2 3 255 0 0\n".encode(),
    }
    assert [surface_area(read_surface(saved(tmp_path, *file))) for file in files.items()] == [6, 6, 6]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.floats(0.1, 1), min_size=4, max_size=14), st.integers(0, 999))
def test_triangles_cover_just_their_polygon_and_face_its_way(radii, seed):
    step, turn = 2 * np.pi / len(radii), Rotation.random(random_state=seed)
    star = [(r * np.cos(i * step), r * np.sin(i * step), 0) for i, r in enumerate(radii)]
    points, area = turn.apply(star), np.sin(step) / 2 * np.dot(radii, np.roll(radii, 1))
    mesh = Surface(points, triangulate(points, np.r_[0, 1, 0 : len(radii)], np.array([2, len(radii)])))
    assert surface_area(mesh) == pytest.approx(area)
    assert (face_vectors(mesh) @ turn.apply([0, 0, 1]) > -1e-12).all()


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize(("mode", "order"), [(5, [0, 1, 3, 2, 4]), (6, [0, 1, 2, 4, 3])])
def test_glb_strips_and_fans(tmp_path, mode, order, indexed):
    data = np.float32(HOUSE)[slice(None) if indexed else order].tobytes() + np.uint32(order).tobytes()
    primitive = {"attributes": {"POSITION": 0}, "mode": mode} | ({"indices": 1} if indexed else {})
    scene = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [primitive]}],
        "buffers": [{"byteLength": 80}],
        "bufferViews": [{"buffer": 0, "byteLength": 60}, {"buffer": 0, "byteOffset": 60, "byteLength": 20}],
        "accessors": [
            {"bufferView": 0, "componentType": 5126, "count": 5, "type": "VEC3"},
            {"bufferView": 1, "componentType": 5125, "count": 5, "type": "SCALAR"},
        ],
    }
    text = json.dumps(scene).encode().ljust(800)
    content = struct.pack("<4sIII4s800sI4s", b"glTF", 2, 908, 800, b"JSON", text, 80, b"BIN\0") + data
    mesh = read_surface(saved(tmp_path, "house.glb", content))
    assert surface_area(mesh) == 3 and (face_vectors(mesh)[:, 2] > 0).all()


@pytest.mark.parametrize("name", ["scan.las", "scan.laz"])
def test_las(tmp_path, name, monkeypatch):
    laspy, path, far = pytest.importorskip("laspy"), tmp_path / name, np.array([500_000, 4e6, 0])
    header = laspy.LasHeader(point_format=3)
    header.scales, header.offsets = np.full(3, 1e-3), far
    scan = laspy.LasData(header)
    scan.xyz = POINTS + far
    scan.write(path)
    np.testing.assert_allclose(read_surface(path).points - far, POINTS, atol=1e-6)
    with pytest.raises(AnerfError, match="over the limit of 5"):
        read_surface(path, max_points=5)
    for lost in (34, 100, path.stat().st_size - 50):
        with pytest.raises(AnerfError, match="cut short"):
            read_surface(saved(tmp_path, f"cut.{name}", path.read_bytes()[:-lost]))
    monkeypatch.setitem(sys.modules, "laspy", None)
    with pytest.raises(AnerfError, match=r"anerf\[las\]"):
        read_surface(path)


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
        ("a.e57", b"ASTM", "unknown format"),
        ("a.ply", b"1 2 3\n", "does not start with 'ply'"),
        ("a.ply", house_ply("ascii").replace(b"short", b"tiny"), "header is damaged"),
        ("a.ply", house_ply("ascii", faces=[(0, 1, 9)]), "vertex beyond"),
        ("a.ply", house_ply("ascii", [], []), "no finite points"),
        ("a.ply", house_ply("ascii") + b"1 2 3\n", "more data than its header"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2", "line 4 is cut short"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 0 1 2\n", "vertex beyond"),
        ("a.las", b"LASF" + 300 * b"\xff", "cut short"),
        ("a.ply", house_ply("ascii").replace(b"short z", b"short x"), "header is damaged"),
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
