"""`anerf eval`, as a user types it."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import trimesh

from anerf.cli.eval import EvalConfig
from anerf.cli.main import main
from anerf.configs import load_config
from anerf.evaluation import ScoringProtocol
from anerf.formats.parts import METRES_PER_UNIT
from anerf.formats.reading import MAX_POINTS
from anerf.formats.writing import write_ply

QUICK = ["protocol.min_samples=5000", "protocol.max_samples=5000"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, square):
    monkeypatch.chdir(tmp_path)
    Path("origin.xyz").write_text("0 0 0\n")
    Path("near.xyz").write_text("0.03 0 0\n")
    write_ply(Path("truth.ply"), square(0.05))


@pytest.fixture
def anerf_eval(capsys):
    def run(*arguments, fails=False):
        status = main(["eval", *arguments, *QUICK])
        printed = capsys.readouterr()
        assert status == int(fails), printed.err
        return printed.err if fails else json.loads(printed.out or "{}")

    return run


@pytest.fixture
def capture(camera_at):
    """Two views from above, in the RealSense layout."""
    for number, camera in enumerate([camera_at(0, 0, 1), camera_at(0.2, 0, 1)]):
        view = Path(f"scene/train/{number}")
        view.mkdir(parents=True)
        pose = camera.world_from_camera.copy()
        pose[:3, 3] *= 1000
        np.save(view / "trans.npy", pose)
        for name in ("img_ir_on.png", "img_ir_off.png"):
            iio.imwrite(view / name, np.zeros((48, 64), np.uint8))
    np.save("cam_intr.npy", camera.intrinsics.matrix)
    np.save("light_point.npy", [26.0, 0, 0])
    return Path("scene")


def make_run(name, mesh, views):
    Path(name).mkdir()
    write_ply(Path(name, "mesh.ply"), mesh)
    Path(name, "config.yaml").write_text(f"data:\n  path: {Path('scene').resolve()}\n")
    Path(name, "metrics.json").write_text(json.dumps({"train_views": views}))


def test_the_command_and_the_api_have_the_same_defaults():
    config = load_config(EvalConfig, "eval")
    assert (config.protocol, config.max_points) == (ScoringProtocol(), MAX_POINTS)


def test_files_are_scored_without_torch():
    script = "import sys; from anerf.cli.main import main; sys.exit(main() or 'torch' in sys.modules)"
    Path("scan (2), é.TXT").write_text("0;0;2,5\nnan;nan;nan\n")
    arguments = ["pred=scan (2), é.TXT", "pred_units=mm", "truth=truth.ply", "out=2024_01_05", *QUICK]
    printed = subprocess.run(
        [sys.executable, "-c", script, "eval", *arguments], capture_output=True, check=True
    )
    metrics = json.loads(printed.stdout)
    assert metrics["accuracy_mm"] == pytest.approx(2.5)
    assert metrics["inputs"]["pred"]["dropped_non_finite"] == 1
    assert json.loads(Path("2024_01_05/metrics.json").read_text()) == metrics
    assert {path.name for path in Path("2024_01_05").iterdir()} == {
        "metrics.json",
        "report.html",
        "errors.ply",
    }


def test_a_capture_s_cameras_crop(anerf_eval, capture, square):
    write_ply(Path("wall.ply"), square(1))
    metrics = anerf_eval("pred=wall.ply", "truth=wall.ply", f"data.path={capture}")
    assert 0.12 < metrics["scored"]["truth_points"] / 5000 < 0.19
    assert metrics["protocol"]["cameras"] == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run=.", "truth=origin.xyz"], "mesh.ply truth="),
        (["pred=near.xyz"], "give pred=FILE truth=FILE"),
        (["pred=near.xyz", "truth=origin.xyz", "run=."], "give pred=FILE truth=FILE"),
        (["pred=gone.ply", "truth=origin.xyz", "out=new"], "gone.ply: there is no such file"),
        (["pred=near.xyz", "truth=origin.xyz", "protocol.voxels=1"], "voxels"),
        (["pred=near.xyz", "truth=origin.xyz", "protocol.voxel=-1"], "protocol.voxel must be above 0"),
        (["pred=near.xyz", "truth=origin.xyz", "out=near.xyz"], "is a file"),
        (["pred=truth.ply", "truth=truth.ply", "pred_units=mm"], "truth.ply: the prediction spans"),
        (["pred=.", "truth=origin.xyz"], "out=DIR"),
    ],
)
def test_faults_are_short_messages_and_write_nothing(anerf_eval, arguments, message):
    assert message in anerf_eval(*arguments, fails=True)
    assert len(list(Path().iterdir())) == 3


@pytest.mark.parametrize(
    ("pred", "truth", "keys", "cure"),
    [
        ("m.ply", "in.stl", "", "truth_units=in"),
        ("m.ply", "in.stl", "truth_units=mm", "truth_units=in"),
        ("m.ply", "mm.stl", "", "truth_units=mm"),
        ("m.stl", "cm.ply", "", "truth_units=cm"),
        ("mm.ply", "mm.stl", "truth_units=mm", "pred_units=mm"),
        ("mm.ply", "mm.ply", "", "pred_units= and truth_units="),
        ("in.ply", "in.stl", "", "pred_units= and truth_units="),
        ("m.ply", "mm.stl", "protocol.align=icp protocol.align_scale=true", "truth_units="),
        ("m.stl", "m.stl", "", None),
        ("mm.ply", "in.stl", "pred_units=mm truth_units=in", None),
    ],
)
def test_no_score_is_off_by_a_unit(anerf_eval, pred, truth, keys, cure):
    for name, grown in ((f"p_{pred}", 0.0002), (f"t_{truth}", 0)):
        box = trimesh.creation.box(np.array([0.06, 0.04, 0.03]) + grown)
        box.apply_scale(1 / METRES_PER_UNIT[Path(name).stem[2:]]).export(name)
    said = anerf_eval(f"pred=p_{pred}", f"truth=t_{truth}", *keys.split(), fails=bool(cure))
    assert cure in said if cure else said["surface_mm"] == pytest.approx(0.1, abs=0.001)


def test_only_an_earlier_evaluation_is_overwritten(anerf_eval, square):
    pair = ["pred=near.xyz", "truth=origin.xyz"]
    assert anerf_eval(*pair, "out=scores") == anerf_eval(*pair, "out=scores")
    assert "is an input" in anerf_eval("pred=scores/errors.ply", "truth=origin.xyz", "out=scores", fails=True)
    make_run("run", square(0.05), ["0"])
    assert "holds a run" in anerf_eval(*pair, "out=run", fails=True)
    Path("report.html").write_text("mine")
    assert "no evaluation wrote" in anerf_eval(*pair, "out=.", fails=True)
    assert Path("report.html").read_text() == "mine"


def test_a_folder_becomes_one_csv_and_a_bad_file_costs_only_its_row(anerf_eval):
    Path("=1+1.xyz").write_text("0.01 0 0\n")
    Path("truth.ply").write_bytes(Path("truth.ply").read_bytes()[:-5])
    for _ in range(2):  # The second time, its own scores.csv lies among the predictions.
        assert "truth.ply: it is cut short" in anerf_eval("pred=.", "truth=origin.xyz", "out=.", fails=True)
    rows = list(csv.DictReader(Path("scores.csv").read_text().splitlines()))
    assert [(row["file"], row["chamfer_mm"], row["protocol.voxel"]) for row in rows] == [
        ("'=1+1.xyz", "10.0", "0.003"),
        ("near.xyz", "30.0", "0.003"),
        ("truth.ply", "", ""),
    ]
    assert "cut short" in rows[2]["error"]


def test_folders_are_paired_by_name(anerf_eval):
    for folder in ("pred", "true"):
        Path(folder).mkdir()
    for name, x in (("a", 0.01), ("b", 0.05)):
        np.save(f"pred/{name}.npy", [[x, 0, 0]])
        Path(f"true/{name}.csv").write_text(f"{2 * x},0,0\n")
    anerf_eval("pred=pred", "truth=true", "out=scores")
    results = json.loads(Path("scores/metrics.json").read_text())["results"]
    assert {row["file"]: row["chamfer_mm"] for row in results} == pytest.approx({"a.npy": 10, "b.npy": 50})


def test_two_runs_on_disjoint_views_are_compared(anerf_eval, capture, square):
    make_run("even", square(0.05), ["0", "2"])
    make_run("odd", square(0.05, 0.0004), ["1"])
    make_run("all", square(0.05), ["0", "1", "2"])
    assert anerf_eval("run=even", "against=odd")["agreement_mean_mm"] == pytest.approx(0.4, abs=1e-4)
    assert "both trained on 0, 2" in anerf_eval("run=even", "against=all", fails=True)
    assert "finished run" in anerf_eval("run=even", "against=scene", fails=True)
    capture.rename("moved")
    assert "give it as data.path" in anerf_eval("run=even", "against=odd", fails=True)
    anerf_eval("run=even", "against=odd", "data.path=moved", "out=both")
    assert "agreement_median_mm" in Path("both/report.html").read_text(encoding="utf-8")
