"""`anerf eval`. Only scoring a checkpoint loads torch."""

import json
import logging
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anerf.capture.config import Layout, MarkersConfig, Orientation, ReadingConfig
from anerf.capture.conventions import PoseConvention
from anerf.capture.reading import find_capture
from anerf.configs import load_config
from anerf.configs.arguments import quote_paths
from anerf.errors import AnerfError, require
from anerf.evaluation import Evaluation, ScoringProtocol, score_files, score_folder
from anerf.evaluation.agreement import agreement_of_runs
from anerf.geometry.camera import Camera
from anerf.kernels import Backend
from anerf.reports.page import write_report
from anerf.reports.results import RESULT_FILES, check_out_folder, write_metrics
from anerf.reports.tables import write_csv
from anerf.runs.folder import RunFolder

logger = logging.getLogger(__name__)

PATH_KEYS = ("plugin", "pred", "truth", "match", "run", "against", "data.path", "data.calibration", "out")


@dataclass(frozen=True)
class CaptureConfig:
    path: Path | None
    layout: Layout | None
    calibration: Path | None
    poses: PoseConvention
    undo_applied_transform: bool
    markers: MarkersConfig
    orientation: Orientation | None

    def cameras(self) -> list[Camera]:
        if self.path is None:
            return []
        reading = ReadingConfig(
            layout=self.layout,
            poses=self.poses,
            undo_applied_transform=self.undo_applied_transform,
            calibration=self.calibration,
            markers=self.markers,
            orientation=self.orientation,
            masks=False,
        )
        return [view.camera for view in find_capture(self.path, reading, needs_on=False).splits["train"]]


@dataclass(frozen=True)
class EvalConfig:
    protocol: ScoringProtocol
    pred: Path | None
    truth: Path | None
    pred_units: str | None
    truth_units: str | None
    pred_columns: list[int | str] | None
    truth_columns: list[int | str] | None
    match: str
    max_points: int
    run: Path | None
    plugin: Path | None
    against: Path | None
    data: CaptureConfig
    out: Path | None
    extract: dict[str, Any]
    device: str
    backend: Backend
    threads: int | None


def run(arguments: Sequence[str]) -> None:
    config = load_config(EvalConfig, "eval", quote_paths(arguments, PATH_KEYS))
    require(
        config.run is None
        or config.data
        == CaptureConfig(config.data.path, None, None, PoseConvention(), True, MarkersConfig(), None),
        "a run's capture is read as it was for training: of the data. keys, give only data.path",
    )
    match config.pred, config.truth, config.run, config.against:
        case Path() as pred, Path() as truth, None, None if pred.is_dir():
            _score_folder(pred, truth, config)
        case Path() as pred, Path() as truth, None, None:
            _check_out(config, pred, truth)
            evaluation = score_files(pred, truth, config.protocol, **_file_options(config))
            _publish(evaluation, f"{pred.name} against {truth.name}", config.out)
        case None, None, Path() as first, Path() as second:
            _check_out(config)
            evaluation = agreement_of_runs(first, second, config.protocol, config.data.path)
            _publish(evaluation, f"Agreement of {first.name} with {second.name}", config.out)
        case None, None, Path() as folder, None:
            from anerf.cli.train import print_summary
            from anerf.pipeline import evaluate_run
            from anerf.stages.hardware import Hardware

            hardware = Hardware(config.device, config.backend, config.threads)
            typed = {argument.partition("=")[0].lstrip("+") for argument in arguments}
            protocol = {
                key: value for key, value in vars(config.protocol).items() if f"protocol.{key}" in typed
            }
            metrics = evaluate_run(
                folder, protocol, config.extract, config.data.path, config.out, hardware, config.plugin
            )
            print_summary(metrics)
        case None, Path() as truth, Path() as folder, None:
            raise AnerfError(
                "run= and truth= conflict, as a run is scored against its capture's truth.ply. To score its "
                f"mesh against this file, give pred={shlex.quote(str(RunFolder(folder).mesh))} "
                f"truth={shlex.quote(str(truth))}, with protocol.align=global unless they share a frame"
            )
        case _:
            raise AnerfError(
                "give pred=FILE truth=FILE, or run=RUN, or run=A against=B: see `anerf eval --help`"
            )


def _score_folder(pred: Path, truth: Path, config: EvalConfig) -> None:
    out = config.out
    if out is None:
        raise AnerfError(f"{pred} is a folder, which is scored into a CSV: say where, with out=DIR")
    _check_out(config, truth)
    own_results = [out / name for name in RESULT_FILES]
    rows = score_folder(
        pred, truth, config.protocol, match=config.match, ignore=own_results, **_file_options(config)
    )
    failures = [row["error"] for row in rows if "error" in row]
    require(len(failures) < len(rows), "\n".join([f"nothing in {pred} could be scored:", *failures]))
    metrics = {"results": rows, "protocol": next(row["protocol"] for row in rows if "protocol" in row)}
    write_metrics(out, metrics)
    write_csv(out / "scores.csv", rows)
    write_report(out, f"{pred.name} against {truth.name}", metrics)
    logger.info("scored %d of %d files into %s", len(rows) - len(failures), len(rows), out / "scores.csv")
    require(not failures, "\n".join(["these have an error in place of a score:", *failures]))


def _file_options(config: EvalConfig) -> dict[str, Any]:
    keys = ("pred_units", "truth_units", "pred_columns", "truth_columns", "max_points")
    return {key: getattr(config, key) for key in keys} | {"cameras": config.data.cameras()}


def _check_out(config: EvalConfig, *inputs: Path) -> None:
    if config.out is not None:
        check_out_folder(config.out, inputs)


def _publish(evaluation: Evaluation, title: str, out: Path | None) -> None:
    try:
        if out is not None:
            write_metrics(out, evaluation.metrics)
            write_report(out, title, evaluation.metrics, evaluation.errors)
            logger.info("wrote %s", out / "report.html")
    finally:  # A full disk must not cost the figures, nor a closed pipe the files.
        print(json.dumps(evaluation.metrics, indent=2), flush=True)
