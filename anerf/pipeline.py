"""Capture → train → extract → score."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from anerf.capture.reading import find_capture, load_views
from anerf.capture.selection import select_views, with_projector
from anerf.capture.types import CaptureFiles, Split
from anerf.errors import require
from anerf.evaluation.protocol import ScoringProtocol
from anerf.geometry.surface import Surface
from anerf.geometry.writing import write_ply
from anerf.reports.results import check_out_folder
from anerf.runs.folder import RunFolder
from anerf.runs.process import Stopwatch
from anerf.runs.settings import plain_config
from anerf.runs.tracking import tracking
from anerf.stages.config import TrainConfig, is_circumstance
from anerf.stages.fitting import Fitting, TrainedRun, load_run
from anerf.stages.hardware import Hardware
from anerf.stages.pictures import pattern_picture, write_png, write_views
from anerf.stages.scoring import load_references, score_run
from anerf.stages.surfaces import extract_surfaces

logger = logging.getLogger(__name__)


def train_run(config: TrainConfig) -> dict[str, Any]:
    """Trains on `config.data.path`, or resumes. Fills the run folder and returns the metrics."""
    assert config.data.path is not None
    folder = RunFolder(config.out or config.default_out())
    config = replace(config, out=folder.path)
    device = config.prepare()
    stopwatch = Stopwatch()
    with stopwatch("load"):
        capture = _find_capture(config.data.path, config)
        views = load_views(select_views(capture.splits["train"], config.data.views), config.data.downscale)
        references = load_references(capture, config)
    logger.info("%d views of %s, on %s with %s kernels", len(views), capture.folder, device, config.backend)

    with folder.locked():
        folder.check_belongs_to(plain_config(config), may_differ=is_circumstance)
        with stopwatch("set-up"):
            fitting = Fitting(config, views, folder, device)
        with tracking(config.logger, folder.path, plain_config(config)) as tracker:
            run = fitting.run(tracker)
            with stopwatch("extract"):
                mesh, cloud = _write_surfaces(run, folder)
            results = score_run(run, mesh, cloud, references, config.protocol, folder.path, stopwatch)
            tracker.log_results(results.metrics, results.images, cloud.points)
    logger.info("wrote %s", folder.path)
    return results.metrics


def evaluate_run(
    path: Path, protocol: ScoringProtocol, capture: Path | None, out: Path | None, hardware: Hardware
) -> dict[str, Any]:
    """Extracts and scores a checkpoint again, into `out` or else its own folder."""
    run = load_run(RunFolder(path), hardware)
    folder = RunFolder(out or path)
    if folder.path == path:
        require(protocol == run.config.protocol, f"{path} was scored by another protocol: give out=DIR")
    else:
        check_out_folder(folder.path)
    stopwatch = Stopwatch()
    with stopwatch("load"):
        references = load_references(_capture_of(run, capture), run.config)
    with folder.locked():
        with stopwatch("extract"):
            mesh, cloud = _write_surfaces(run, folder)
        return score_run(run, mesh, cloud, references, protocol, folder.path, stopwatch).metrics


def render_run(
    path: Path,
    split: Split,
    downscale: int | None,
    capture: Path | None,
    out: Path | None,
    hardware: Hardware,
) -> Path:
    """Writes off, on, depth and normal images of every view in a split, and returns their folder."""
    run = load_run(RunFolder(path), hardware)
    files = _capture_of(run, capture)
    require(files.splits[split], f"{files.folder} has no {split} views: choose another split")
    out = out or path / "renders" / split
    require(not out.is_relative_to(files.folder), f"{out} is inside the capture: give another out=")
    write_views(run, files.splits[split], downscale or run.config.data.downscale, out)
    return out


def _find_capture(path: Path, config: TrainConfig) -> CaptureFiles:
    capture = find_capture(path)
    projector = config.data.projector
    splits = {
        name: [with_projector(view, projector) for view in views] for name, views in capture.splits.items()
    }
    return replace(capture, splits=splits)


def _capture_of(run: TrainedRun, moved_to: Path | None) -> CaptureFiles:
    path = moved_to or run.config.data.path
    assert path is not None
    require(moved_to or path.is_dir(), f"the run's capture is no longer at {path}: give it as data.path=")
    capture = _find_capture(path, run.config)
    require(
        run.was_trained_on(capture),
        f"{path} has other cameras than the run's: give its capture as data.path=",
    )
    return capture


def _write_surfaces(run: TrainedRun, folder: RunFolder) -> tuple[Surface, Surface]:
    mesh, cloud = extract_surfaces(run.model, run.config.extract)
    write_ply(folder.mesh, mesh)
    write_ply(folder.points, cloud)
    write_png(folder.pattern, pattern_picture(run))
    return mesh, cloud
