import json

import imageio.v3 as iio
import numpy as np
import pytest
import trimesh

from anerf import FailedRun, reconstruct
from anerf.cli.main import main
from tests.tiny import RUN, write_ball


def test_a_failed_run_keeps_its_files_and_says_so_every_way(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr("anerf.results.verdict._TRIAL_STEPS", 0)
    monkeypatch.chdir(tmp_path)
    scene, out, generator = write_ball(tmp_path / "ball"), tmp_path / "run0", np.random.default_rng(0)
    for view in (scene / "train").iterdir():  # Other dots in every view.
        off = iio.imread(view / "img_ir_off.png")
        dots = np.kron(generator.random((14, 17)), np.ones((3, 3)))[:40, :50]
        iio.imwrite(view / "img_ir_on.png", off + np.uint8(120 * dots * (off > 0)))

    for _ in ("trained", "finished"):
        assert main(["train", *RUN, f"data.path={scene}", f"out={out}"]) == 3
        *_, finding, last = capfd.readouterr().out.splitlines()
        assert last.startswith("verdict: failed") and "projector" in finding
    assert main(["eval", f"run={out}", "backend=torch"]) == 3
    assert capfd.readouterr().out.splitlines()[-2:] == [finding, last]
    metrics = json.loads((out / "metrics.json").read_bytes())
    with pytest.raises(FailedRun, match="verdict: failed") as failure:
        reconstruct(scene, out, *RUN)
    assert failure.value.metrics == metrics and metrics["surface_mm"] > 0

    vertices = trimesh.load(out / "mesh.ply", process=False).metadata["_ply_raw"]["vertex"]["data"]
    assert vertices["uncertainty_mm"].mean() == pytest.approx(metrics["expected_error_mm"], rel=0.5)
    assert "Verdict: failed" in (out / "report.html").read_text(encoding="utf-8")

    assert main(["train", "-m", *RUN, f"data.path={scene}", "out=run${seed}"]) == 0
    header, _, row = capfd.readouterr().out.splitlines()[:3]
    cells = {name.strip(): cell.strip() for name, cell in zip(header.split("|"), row.split("|"), strict=True)}
    assert cells["verdict"] == "failed" and float(cells["surface_mm"]) > 0


@pytest.mark.parametrize(
    ("setting", "cure"),
    [("model.size.resolution=512", "resolution"), ("extract.subdivisions=4", "subdivisions")],
)
def test_a_grid_too_large_for_memory_is_refused_before_training(tmp_path, monkeypatch, capfd, setting, cure):
    monkeypatch.setattr("anerf.stages.hardware.usable_memory", lambda: 20_000_000)
    arguments = ["train", *RUN, f"data.path={write_ball(tmp_path / 'ball')}", f"out={tmp_path / 'run'}"]
    assert main([*arguments, setting, "model.size.finest_cell=0"]) == 1
    assert capfd.readouterr().err.rstrip().endswith(cure)
    assert main(arguments) == 0
