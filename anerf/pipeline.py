"""Capture → train → extract → score."""

import logging
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from anerf.capture.fingerprint import fingerprint
from anerf.capture.of_run import capture_location, capture_to_train_on, keep_with_run, reopen_capture
from anerf.capture.types import CaptureFiles, Split
from anerf.errors import require
from anerf.findings import unless_failed
from anerf.geometry.open3d_import import require_open3d
from anerf.preflight.stage import LoadedCapture
from anerf.reports.results import check_out_folder_for_run
from anerf.runs.folder import RunFolder
from anerf.runs.origin import Origin, continued, require_same_capture, require_same_model
from anerf.runs.process import Stopwatch
from anerf.runs.settings import is_circumstance, plain_config, with_changes
from anerf.runs.tracking import tracking
from anerf.stages.config import TrainConfig
from anerf.stages.fitting import Fitting, TrainedRun, load_run, stored_corrections
from anerf.stages.hardware import Hardware, require_room_to_extract
from anerf.stages.previews import Previewer
from anerf.stages.products import write_products, write_views
from anerf.stages.registry import origin_of, source_digest
from anerf.stages.request import announced, finished_metrics
from anerf.stages.scoring import load_references, score_run

logger = logging.getLogger(__name__)


def train_run(config: TrainConfig) -> dict[str, Any]:
    """Trains on `config.data.path`, or resumes. Fills the run folder and returns the metrics.

    Raises `FailedRun` if that is the verdict.
    """
    folder = RunFolder(config.out or config.default_out())
    config = replace(config, out=folder.path)
    assert config.data.path is not None
    if finished := finished_metrics(folder, plain_config(config), source_digest(type(config.model))):
        return unless_failed(finished)
    device = config.prepare()
    config.extract.check(has_level_set=config.method.has_level_set)
    stopwatch = Stopwatch()
    with stopwatch("load"):
        capture = capture_to_train_on(
            folder.path, config.data.path, config.data, needs_on=config.model.active
        )
        with ThreadPoolExecutor() as pool:  # The images are decoded while the scorer's library loads.
            loading = pool.submit(LoadedCapture.of, capture, config.data, config.model.active)
            hashing = pool.submit(fingerprint, capture)
            if capture.truth is not None and config.score.truth:
                require_open3d()
        loaded, origin = loading.result(), origin_of(type(config.model), hashing.result())
        references = load_references(loaded, config, config.score.truth)
    views = loaded.splits["train"]
    logger.info("%d views of %s, on %s with %s kernels", len(views), capture.folder, device, config.backend)

    with folder.locked(), ThreadPoolExecutor() as pool:
        _check_folder(folder, config, origin)
        pool.submit(references.prepare_truth)
        with stopwatch("set-up"):
            fitting = Fitting(config, loaded, folder, device, origin)
        if folder.is_finished(config.train.steps):  # It has no origin, so only its checkpoint could tell.
            return unless_failed(announced(folder))
        folder.write_config(plain_config(config))
        keep_with_run(folder.path, capture, config.data)
        with tracking(config.logger, folder.path, plain_config(config)) as tracker:
            run = fitting.run(tracker, Previewer(references))
            products = write_products(run, views, folder, stopwatch)
            results = score_run(run, products, references, folder.path, stopwatch)
            tracker.log_results(results.metrics, results.images, products.cloud.points)
    logger.info("wrote %s", folder.path)
    return unless_failed(results.metrics)


def evaluate_run(
    path: Path,
    protocol: Mapping[str, Any],
    extract: Mapping[str, Any],
    capture: Path | None,
    out: Path | None,
    hardware: Hardware,
    plugin: Path | None = None,
) -> dict[str, Any]:
    """Extracts and scores a checkpoint again, into `out` or else its own folder.

    `protocol` and `extract` hold any settings to change from the run's own.
    """
    run = load_run(RunFolder(path), hardware, plugin)
    scoring = replace(run.config.protocol, **protocol)
    extraction = with_changes(run.config.extract, extract)
    require_room_to_extract(run.model.scene, extraction)
    folder = RunFolder(out or path)
    if folder.path == path:
        require(
            (scoring, extraction) == (run.config.protocol, run.config.extract),
            f"{path} keeps the results of its own protocol and extraction: give out=DIR for others",
        )
    else:
        check_out_folder_for_run(folder.path, folder.products)
    run = replace(run, config=replace(run.config, extract=extraction, protocol=scoring))
    stopwatch = Stopwatch()
    with stopwatch("load"):
        loaded = LoadedCapture.of(_capture_of(run, path, capture), run.config.data, run.config.model.active)
        references = load_references(loaded, run.config, with_truth=True)
    source = references.capture.folder
    require(
        not folder.path.is_relative_to(source) or not out, f"{out} is inside the capture: give another out="
    )
    require(
        references.truth is not None or "chamfer_mm" not in folder.stored_metrics(),
        f"{source} has no truth.ply, so the run's scores would be lost: restore it, or give out=DIR",
    )
    origin = origin_of(type(run.config.model), fingerprint(references.capture))
    if folder.path == path:
        _check_inputs(run, path, origin, loaded)
    # An older run gains no origin, as nothing says which model made it.
    checkpoint = replace(
        run.checkpoint,
        origin=run.checkpoint.origin and continued(run.checkpoint.origin, origin),
        corrections=stored_corrections(run.checkpoint, loaded).to_plain(),
    )
    with folder.locked():
        run = replace(run, checkpoint=checkpoint)
        products = write_products(run, loaded.splits["train"], folder, stopwatch)
        return score_run(run, products, references, folder.path, stopwatch).metrics


def render_run(
    path: Path,
    split: Split,
    downscale: int | None,
    capture: Path | None,
    out: Path | None,
    hardware: Hardware,
    plugin: Path | None = None,
) -> Path:
    """Writes off, on, depth and normal images of every view in a split, and returns their folder."""
    run = load_run(RunFolder(path), hardware, plugin)
    files = _capture_of(run, path, capture)
    require(files.splits[split], f"{files.folder} has no {split} views: choose another split")
    out = out or path / "renders" / split
    require(not out.is_relative_to(files.folder), f"{out} is inside the capture: give another out=")
    downscale = downscale or run.config.data.downscale
    sizes = [min(view.camera.intrinsics.width, view.camera.intrinsics.height) for view in files.splits[split]]
    require(downscale <= min(sizes), f"data.downscale={downscale} leaves no pixels: lower it")
    write_views(run, files.splits[split], split, downscale, out)
    return out


def _check_folder(folder: RunFolder, config: TrainConfig, origin: Origin) -> None:
    """Refuses one that holds the settings or the results of another run. `Fitting` checks the checkpoint."""
    stored = folder.stored_metrics()
    # Until there are results, how to extract and score them may still be corrected.
    unused = () if stored else ("extract.", "protocol.")
    folder.check_belongs_to(plain_config(config), lambda key: is_circumstance(key) or key.startswith(unused))
    if earlier := stored.get("origin"):
        require_same_model(folder.path, earlier, origin)
        require_same_capture(folder.path, earlier["capture"] == origin["capture"], config.data.path)
    require(
        earlier or not stored or folder.checkpoint.exists(),
        f"{folder.path} holds results, but no checkpoint.pt to say of what: give another out=",
    )


def _check_inputs(run: TrainedRun, folder: Path, origin: Origin, capture: LoadedCapture) -> None:
    """A run's own results may be replaced only by those of the same model on the same images."""
    if earlier := run.checkpoint.origin:
        require_same_model(folder, earlier, origin)
        is_same = earlier["capture"] == origin["capture"]
    else:
        is_same = capture.digest == run.checkpoint.capture_digest
    require_same_capture(folder, is_same, capture.files.folder)


def _capture_of(run: TrainedRun, folder: Path, moved_to: Path | None) -> CaptureFiles:
    assert run.config.data.path is not None
    path = capture_location(folder, run.config.data.path, moved_to)
    capture = reopen_capture(folder, path, run.config.data, needs_on=run.config.model.active)
    require(
        run.was_trained_on(capture),
        f"{path} has other cameras than the run's: give its capture as data.path=",
    )
    return capture
