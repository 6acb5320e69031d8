"""STL, 3MF and STEP as CAD programs and slicers leave them."""

import locale
import sys
import zipfile
from unittest.mock import Mock

import numpy as np
import pytest
import trimesh

from anerf.errors import AnerfError
from anerf.formats import cad
from anerf.formats.reading import read_surface, read_surface_file
from anerf.geometry.sampling import sample_surface, surface_area

BOX = trimesh.creation.box([1, 2, 3])
BINARY, TEXT = BOX.export(file_type="stl"), BOX.export(file_type="stl_ascii").encode()


def saved(path, content):
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    ("content", "boxes"),
    [
        (BINARY + b"\r\n", 1),
        (BINARY.ljust(4096, b"\0"), 1),
        (b"solid part".ljust(80) + BINARY[80:], 1),
        (TEXT.replace(b"endsolid", b"end solid vertex"), 1),
        (TEXT.upper().replace(b"\n", b"\r\n") + b"\x1a", 1),
        (TEXT.replace(b".", b","), 1),
        (TEXT.decode().encode("utf-16"), 1),
        (TEXT + b"\n" + TEXT, 2),
    ],
    ids=range(8),
)
def test_whole_stl_files(tmp_path, content, boxes):
    assert surface_area(read_surface(saved(tmp_path / "a.stl", content))) == 22 * boxes


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (TEXT + b"\n" + TEXT[: TEXT.rindex(b"facet normal")], "cut short"),
        (b"solid part".ljust(80) + BINARY[80:-50], "cut short"),
        (BINARY[:80] + b"\5\0\0\0" + BINARY[84:], "more data than its header"),
        (TEXT.replace(b"vertex", b"", 3), "damaged"),
        (TEXT.replace(b"vertex -0.5 ", b"vertex ", 1), "damaged"),
    ],
    ids=range(5),
)
def test_stl_files_that_would_lose_faces(tmp_path, content, reason):
    with pytest.raises(AnerfError, match=reason):
        read_surface(saved(tmp_path / "a.stl", content))


def test_an_stl_header_may_state_its_units(tmp_path):
    path = saved(tmp_path / "a.stl", b"STL File, UNITS=MM".ljust(80) + BINARY[80:])
    assert read_surface(path).points.max() == pytest.approx(0.0015)


def test_3mf_has_its_unit_and_each_part_in_its_place(tmp_path):
    pytest.importorskip("lib3mf")
    points = "".join('<vertex x="{}" y="{}" z="{}"/>'.format(*point) for point in BOX.vertices)
    faces = "".join('<triangle v1="{}" v2="{}" v3="{}"/>'.format(*face) for face in BOX.faces)
    office, ours = (
        "http://schemas.openxmlformats.org/package/2006",
        "http://schemas.microsoft.com/3dmanufacturing",
    )
    parts = {
        "[Content_Types].xml": f"""<Types xmlns="{office}/content-types">
            <Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>
            <Default Extension="model" ContentType="application/vnd.ms-package.3dmanufacturing-3dmodel+xml"/>
            </Types>""",
        "_rels/.rels": f"""<Relationships xmlns="{office}/relationships">
            <Relationship Id="a" Target="/3D/a.model" Type="{ours}/2013/01/3dmodel"/></Relationships>""",
        "3D/a.model": f"""<model unit="inch" xmlns="{ours}/core/2015/02"><resources>
            <object id="1"><mesh><vertices>{points}</vertices><triangles>{faces}</triangles></mesh></object>
            <object id="2"><components><component objectid="1"/>
            <component objectid="1" transform="1 0 0 0 1 0 0 0 1 10 0 0"/></components></object></resources>
            <build><item objectid="2" transform="1 0 0 0 1 0 0 0 1 0 0 5"/></build></model>""",
    }
    with zipfile.ZipFile(path := tmp_path / "a.3mf", "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    language = locale.setlocale(locale.LC_ALL)
    mesh = read_surface(path)
    assert locale.setlocale(locale.LC_ALL) == language
    assert len(mesh.faces) == 24 and mesh.points.max(0) / 0.0254 == pytest.approx([10.5, 1, 6.5])
    with pytest.raises(AnerfError, match="cut short"):
        read_surface(saved(path, path.read_bytes()[:-100]))


def step_ball(unit):
    """Of radius 2, around (1, 3, 5)."""
    return f"""ISO-10303-21;
HEADER;FILE_DESCRIPTION((''),'2;1');FILE_NAME('','',(''),(''),'','','');FILE_SCHEMA(('AUTOMOTIVE_DESIGN'));
ENDSEC;DATA;
#1=APPLICATION_CONTEXT('');#2=PRODUCT_CONTEXT('',#1,'mechanical');#3=PRODUCT('ball','ball','',(#2));
#4=PRODUCT_DEFINITION_FORMATION('','',#3);#5=PRODUCT_DEFINITION_CONTEXT('part definition',#1,'design');
#6=PRODUCT_DEFINITION('','',#4,#5);#7=PRODUCT_DEFINITION_SHAPE('','',#6);
#8=SHAPE_DEFINITION_REPRESENTATION(#7,#9);#9=ADVANCED_BREP_SHAPE_REPRESENTATION('',(#10),#20);
#10=MANIFOLD_SOLID_BREP('',#11);#11=CLOSED_SHELL('',(#12));#12=ADVANCED_FACE('',(#13),#17,.T.);
#13=FACE_BOUND('',#14,.T.);#14=VERTEX_LOOP('',#15);#15=VERTEX_POINT('',#16);
#16=CARTESIAN_POINT('',(1.,3.,3.));#17=SPHERICAL_SURFACE('',#18,2.);
#18=AXIS2_PLACEMENT_3D('',#19,$,$);#19=CARTESIAN_POINT('',(1.,3.,5.));
#20=(GEOMETRIC_REPRESENTATION_CONTEXT(3)GLOBAL_UNIT_ASSIGNED_CONTEXT(({unit},#22))
REPRESENTATION_CONTEXT('',''));
#21=(LENGTH_UNIT()NAMED_UNIT(*)SI_UNIT(.MILLI.,.METRE.));
#22=(NAMED_UNIT(*)PLANE_ANGLE_UNIT()SI_UNIT($,.RADIAN.));
#23=LENGTH_MEASURE_WITH_UNIT(LENGTH_MEASURE(25.4),#21);#24=DIMENSIONAL_EXPONENTS(1.,0.,0.,0.,0.,0.,0.);
{"#25=(CONVERSION_BASED_UNIT('INCH',#23)LENGTH_UNIT()NAMED_UNIT(#24));" * (unit == "#25")}
ENDSEC;END-ISO-10303-21;
""".encode()


@pytest.mark.parametrize(("entity", "unit", "metres"), [("#21", "mm", 0.001), ("#25", "in", 0.0254)])
def test_step_has_its_unit_and_axes_and_fine_triangles(tmp_path, entity, unit, metres):
    pytest.importorskip("cascadio")
    file = read_surface_file(saved(tmp_path / "ball.STP", step_ball(entity)), unit)
    radii = np.linalg.norm(
        sample_surface(file.surface, 5000, 0).points - metres * np.array([1, 3, 5]), axis=1
    )
    assert file.units == unit and np.abs(radii - 2 * metres).mean() < 5e-6


def test_step_that_is_cut_or_broken_or_lacks_its_extra(tmp_path, monkeypatch, capfd):
    pytest.importorskip("cascadio")
    whole = step_ball("#21")
    for content, reason in (
        (whole[:-200], "cut short"),
        (whole.replace(b"#10=", b"(("), "damaged|no geometry"),
    ):
        with pytest.raises(AnerfError, match=reason):
            read_surface(saved(tmp_path / "a.step", content))
    warn = Mock()
    monkeypatch.setattr(cad.logger, "warning", warn)
    read_surface(saved(tmp_path / "a.step", whole))
    assert not warn.called
    read_surface(saved(tmp_path / "a.step", whole.replace(b"(#12));", b"(#12,#99));")))
    assert "faces may be missing" in warn.call_args.args[0]
    assert not capfd.readouterr().out  # That is for the scores.
    monkeypatch.setitem(sys.modules, "cascadio", None)
    with pytest.raises(AnerfError, match="pip install cascadio"):
        read_surface(tmp_path / "a.step")
