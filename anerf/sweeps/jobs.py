"""One run of a sweep. Each command has its own process, so that not even a crash ends the sweep."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

import anerf
from anerf.errors import AnerfError
from anerf.runs.files import atomic_path
from anerf.sweeps.plan import Row, SweepFolder
from anerf.sweeps.slots import Slot


@dataclass(frozen=True)
class Job:
    row: Row
    train: list[str]
    capture: Path | None
    synth: list[str]  # Used if there is no capture.
    pose_noise: float = 0.0


def run_job(job: Job, sweep: SweepFolder, slot: Slot, trains: bool = True) -> None:
    """Renders, trains or resumes, as far as is still needed. A failure is recorded, not raised."""
    row, log = job.row, sweep.note(job.row, "log")
    with FileLock(sweep.note(row, "lock")):  # Another study may want the same run.
        # In a folder of the user's choosing, only `anerf train` can tell whose run it is.
        if sweep.status(row) == "finished" and row.out is None:
            return
        try:
            threads = [f"threads={len(slot.cores)}"] if slot.cores else []
            capture = job.capture or Path(_anerf(["synth", *job.synth, *threads], log, slot).rstrip("\n"))
            if trains:
                places = [f"data.path={capture}", f"out={sweep.run(row).path}"]
                _anerf(
                    ["train", *job.train, *_noisy_poses(job, capture, sweep), *threads, *places], log, slot
                )
            sweep.note(row, "failed").unlink(missing_ok=True)
        except (AnerfError, OSError) as error:
            with atomic_path(sweep.note(row, "failed")) as partial:
                partial.write_text(str(error), encoding="utf-8", errors="backslashreplace")


def _noisy_poses(job: Job, capture: Path, sweep: SweepFolder) -> list[str]:
    if not job.pose_noise:
        return []
    from anerf.capture.reading import find_capture
    from anerf.sweeps.pose_noise import write_noisy_poses

    path = sweep.note(job.row, "poses.json")
    write_noisy_poses(path, find_capture(capture).splits["train"], job.pose_noise, job.row.seed)
    return [f"data.calibration={path}"]


def _anerf(arguments: list[str], log: Path, slot: Slot) -> str:
    """Runs a command of this very anerf, wherever it was imported from, and returns its output."""
    search = [str(Path(anerf.__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | slot.environment() | {"PYTHONPATH": os.pathsep.join(search)}
    command = [sys.executable, "-P", "-m", "anerf", *arguments]

    def prepare() -> None:
        slot.confine()
        # Slurm sends these before it requeues a job. They are the launcher's to answer, and no failure.
        for warning in (signal.SIGTERM, signal.SIGUSR2):
            if callable(signal.getsignal(warning)):
                signal.signal(warning, signal.SIG_IGN)

    with log.open("ab") as messages:
        start = messages.tell()
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=messages, env=environment, preexec_fn=prepare, check=False
        )
    if done.returncode:
        raise AnerfError(_reason(done.returncode, log.read_bytes()[start:].decode(errors="replace")))
    return os.fsdecode(done.stdout)


def _reason(status: int, messages: str) -> str:
    with suppress(ValueError):
        return f"killed by {signal.Signals(-status).name}"
    last_line = messages.strip().splitlines()[-1:]
    return "".join(last_line).rpartition("anerf: ")[2] or f"exit status {status}"
