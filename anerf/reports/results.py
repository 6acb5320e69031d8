"""The folder that an evaluation writes to."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from anerf.errors import require
from anerf.runs.files import atomic_path

RESULT_FILES = ("metrics.json", "report.html", "errors.ply", "scores.csv")
RUN_FILES = ("checkpoint.pt", "config.yaml")


def check_out_folder(out: Path, inputs: Collection[Path] = ()) -> None:
    """An evaluation may replace an earlier one's results, and nothing else. Call it before the work."""
    require(out.is_dir() or not out.exists(), f"{out} is a file: give a folder as out")
    taken = [out / name for name in RESULT_FILES if (out / name).exists()]
    for path in taken:
        is_input = any(other.exists() and path.samefile(other) for other in inputs)
        require(not is_input, f"{path} is an input, and would be overwritten: give another out")
    is_run = any((out / name).exists() for name in RUN_FILES)
    require(not is_run, f"{out} holds a run, whose own results would be overwritten: give another out")
    require(
        not taken or _is_evaluation(out / "metrics.json", "protocol"),
        f"{out} holds {taken and taken[0].name}, which no evaluation wrote: move it, or give another out",
    )


def check_out_folder_for_run(out: Path, surfaces: Collection[Path]) -> None:
    """Scoring a run also writes its `surfaces`, which may replace only those of another such score."""
    check_out_folder(out)
    for path in surfaces:
        require(
            not path.exists() or _is_evaluation(out / "metrics.json", "train_views"),
            f"{path} would be overwritten: move it, or give another out",
        )


def write_metrics(folder: Path, metrics: Mapping[str, Any]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with atomic_path(folder / "metrics.json") as partial:
        partial.write_text(json.dumps(metrics, indent=2) + "\n", encoding="utf-8")


def _is_evaluation(metrics: Path, key: str) -> bool:
    try:
        values = json.loads(metrics.read_bytes())
        return "anerf_version" in values["protocol"] and key in values
    except (OSError, ValueError, LookupError, TypeError):
        return False
