import numpy as np
import trimesh

from anerf.geometry.camera import Camera, Intrinsics, look_at
from anerf.geometry.surface import Surface
from anerf.reports.study import write_study
from anerf.reports.study_meshes import mesh_figure
from anerf.reports.study_plots import study_figure
from anerf.reports.study_tables import settings_of

LABELS = ["scene", "model", "baseline_m"]
RECORDS = [
    {"scene": "a", "model": model, "baseline_m": baseline, "surface_mm": error / baseline}
    | {"seed": 0, "status": "finished", "steps": 1, "masks": "none", "run": ""}
    for model, error in (("ours", 1), ("$theirs$", 2))
    for baseline in (0.5, 0.1)
]


def ball(radius):
    mesh = trimesh.creation.icosphere(3, radius)
    return Surface(np.array(mesh.vertices), np.array(mesh.faces))


def test_a_plot_has_units_and_names_only_what_differs():
    page = study_figure(settings_of(RECORDS, LABELS), ["baseline_m"], "surface_mm")
    [panel] = page.axes
    assert (panel.get_xlabel(), panel.get_ylabel()) == ("Baseline (m)", "Surface error (mm)")
    assert [text.get_text() for text in page.legends[0].texts] == ["ours", r"\$theirs\$"]
    assert [list(line.get_ydata()) for line in panel.lines] == [[10, 2], [20, 4]]


def test_a_plot_is_vectors_in_a_font_that_publishers_take(tmp_path):
    write_study(tmp_path, "study", "", "", RECORDS, LABELS, ["baseline_m"], {})
    pdf = (tmp_path / "surface_mm.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf and b"/Subtype /Image" not in pdf


def test_a_swollen_mesh_is_red_and_a_shrunken_one_blue_on_one_scale():
    pose = Camera(Intrinsics.from_fov(1, 1, 1), look_at(np.array([0.3, 0, 0.1]), np.zeros(3)))
    meshes = [("swollen", ball(0.052)), ("shrunken", ball(0.048)), ("close", ball(0.0501))]
    page = mesh_figure(meshes, ball(0.05), [pose])
    assert [panel.texts[0].get_text() for panel in page.axes[:4]] == ["Truth", "swollen", "shrunken", "close"]
    maps = [panel.images[0].get_array() for panel in page.axes[5:8]]
    swollen, shrunken, close = (np.mean(image[..., 0] - image[..., 2]) for image in maps)
    assert swollen > 1.3 * close > 0 > -0.1 > shrunken
    assert len(mesh_figure(meshes, None, [pose]).axes) == 3


def test_numbers_are_drawn_to_scale_and_names_evenly():
    def places(values):
        records = [RECORDS[0] | {"baseline_m": value} for value in values]
        [panel] = study_figure(settings_of(records, LABELS), ["baseline_m"], "surface_mm").axes
        return panel.get_xscale(), list(panel.lines[0].get_xdata())

    assert places([0.1, 0.2, 0.7]) == ("linear", [0.1, 0.2, 0.7])
    assert places([4, 16, 100]) == ("log", [4, 16, 100]) and places([0, 0.01, 1])[0] == "symlog"
    assert places(["stripes", "dots"]) == ("linear", [0, 1])
