import numpy as np
import pytest

from anerf.errors import AnerfError
from anerf.formats.reading import read_surface, read_surface_file

POINTS = np.array([[0.5, -1.25, 2], [3, 0.004, -5.5]])
CLOUD = np.random.default_rng(0).random((12, 3)).round(4)
SPELLINGS = {
    "spaces": "0.5 -1.25 2\n3 4e-3 -5.5",
    "aligned": "   0.5  -1.25   2\n   3   0.004  -5.5  \n",
    "padded commas": "0.5, -1.25, 2, 7, 7\n3, 0.004, -5.5, 7, 7\n",
    "commas": "0.5, -1.25, 2\n+3,.004,-5.5,\n",
    "windows": "\ufeffX,Y,Z\r\n0.5,-1.25,2\r\n\r\n3,0.004,-5.5\r\n,,\r\n",
    "decimal commas": "x;y;z\n0,5;-1,25;2\n3;0,004;-5,5\n",
    "semicolons with points": "0.5;-1.25;2\n3;0.004;-5.5\n",
    "tabs": "0,5\t-1,25\t2\n3\t0,004\t-5,5\n",
    "spaces with decimal commas": "0,5 -1,25 2\n3 0,004 -5,5\n",
    "quoted": '"x","y","z"\n"0,5","-1,25","2"\n"3","0,004","-5,5"\n',
    "extra columns": "0.5 -1.25 2 255 0 0 wall\n3 0.004 -5.5 0 0 0 floor\n",
    "labels first": "a,0.5,-1.25,2\nb,3,0.004,-5.5\n",
    "named columns": "id,Z (m),x [m],y_m\n1,2,0.5,-1.25\n2,-5.5,3,0.004\n",
    "a name with a space": "Point ID X Y Z\n7 0.5 -1.25 2\n3 3 0.004 -5.5\n",
    "such names on both sides": "Point No. Y X Z Feature code\nP1 -1.25 0.5 2 7\nP2 0.004 3 -5.5 8\n",
    "a title that ends like one": "The wall as X Y Z\n0.5 -1.25 2 7\n3 0.004 -5.5 7\n",
    "title and comments": "Scan 3 of 4, room 12, 2024\n\n# x y z\n0.5 -1.25 2\n# half way\n3 0.004 -5.5\n",
    "CloudCompare": "//X,Y,Z,R\n2\n0.5,-1.25,2,9\n3,0.004,-5.5,9\n",
    "a time first": "time,pos_x,pos_y,pos_z,qx,qy,qz,qw\n9.1,0.5,-1.25,2,0,0,0,1\n9.0,3,0.004,-5.5,0,0,0,1\n",
    "long names": "Nr;Z Coord;X Coord;Y Coord\n1;2;0,5;-1,25\n7;-5,5;3;0,004\n",
    "any shared word": "Probe,MeasuredX,MeasuredY,MeasuredZ\n4,0.5,-1.25,2\n4,3,0.004,-5.5\n",
    "a survey": "Point,Northing,Easting,Elevation,Code\n7,-1.25,0.5,2,wall\n2,0.004,3,-5.5\n",
    "ParaView": '"T","Points:0","Points:1","Points:2"\n9,0.5,-1.25,2\n8,3,0.004,-5.5\n',
    "COLMAP": "# ID, X, Y, Z, ERROR, TRACK[] as (IMAGE, POINT)\n# Number of points: 2\n"
    "9 0.5 -1.25 2 0.1 1 2 3 4 5 6\n4 3 0.004 -5.5 0.1 1 2\n",
    "summaries": "name,x,y,z\nMax 1,0.5,-1.25,2\nb,3,0.004,-5.5\n\nMean,1.75,-0.6,-1.75\nTotal: 2 points\n",
    "numbers in a title": "Origin,0,0,0\nname,x,y,z\na,0.5,-1.25,2\nb,3,0.004,-5.5\n",
    "two files joined": "x,y,z\n0.5,-1.25,2\nx,y,z\n3,0.004,-5.5\n",
    "typeset minus": "0.5 −1.25 2\r3 0.004 −5.5\r",
    "pandas": ",x,y,z\n0,0.5,-1.25,2.0\n1,3.0,0.004,-5.5\n",
    "pandas without names": ",0,1,2\n0,0.5,-1.25,2.0\n1,3.0,0.004,-5.5\n",
    "pandas without names or index": "0,1,2\n0.5,-1.25,2.0\n3.0,0.004,-5.5\n",
}


def table(folder, text, name="cloud.CSV"):
    (folder / name).write_bytes(text.encode())
    return folder / name


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_tables_as_people_save_them(tmp_path, spelling):
    assert read_surface(table(tmp_path, SPELLINGS[spelling])).points.tolist() == POINTS.tolist()


@pytest.mark.parametrize("text", ['"1,234.5",2,3', "1.234,5;2;3", "1\xa0234,5\t2\t3", "1'234.5 2 3"])
def test_thousands_separators_beside_a_decimal_mark(tmp_path, text):
    assert read_surface(table(tmp_path, text)).points.tolist() == [[1234.5, 2, 3]]


def test_only_named_columns_are_taken_for_normals(tmp_path):
    assert read_surface(table(tmp_path, "x y z nx ny nz\n1 2 3 0 1 0\n")).normals.tolist() == [[0, 1, 0]]
    assert read_surface(table(tmp_path, "1 2 3 0 1 0\n")).normals is None


def test_holes_are_dropped_and_counted(tmp_path):
    path = table(tmp_path, ",5,6\nnan,nan,nan\n1,2,3\ninf,0,0\n#N/A,1,1\n", "cloud.txt")
    file = read_surface_file(path, "mm")
    assert (file.surface.points.tolist(), file.dropped["dropped_non_finite"]) == ([[0.001, 0.002, 0.003]], 4)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(tmp_path, encoding):
    path = tmp_path / "cloud.txt"
    path.write_text("Maß\tx (µm)\ty (µm)\tz (µm)\nä\t1\t2\t3\n", encoding, newline="\r\n")
    np.testing.assert_allclose(read_surface(path).points, [[1e-6, 2e-6, 3e-6]])


@pytest.mark.parametrize(
    "header",
    [
        "X (mm),Y (mm),Z (mm)",
        "x_mm,y_mm,z_mm",
        "xmm,ymm,zmm",
        "X (mm) actual,Y (mm) actual,Z (mm) actual",
        "x/mm,y/mm,z/mm",
        "X in Millimeters,Y in Millimeters,Z in Millimeters",
        "x,y,z\n[mm],[mm],[mm]",
        "Units: mm\nx,y,z",
    ],
)
def test_a_unit_in_the_header_is_used_and_cannot_be_contradicted(tmp_path, header):
    path = table(tmp_path, f"{header}\n500,250,2000\n")
    assert read_surface(path).points.tolist() == read_surface(path, "mm").points.tolist() == [[0.5, 0.25, 2]]
    with pytest.raises(AnerfError, match="in mm, but truth_units is m"):
        read_surface_file(path, "m", role="truth")


def rows(values, labels=None):
    lines = [" ".join(map(str, row)) + "\n" for row in values]
    return (
        "".join(f"{label} {line}" for label, line in zip(labels, lines, strict=True))
        if labels
        else "".join(lines)
    )


def test_a_total_under_any_label_is_no_point(tmp_path):
    text = rows([*CLOUD, CLOUD.sum(0).round(3)], [*"abcdefghijkl", "合計"])
    assert (read_surface(table(tmp_path, text)).points == CLOUD).all()


@pytest.mark.parametrize(("count", "labels"), [(12, None), (5, "XYZ"), (24_000, None)])
def test_a_table_on_its_side(tmp_path, count, labels):
    cloud = np.resize(CLOUD, (count, 3))
    assert (read_surface(table(tmp_path, rows(cloud.T, labels))).points == cloud).all()


@pytest.mark.parametrize("suffix", [".txt", ".npy"])
@pytest.mark.parametrize("first", [np.arange(12) / 30, 1e9 + np.arange(12) // 2, np.arange(12) * 5 % 12])
def test_a_time_or_a_number_is_never_taken_for_x(tmp_path, first, suffix):
    path = tmp_path / f"log{suffix}"
    (np.save if suffix == ".npy" else np.savetxt)(path, np.column_stack([first, CLOUD]))
    with pytest.raises(AnerfError, match=r"row number or a time.*pred_columns=\[2,3,4\]"):
        read_surface_file(path, role="pred")
    assert (read_surface_file(path, columns=[2, 3, 4]).surface.points == CLOUD).all()


def test_a_sorted_cloud_with_colours_or_normals_is_not_doubted(tmp_path):
    cloud = np.sort(CLOUD, 0)
    for rest in ([9, 200, 31], [0.6, 0, 0.8], [1]):
        text = rows(np.hstack([cloud, np.tile(rest, (12, 1))]))
        assert (read_surface(table(tmp_path, text)).points == cloud).all()


def test_columns_by_name(tmp_path):
    path = table(tmp_path, "nom x,nom y,nom z,act x,act y,act z\n1,2,3,4,5,6\n")
    with pytest.raises(AnerfError, match=r"several sets.*'1,2,3,4,5,6'"):
        read_surface(path)
    assert read_surface_file(path, columns=["Act X", "act y", 6]).surface.points.tolist() == [[4, 5, 6]]
    with pytest.raises(AnerfError, match="not three of its 6 columns"):
        read_surface_file(path, columns=["x", 5, 6])


def test_scanners_formats(tmp_path):
    scans = f"5\n{rows(CLOUD[:5])}7\n{rows(CLOUD[5:])}"
    assert (read_surface(table(tmp_path, scans, "scans.pts")).points == CLOUD).all()
    with pytest.raises(AnerfError, match="cut short"):
        read_surface(table(tmp_path, scans.removesuffix(rows(CLOUD[-1:])), "scans.pts"))
    assert read_surface(table(tmp_path, "1 2 3 0 1 0\n", "a.xyzn")).normals.tolist() == [[0, 1, 0]]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("x,y,z\n", "three numbers a line"),
        ("1,2\n3,4\n", "three numbers a line"),
        ("1 2 3\n4 5", "line 2 has 2 of 3 columns"),
        ("1 2 3 255\n4 5 6", "line 2 has 3 of 4 columns"),
        ("1,2,3\n4,five,6\n", "line 2 has 'five'"),
        ("x,y,z\n1,two,3\n4,5,6\n", "line 2 has 'two'"),
        ("1,2,3\n#DIV/0!,5,6\n", "line 2 has '#DIV/0!'"),
        ("x\ty\tz\n" + "".join(f'"{i}"\t0.5\t0.5\t0.5\n' for i in (1, 2, 3)), "row number"),
        ("1,5;2;3\n1.234;2;3\n", "write a number like"),
        ("x,y,z\n0,5,1,5,2,5\n", "line 2 has 6 columns"),
        ("1,0.5,0.5,0.5\n2,0.1,0.2,0.3\n3,0.7,0.1,0.2\n", "row number"),
        ("time,a,b,c\n1.5,2,3,4\n", "does not name all"),
        ("id,x,y\n1,2,3\n", "does not name all"),
        ("a,b,c,d\n1.5,2,3,4\n", "none of its 4 columns"),
        ("0.3 0.1 0.2 0.5 0.4\n0.1 0.5 0.2 0.1 0.7\n0.9 0.2 0.1 0.3 0.6\n", "three rows"),
        ("x (mm),y (mm),z (m)\n1,2,3\n", "in m and mm"),
        ("x (km),y (km),z (km)\n1,2,3\n", "in km"),
        ("1,200\t35\t900\n", "thousands or decimals"),
        ("900.5,2,3\n1,200.5,2,3\n", "line 2 has 4 of 3 columns"),
        ("0 0 0\n0 0 0\n", "no finite points but"),
        ("1 200\t1 350\t2 900\n", "thousands separators"),
        ('x,y,z,note\n1,2,3,"open\n4,5,6,b\n', "not a table"),
        ("nan nan nan\n", "no finite points"),
        ("1 2 3\n" * 11, "over the limit of 10"),
    ],
)
def test_doubtful_tables_are_errors(tmp_path, text, reason):
    with pytest.raises(AnerfError, match=f"cloud.CSV.*{reason}"):
        read_surface(table(tmp_path, text), max_points=10)


def test_arrays_of_every_usual_shape(tmp_path):
    points = CLOUD
    records = np.rec.fromarrays(points.T, names="x,y,z")
    for values in (points, points.T, points.reshape(4, 3, 3), np.hstack([points, points]), records):
        np.save(tmp_path / "cloud.npy", values)
        assert (read_surface(tmp_path / "cloud.npy").points == points).all()


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (np.zeros((5, 2)), "shape"),
        (np.zeros((48, 64)), "shape"),
        (np.zeros((11, 3)), "over the limit"),
        (np.zeros((0, 3)), "no finite points"),
        (np.array([{"points": 1}]), "not an array of numbers"),
    ],
)
def test_other_arrays_are_errors(tmp_path, values, reason):
    np.save(tmp_path / "cloud.npy", values)
    with pytest.raises(AnerfError, match=f"cloud.npy.*{reason}"):
        read_surface(tmp_path / "cloud.npy", max_points=10)


def test_a_cut_array_is_an_error(tmp_path):
    path = tmp_path / "cloud.npy"
    np.save(path, POINTS)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(AnerfError, match=r"cloud\.npy.*cut short"):
        read_surface(path)
