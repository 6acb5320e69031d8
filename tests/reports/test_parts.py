import csv

import numpy as np
import pytest
import trimesh

from anerf.geometry.camera import Camera, Intrinsics, look_at
from anerf.geometry.sampling import surface_area
from anerf.geometry.surface import Surface
from anerf.reports import thinning
from anerf.reports.pictures import shaded_picture
from anerf.reports.tables import write_csv

_BALL = trimesh.creation.icosphere(5)
BALL = Surface(np.array(_BALL.vertices), np.array(_BALL.faces))


def test_a_shaded_ball_has_its_outline_and_is_lit_from_above_left():
    camera = Camera(Intrinsics(100, 100, 40, 30, 96, 64), look_at(np.array([5.0, 0, 0]), np.zeros(3)))
    picture = shaded_picture(BALL, camera)
    rows, columns = np.nonzero(picture < 255)
    assert (columns.mean(), rows.mean()) == pytest.approx((40, 30), abs=0.1)
    assert len(rows) == pytest.approx(np.pi * 100**2 / 24, rel=0.05)
    assert picture[20, 30] > 2 * int(picture[40, 50])
    inside_out = Surface(BALL.points, BALL.faces[:, ::-1])
    assert np.abs(shaded_picture(inside_out, camera).astype(int) - picture).max() <= 1


@pytest.mark.parametrize("faces", [BALL.faces, None])
def test_thinning_keeps_the_shape_and_its_values(monkeypatch, faces):
    monkeypatch.setattr(thinning, "MAX_FACES", 3000)
    monkeypatch.setattr(thinning, "MAX_POINTS", 1500)
    thin, values = thinning.thin_for_page(Surface(BALL.points, faces), BALL.points[:, 2])
    np.testing.assert_allclose(values, thin.points[:, 2])
    assert 700 < len(values) <= 1500
    if faces is not None:
        assert surface_area(thin) == pytest.approx(4 * np.pi, rel=0.02)


def test_names_never_become_formulas_and_numbers_stay_numbers(tmp_path):
    names = ["=A1", "+a", "-a", "@a", "\t=a", 'a,"b"\nc', "é"]
    write_csv(tmp_path / "scores.csv", [{"file": name, "fit": {"shift": -1.5}} for name in names])
    with (tmp_path / "scores.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)
    assert header == ["file", "fit.shift"]
    assert rows == [[name, -1.5] for name in ("'=A1", "'+a", "'-a", "'@a", "'\t=a", 'a,"b"\nc', "é")]
