"""The five formats, and the command."""

import json
import shutil
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import trimesh

import anerf
from anerf.cli.main import main
from anerf.formats.solids import check_solid_path, write_solid
from anerf.geometry.surface import Surface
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
