"""Runs `anerf` as a user would, in a process of its own, and prints tables."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from anerf.errors import FailedRun

ROOT = Path(__file__).parents[1]


def anerf(
    *arguments: str, source: Path = ROOT, variables: Mapping[str, str] | None = None
) -> tuple[str, float]:
    """What the command printed, and its seconds from start to exit. `source` holds the package."""
    entry = "import sys; from anerf.cli.main import main; sys.exit(main())"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(source), *sys.path]), **(variables or {})}
    start = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-P", "-c", entry, *arguments], env=environment, capture_output=True, text=True
    )
    if result.returncode not in (0, FailedRun.EXIT_STATUS):  # A failed run has its scores too.
        raise SystemExit(f"anerf {' '.join(arguments)} failed:\n{result.stderr[-2000:]}")
    return result.stdout, time.perf_counter() - start


def train(capture: Path, out: Path, *overrides: str, source: Path = ROOT) -> dict[str, Any]:
    """The run's metrics, with `command_seconds`. A run that this has finished before is only read."""
    timing = out / ".command_seconds"
    if not timing.exists():
        timing.write_text(
            str(anerf("train", f"data.path={capture}", f"out={out}", *overrides, source=source)[1])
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
