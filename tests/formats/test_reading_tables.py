import numpy as np
import pytest

from anerf.errors import AnerfError
from anerf.formats.reading import read_surface, read_surface_counting_holes

POINTS = np.array([[0.5, -1.25, 2], [3, 0.004, -5.5]])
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
    "title and comments": "Scan 3 of 4, room 12, 2024\n\n# x y z\n0.5 -1.25 2\n# half way\n3 0.004 -5.5\n",
    "CloudCompare": "//X,Y,Z,R\n2\n0.5,-1.25,2,9\n3,0.004,-5.5,9\n",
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


def test_only_named_columns_are_taken_for_normals(tmp_path):
    assert read_surface(table(tmp_path, "x y z nx ny nz\n1 2 3 0 1 0\n")).normals.tolist() == [[0, 1, 0]]
    assert read_surface(table(tmp_path, "1 2 3 0 1 0\n")).normals is None


def test_holes_are_dropped_and_counted(tmp_path):
    path = table(tmp_path, ",5,6\nnan,nan,nan\n1,2,3\ninf,0,0\n#N/A,1,1\n", "cloud.txt")
    cloud, holes = read_surface_counting_holes(path, "mm", 100)
    assert (cloud.points.tolist(), holes) == ([[0.001, 0.002, 0.003]], 4)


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
        ("1,5;2;3\n1.234,5;2;3\n", "write a number like"),
        ("x,y,z\n0,5,1,5,2,5\n", "line 2 has 6 columns"),
        ("1,0.5,0.5,0.5\n2,0.1,0.2,0.3\n3,0.7,0.1,0.2\n", "row number"),
        ("nan nan nan\n", "no finite points"),
        ("1 2 3\n" * 11, "over the limit of 10"),
    ],
)
def test_doubtful_tables_are_errors(tmp_path, text, reason):
    with pytest.raises(AnerfError, match=f"cloud.CSV.*{reason}"):
        read_surface(table(tmp_path, text), max_points=10)


def test_arrays_of_every_usual_shape(tmp_path):
    points = np.arange(60).reshape(20, 3)
    records = np.rec.fromarrays(points.T, names="x,y,z")
    for values in (points, points.T, points.reshape(4, 5, 3), np.hstack([points, points]), records):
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
