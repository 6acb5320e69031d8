"""`anerf train` and `anerf export`, from Python."""

import logging
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from anerf.capture.arrays import Capture
from anerf.capture.of_run import STORED_CAPTURE
from anerf.cli.train import with_capture
from anerf.errors import require
from anerf.findings import unless_failed, verdict_text
from anerf.library import Reconstruction
from anerf.runs.folder import RunFolder
from anerf.runs.settings import is_circumstance, plain_config
from anerf.stages.request import Request

if TYPE_CHECKING:
    from anerf.results.closing import Part


def reconstruct(capture: Capture | Path | str | None, out: Path | str, *overrides: str) -> Reconstruction:
    """Trains into the run folder `out`, or resumes there. `overrides` are those of `anerf train`.

    Without a `capture`, it is that of the run in `out`, or of the one to start from, or else the demo scene.
    Raises `FailedRun` if that is the verdict, and logs a warning if it is `doubtful`.
    """
    folder = RunFolder(Path(out).expanduser().resolve())
    path = folder.path / STORED_CAPTURE if isinstance(capture, Capture) else capture
    request = Request.resuming(
        [*overrides, *[f"data.path={path}"] * (path is not None), f"out={folder.path}"]
    )
    if isinstance(capture, Capture):
        config = plain_config(request.config())
        with folder.locked():
            folder.check_belongs_to(config, may_differ=is_circumstance)
            _store(capture, folder)
    if not (metrics := request.finished_metrics()):
        from anerf.pipeline import train_run  # It loads torch, which a finished run does without.

        metrics = train_run(with_capture(request.config()))
    if metrics.get("verdict") == "doubtful":
        logging.getLogger(__name__).warning("%s", verdict_text(metrics))
    unless_failed(metrics)
    return Reconstruction(folder.path, request.plugin)


def export(run: Reconstruction | Path | str, out: Path | str, *overrides: str) -> "Part":
    """Writes the run's object to `out` as a closed solid. `overrides` are those of `anerf export`."""
    from anerf.cli.export import export_config
    from anerf.stages.export import export_run

    folder = run.folder if isinstance(run, Reconstruction) else run
    part = export_run(export_config([*overrides, f"run={folder}", f"out={out}"]))[0]
    if part.doubt:
        logging.getLogger(__name__).warning("%s: %s", out, part.doubt)
    return part


def _store(capture: Capture, folder: RunFolder) -> None:
    """Replaces a stored capture only as long as nothing was trained on it."""
    stored = folder.path / STORED_CAPTURE
    with TemporaryDirectory(dir=folder.path, prefix=".partial-") as scratch:
        fresh = Path(scratch, STORED_CAPTURE)
        capture.save(fresh)
        if stored.exists() and (folder.checkpoint.exists() or folder.metrics.exists()):
            require(_are_equal(fresh, stored), f"{folder.path} holds a run on other arrays: give another out")
            return
        shutil.rmtree(stored, ignore_errors=True)
        fresh.rename(stored)


def _are_equal(first: Path, second: Path) -> bool:
    """`transforms.json` lists every file, so if it is equal, `second` has no others that matter."""
    twins = [(path, second / path.relative_to(first)) for path in first.rglob("*") if path.is_file()]
    return all(twin.is_file() and path.read_bytes() == twin.read_bytes() for path, twin in twins)
