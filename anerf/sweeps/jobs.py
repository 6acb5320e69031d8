"""One run of a sweep. Each command has its own process, so that not even a crash ends the sweep."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from anerf.capture.config import ReadingConfig
from anerf.configs.arguments import split_off
from anerf.errors import AnerfError, FailedRun
from anerf.runs.files import atomic_path
from anerf.runs.folder import RunFolder
from anerf.runs.settings import is_circumstance
from anerf.sweeps.plan import Row, SweepFolder
from anerf.sweeps.slots import Slot
from anerf.sweeps.study import IN_SCENE, Point


@dataclass(frozen=True)
class Job:
    row: Row
    point: Point
    reading: ReadingConfig
    device: str
    threads: int | None
    score: Callable[[Path, RunFolder], None] | None = None  # Given the capture, in place of training.
    settings: dict[str, Any] | None = None  # Where the user chose the folder, and so it may hold others.


def run_job(job: Job, sweep: SweepFolder, slot: Slot, trains: bool = True) -> None:
    """Renders, trains or resumes, as far as is still needed. A failure is recorded, not raised."""
    row = job.row
    with FileLock(sweep.note(row, "lock")):  # Another study may want the same run.
        # In a folder of the user's choosing, only `anerf train` can tell whose run it is.
        if sweep.status(row) == "finished" and row.out is None:
            return
        sweep.note(row, "failed").unlink(missing_ok=True)
        try:
            _do(job, sweep, slot, trains)
        except (AnerfError, OSError) as error:
            with atomic_path(sweep.note(row, "failed")) as partial:
                partial.write_text(str(error), encoding="utf-8", errors="backslashreplace")


def _do(job: Job, sweep: SweepFolder, slot: Slot, trains: bool) -> None:
    point, log, run = job.point, sweep.note(job.row, "log"), sweep.run(job.row).path
    threads = f"threads={job.threads or len(slot.cores) or 'null'}"
    capture = point.capture or Path(_anerf(["synth", threads, *point.synth], log, slot).rstrip("\n"))
    if not trains:
        return
    if job.score:
        job.score(capture, sweep.run(job.row))
        return
    if job.settings:  # `anerf train` would take over a stored run's, and the row would be mislabelled.
        sweep.run(job.row).check_belongs_to(job.settings, is_circumstance)
    noise = []
    if point.pose_noise:
        from anerf.capture.reading import find_capture
        from anerf.sweeps.pose_noise import write_noisy_poses

        views = find_capture(capture, job.reading, needs_on=False).splits["train"]
        write_noisy_poses(sweep.note(job.row, "poses.json"), views, point.pose_noise, job.row.seed)
        noise = [f"data.calibration={sweep.note(job.row, 'poses.json')}"]
    train = [word.replace(IN_SCENE, f"={capture}/") for word in point.train]
    _anerf(["train", *train, *noise, threads, f"data.path={capture}", f"out={run}"], log, slot)
    if sweep.status(job.row) != "finished":  # It was trained earlier, with score.truth=false.
        plugin = split_off(point.train, ["plugin"])[0]
        _anerf(["eval", *plugin, threads, f"data.path={capture}", f"run={run}"], log, slot)


def _anerf(arguments: list[str], log: Path, slot: Slot) -> str:
    """Runs a command of this very anerf, wherever it was imported from, and returns its output."""
    search = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | slot.environment() | {"PYTHONPATH": os.pathsep.join(search)}
    command = [sys.executable, "-P", "-m", "anerf", *arguments]

    # Slurm sends these before it requeues a job. They are the launcher's to answer, and no failure.
    warnings = [number for number in (signal.SIGTERM, signal.SIGUSR2) if callable(signal.getsignal(number))]

    def prepare() -> None:
        slot.confine()
        for number in warnings:
            signal.signal(number, signal.SIG_IGN)

    with log.open("ab") as messages:
        start = messages.tell()
        done = subprocess.run(
            command,
            stdout=subprocess.PIPE,
            stderr=messages,
            env=environment,
            preexec_fn=prepare if slot.cores or warnings else None,
            check=False,
        )
    if done.returncode not in (0, FailedRun.EXIT_STATUS):  # Any verdict is a result, and keeps its row.
        raise AnerfError(_reason(done.returncode, log.read_bytes()[start:].decode(errors="replace")))
    return os.fsdecode(done.stdout)


def _reason(status: int, messages: str) -> str:
    with suppress(ValueError):
        return f"killed by {signal.Signals(-status).name}"
    last_line = messages.strip().splitlines()[-1:]
    return "".join(last_line).rpartition("anerf: ")[2] or f"exit status {status}"
