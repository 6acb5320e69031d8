"""Runs `anerf` as a user would, in a process of its own, and prints tables."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from anerf.errors import FailedRun

ROOT = Path(__file__).parents[1]


_ENTRY = """
import sys
from anerf.cli.main import main
status = main()
from anerf.runs.process import peak_memory_gb
print("peak GB", peak_memory_gb(), file=sys.stderr)
sys.exit(status)
"""


class Command(NamedTuple):
    printed: str
    seconds: float  # From start to exit.
    silence: float  # The longest time without a sign of progress.
    gigabytes: float  # At its peak, without the processes that it starts.


def anerf(*arguments: str, source: Path = ROOT, variables: Mapping[str, str] | None = None) -> Command:
    """`source` holds the package."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(source), *sys.path]), **(variables or {})}
    command, times, said = [sys.executable, "-P", "-c", _ENTRY, *arguments], [time.perf_counter()], b""
    with tempfile.TemporaryFile("w+") as output:
        with subprocess.Popen(
            command, bufsize=0, env=environment, stdout=output, stderr=subprocess.PIPE
        ) as job:
            while job.stderr and (more := job.stderr.read(1 << 16)):
                said += more
                times.append(time.perf_counter())
        times.append(time.perf_counter())
        if job.returncode not in (0, FailedRun.EXIT_STATUS):  # A failed run has its scores too.
            raise SystemExit(f"anerf {' '.join(arguments)} failed:\n{said[-2000:].decode(errors='replace')}")
        output.seek(0)
        silence = max(later - earlier for earlier, later in pairwise(times))
        return Command(
            output.read(), times[-1] - times[0], silence, float(said.rpartition(b"peak GB")[2].split()[0])
        )


def train(capture: Path, out: Path, *overrides: str, source: Path = ROOT) -> dict[str, Any]:
    """The run's metrics, with `command_seconds`. A run that this has finished before is only read."""
    timing = out / ".command_seconds"
    if not timing.exists():
        timing.write_text(
            str(anerf("train", f"data.path={capture}", f"out={out}", *overrides, source=source).seconds)
        )
    return json.loads((out / "metrics.json").read_bytes()) | {"command_seconds": float(timing.read_text())}


def print_header(*columns: str) -> None:
    print()
    print_row(columns)
    print_row(["---"] * len(columns))


def print_row(cells: Sequence[object]) -> None:
    texts = [f"{cell:.3g}" if isinstance(cell, float) and cell < 1000 else _whole(cell) for cell in cells]
    print(f"| {' | '.join(texts)} |", flush=True)


def _whole(cell: object) -> str:
    return "" if cell is None else f"{cell:.0f}" if isinstance(cell, float) else str(cell)
