"""`anerf check`. It never loads torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2

from anerf.capture.config import DataConfig
from anerf.capture.reading import find_capture, load_views
from anerf.capture.selection import select_views
from anerf.configs import load_config
from anerf.configs.arguments import quote_paths
from anerf.errors import AnerfError, require
from anerf.preflight.checks import diagnose
from anerf.preflight.checks.summary import find_bounds, summarise
from anerf.reports.capture import write_camera_plot, write_contact_sheet

PATH_KEYS = ("data.path", "data.calibration", "out")


@dataclass(frozen=True)
class CheckConfig:
    data: DataConfig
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
    capture = find_capture(data.path, data)
    chosen = {**capture.splits, "train": select_views(capture.splits["train"], data.views)}
    views = {split: load_views(files, data.downscale) for split, files in chosen.items()}
    diagnosis = diagnose(views, capture.convention, data.ignore_checks, known=capture.findings)
    for name, value in summarise(capture, diagnosis, data).items():
        _print_row(name, value)

    faulty = {label for fault in diagnosis.faults for label in fault.views}
    out.mkdir(parents=True, exist_ok=True)
    write_contact_sheet(out / "contact_sheet.png", diagnosis.views, faulty)
    bounds, origin = find_bounds(diagnosis, data.box) or (None, None)
    if bounds is not None:
        low, high = (corner.round(3).tolist() for corner in bounds.corners[[0, -1]])
        _print_row("bounds", f"{low} to {high} m, from {origin}")
    write_camera_plot(out / "cameras.png", diagnosis.views, faulty, bounds)
    _print_row("pictures", f"cameras.png and contact_sheet.png in {out}")
    diagnosis.require_sound()
    print("no faults found")


def _print_row(name: str, value: str) -> None:
    print(f"{name:12}{value}", flush=True)
