"""`anerf check`. It runs the preflight that `anerf train` would, and draws the capture."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2

from anerf.capture.config import DataConfig
from anerf.capture.reading import find_capture
from anerf.configs import load_config
from anerf.configs.arguments import quote_paths
from anerf.errors import AnerfError, require
from anerf.findings import Finding
from anerf.preflight.checks import Diagnosis
from anerf.preflight.checks.summary import summarise
from anerf.preflight.rig.corrections import Refinement
from anerf.preflight.stage import LoadedCapture, run_preflight
from anerf.reports.capture import write_camera_plot, write_contact_sheet

PATH_KEYS = ("data.path", "data.calibration", "out")


@dataclass(frozen=True)
class CheckedModel:
    active: bool
    refine: Refinement


@dataclass(frozen=True)
class CheckConfig:
    data: DataConfig
    model: CheckedModel
    out: Path | None
    threads: int | None

    def __post_init__(self) -> None:
        require(self.threads is None or self.threads >= 1, "threads must be 1 or more")


def run(arguments: Sequence[str]) -> None:
    config = load_config(CheckConfig, "check", quote_paths(arguments, PATH_KEYS))
    data = config.data
    if data.path is None:
        raise AnerfError("say which capture to check, with data.path=SCENE")
    out = config.out or Path("runs", f"check-{data.path.name}").resolve()
    require(out.is_dir() or not out.exists(), f"{out} is a file: give out= a folder")
    cv2.setNumThreads(config.threads or -1)  # Views are loaded on as many.
    if config.threads:  # For torch, which is loaded only if the first shape needs it.
        os.environ["OMP_NUM_THREADS"] = str(config.threads)
    capture = LoadedCapture.of(find_capture(data.path, data, config.model.active), data, config.model.active)
    findings, bounds = list[Finding](), data.bounds()

    def show(diagnosis: Diagnosis) -> None:
        findings.extend(diagnosis.findings)
        for name, value in summarise(capture.files, diagnosis, data, capture.active).items():
            _print_row(name, value)

    out.mkdir(parents=True, exist_ok=True)
    try:
        found = run_preflight(capture, config.model.refine, show=show)
        findings, bounds = found.corrections.findings, bounds or found.solid.tight_bounds()
        for note in (one for one in findings if one.check == "projector" and not (one.done or one.is_fault)):
            _print_row("projector", note.message)
        low, high = (corner.round(3).tolist() for corner in bounds.corners[[0, -1]])
        _print_row("bounds", f"{low} to {high} m" + ", on a table" * (found.solid.table is not None))
    finally:  # The pictures help most where the capture is refused.
        labelled = {f"{split}/{view.name}": view for split, views in capture.splits.items() for view in views}
        faulty = {
            label for finding in findings if finding.is_fault or finding.done for label in finding.views
        }
        write_contact_sheet(out / "contact_sheet.png", labelled, faulty)
        write_camera_plot(out / "cameras.png", labelled, faulty, bounds)
        _print_row("pictures", f"cameras.png and contact_sheet.png in {out}")
    if any(finding.is_fault for finding in findings):
        print("training would go on, but with these faults its verdict cannot be good")
    else:
        print(
            "training would correct these faults"
            if any(finding.done for finding in findings)
            else "no faults found"
        )


def _print_row(name: str, value: str) -> None:
    print(f"{name:12}{value}", flush=True)
