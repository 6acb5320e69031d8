"""The five formats, and the command."""

import json
import re
import shutil
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import trimesh

import anerf
from anerf.cli.main import main
from anerf.evaluation import ScoringProtocol, score_files
from anerf.formats.reading import read_surface_file
from anerf.formats.solids import UNITS, check_solid_path, write_solid
from anerf.geometry.bounds import Bounds
from anerf.geometry.simplifying import simplified
from anerf.geometry.surface import Surface
from anerf.stages.export import _markers_plane
from anerf.training.surface.model import SurfaceModel
from tests.spheres import RADIUS

STORED = Path(__file__).parents[1] / "runs/format_1"
LINEAR, SRGB = [13, 204], [63, 231]  # Albedos of 0.05 and 0.8, in eight bits.


def written(path):
    """A block with a dark base and a light top."""
    block = trimesh.creation.box(bounds=[[0, 0, 0], [0.08, 0.05, 0.02]])
    albedo = np.where(block.vertices[:, 2] > 0, 0.8, 0.05)
    write_solid(path, Surface(block.vertices, block.faces, block.vertex_normals), albedo)
    check_solid_path(path)  # The next export may replace it.
    return path


@pytest.mark.parametrize(
    ("name", "far_corner", "up", "shades"),
    [
        ("é.STL", [80, 50, 20], 2, None),
        ("a.ply", [0.08, 0.05, 0.02], 2, SRGB),
        ("a.obj", [0.08, 0.05, 0.02], 2, SRGB),
        ("a.glb", [0.08, 0.02, -0.05], 1, LINEAR),
    ],
)
def test_each_format_has_its_users_units_axes_and_colours(tmp_path, name, far_corner, up, shades):
    mesh = trimesh.load(written(tmp_path / name))
    mesh = mesh.geometry["part"] if isinstance(mesh, trimesh.Scene) else mesh
    assert mesh.is_volume and mesh.bounds.sum(0) == pytest.approx(far_corner)
    if shades:
        colours = mesh.visual.vertex_attributes["color"] if name == "a.glb" else mesh.visual.vertex_colors
        assert np.array_equal(colours[:, 0], np.where(mesh.vertices[:, up] > 0, shades[1], shades[0]))


@pytest.mark.parametrize("suffix", UNITS)
def test_what_is_exported_is_read_back_in_its_place(tmp_path, suffix):
    if suffix == ".3mf":
        pytest.importorskip("lib3mf")
    file = read_surface_file(written(tmp_path / f"é{suffix}"))
    corners = [file.surface.points.min(0), file.surface.points.max(0)]
    np.testing.assert_allclose(corners, [[0, 0, 0], [0.08, 0.05, 0.02]], atol=1e-8)
    assert file.units_from == "file"


def test_glb_colours_are_as_long_as_they_are_said_to_be(tmp_path):
    content = written(tmp_path / "a.glb").read_bytes()
    tree = json.loads(content[20 : 20 + int.from_bytes(content[12:16], "little")])
    colours = tree["accessors"][tree["meshes"][0]["primitives"][0]["attributes"]["COLOR_0"]]
    assert (colours["type"], colours["count"], colours["normalized"]) == ("VEC4", 8, True)
    assert tree["bufferViews"][colours["bufferView"]]["byteLength"] == 4 * 8


def test_3mf_is_in_millimetres_and_coloured(tmp_path):
    pytest.importorskip("lib3mf")
    with zipfile.ZipFile(written(tmp_path / "é.3mf")) as archive:
        model = ElementTree.fromstring(archive.read("3D/3dmodel.model"))
    points = np.array(
        [[float(vertex.get(axis)) for axis in "xyz"] for vertex in model.iterfind(".//{*}vertex")]
    )
    triangles = list(model.iterfind(".//{*}triangle"))
    mesh = trimesh.Trimesh(points, [[int(face.get(f"v{n}")) for n in "123"] for face in triangles])
    assert model.get("unit") == "millimeter" and mesh.is_volume and mesh.volume == pytest.approx(80_000)
    palette = [int(colour.get("color")[1:3], 16) for colour in model.iterfind(".//{*}color")]
    for face in triangles:
        shade = palette[int(face.get("p1", model.find(".//{*}object").get("pindex")))]
        assert shade == SRGB[int(points[int(face.get("v1")), 2] > 0)]


@pytest.mark.parametrize("model", ["surface", "activenerf"])
def test_the_command_closes_a_released_run_and_prints_its_measures(model, tmp_path, capsys):
    out = tmp_path / "new, é" / "part.stl"
    assert main(["export", f"run={STORED / model}", f"out={out}", "device=cpu"]) == 0
    printed = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    mesh = trimesh.load(out)
    assert mesh.is_volume and mesh.extents == pytest.approx([2000 * RADIUS] * 3, rel=0.15)
    assert float(printed["volume"].split()[0]) == pytest.approx(mesh.volume / 1000, abs=0.01)
    assert [float(side) for side in printed["size"].split()[:5:2]] == pytest.approx(mesh.extents, abs=0.01)
    assert printed["pieces"] == "1" and "bounding box" in printed["size"]


def test_a_budget_is_kept_and_the_solid_stays_closed_and_says_how_far_it_moved(tmp_path, capsys):
    whole, few = tmp_path / "whole.stl", tmp_path / "few.stl"
    for arguments in ([f"out={whole}"], [f"out={few}", "triangles=300"]):
        assert main(["export", f"run={STORED / 'surface'}", "device=cpu", *arguments]) == 0
    printed = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    mesh = trimesh.load(few)
    assert mesh.is_volume and 250 < len(mesh.faces) <= 300
    assert float(printed["volume"].split()[0]) == pytest.approx(mesh.volume / 1000, abs=0.01)
    mean, most, count = map(float, re.findall(r"[\d.]+", printed["moved"]))
    metrics = score_files(whole, few, ScoringProtocol(min_samples=50_000, max_samples=50_000)).metrics
    assert count == len(mesh.faces) and most < 3
    assert mean == pytest.approx(metrics["accuracy_mm"], rel=0.15)
    assert 0.95 < most / metrics["hausdorff_mm"] < 1.3  # Samples miss the corners.


def test_fewer_triangles_keep_a_hole_and_a_flat_base():
    ring = trimesh.creation.annulus(0.01, 0.03, segment=[[0, 0, 0], [0, 0, 0.02]], sections=64).subdivide()
    rough = ring.vertices + np.random.default_rng(0).normal(0, 2e-5, ring.vertices.shape)
    rough[ring.vertices[:, 2] < 1e-9, 2] = 0
    few = simplified(Surface(rough, ring.faces), 200)
    mesh = trimesh.Trimesh(few.points, few.faces)
    assert mesh.is_volume and mesh.euler_number == 0 and len(mesh.faces) <= 200
    base = mesh.area_faces[(np.abs(mesh.triangles[..., 2]) < 1e-9).all(1)].sum()
    assert base == pytest.approx(np.pi * (0.03**2 - 0.01**2), rel=0.03) and mesh.bounds[0, 2] > -1e-9


def test_a_solid_stands_on_the_markers_plane_if_it_reaches_it(tmp_path):
    run = shutil.copytree(STORED / "surface", tmp_path / "run")
    (
        run / "marker_poses.json"
    ).touch()  # So z = 0 is their plane, and what the model has below it is not real.
    part = anerf.export(run, tmp_path / "part.ply", "device=cpu")
    heights = part.mesh_in_world.points[:, 2]
    assert heights.min() == pytest.approx(0, abs=1e-9) and heights.max() == pytest.approx(RADIUS, rel=0.15)
    assert _markers_plane(run, Bounds.between(np.full(3, 0.05), np.full(3, 0.1))) is None


def test_python_gets_the_part_and_the_paint_lies_where_the_model_has_it(tmp_path, monkeypatch):
    monkeypatch.setattr(SurfaceModel, "albedo", lambda self, points, normals: 1 + 4.0 * (normals[:, 0] > 0))
    part = anerf.export(STORED / "surface", tmp_path / "part.ply", "frame=world", "device=cpu")
    mesh = trimesh.load(tmp_path / "part.ply", process=False)
    assert mesh.volume == pytest.approx(part.volume, rel=1e-4)
    assert np.abs(mesh.center_mass).max() < 0.003 and part.mesh.points[:, 2].min() > -1e-9
    x, shade = mesh.vertices[part.seen, 0], mesh.visual.vertex_colors[part.seen, 0]
    assert (set(shade[x < -0.02]), set(shade[x > 0.02])) == ({115}, {237})


@pytest.mark.parametrize(("verdict", "status"), [("doubtful", 0), ("failed", 3)])
def test_a_bad_verdict_is_passed_on(verdict, status, tmp_path, capsys):
    run = shutil.copytree(STORED / "surface", tmp_path / "run")
    metrics = {"verdict": verdict, "expected_error_mm": 4.0, "findings": ["too few views"]}
    (run / "metrics.json").write_text(json.dumps(metrics))
    assert main(["export", f"run={run}", "device=cpu"]) == status
    assert f"too few views\nverdict: {verdict}" in capsys.readouterr().err
    assert (run / "part.stl").exists()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("out={run}/a.stl", "run=RUN"),
        ("run={run} out={run}/part.step", ".stl, .3mf"),
        ("run={run} out={run}/mesh.ply", "no export wrote it"),
        ("run={run}/absent out={run}/mesh.ply/new/a.stl", "cannot write"),  # Before the run is opened.
        ("run={run} triangles=0", "4 or more"),
        ("run={run}/absent", "checkpoint.pt"),
    ],
)
def test_bad_requests_name_the_cure_and_change_nothing(arguments, complaint, tmp_path, capsys):
    run = shutil.copytree(STORED / "surface", tmp_path / "run")
    (run / "mesh.ply").write_text("the run's own")
    before = {path: path.read_bytes() for path in run.iterdir()}
    assert main(["export", *arguments.format(run=run).split()]) == 1
    assert complaint in capsys.readouterr().err
    assert {path: path.read_bytes() for path in run.iterdir()} == before
