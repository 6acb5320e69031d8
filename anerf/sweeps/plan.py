"""A sweep's folder: its runs, their logs, and for each study the list of its rows."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, Self

from anerf.errors import AnerfError, require
from anerf.runs.files import atomic_path
from anerf.runs.folder import RunFolder
from anerf.runs.settings import typed_config

PLAN_VERSION = 1

Status = Literal["finished", "failed", "unfinished"]


@dataclass(frozen=True)
class Row:
    labels: dict[str, Any]
    seed: int
    steps: int
    is_scored: bool  # Against a true surface.
    name: str  # It holds a hash of the scene and the settings, so studies share their common runs.
    out: str | None = None  # Only where the user chose the run's folder.
    cameras: int = 1  # The imagers of each view that the run is given.
    mesh: str | None = None  # Another method's file, which is scored in place of a run.

    def __str__(self) -> str:
        return " ".join(f"{key}={value}" for key, value in (self.labels | {"seed": self.seed}).items())


@dataclass(frozen=True)
class Plan:
    study: str
    question: str
    axes: list[str]  # The labels that plots run along.
    rows: list[Row]
    is_quick: bool = False

    def save(self, path: Path) -> None:
        with atomic_path(path) as partial:
            values = {"format_version": PLAN_VERSION, **asdict(self)}
            partial.write_text(json.dumps(values, indent=1) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> Self:
        require(path.exists(), f"{path} is missing: run that study first, or give its out= or quick=true")
        try:
            values = json.loads(path.read_bytes())
            version = values.pop("format_version")
            plan = typed_config(cls, values) if version == PLAN_VERSION else None
        except (ValueError, LookupError, TypeError, AttributeError, AnerfError) as error:
            raise AnerfError(f"{path} is damaged: delete it, and run the study again") from error
        require(plan, f"{path} has format version {version}: upgrade anerf")
        assert plan is not None
        return plan


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    def plan(self, study: str) -> Path:
        return self.path / study / "plan.json"

    def run(self, row: Row) -> RunFolder:
        return RunFolder(Path(row.out) if row.out else self.path / "runs" / row.name)

    def note(self, row: Row, kind: Literal["log", "failed", "lock", "poses.json"]) -> Path:
        return self.path / "logs" / f"{row.name}.{kind}"

    def status(self, row: Row) -> Status:
        if self.note(row, "failed").exists():
            return "failed"
        run = self.run(row)
        is_made = bool(row.mesh) or run.is_finished(row.steps)
        is_done = is_made and (not row.is_scored or "chamfer_mm" in run.stored_metrics())
        return "finished" if is_done else "unfinished"

    def failure(self, row: Row) -> str:
        return self.note(row, "failed").read_text(encoding="utf-8")

    def require_results(self, lacking: Sequence[Row], total: int) -> None:
        reasons = [
            f"\n  {row}: {self.failure(row) if self.status(row) == 'failed' else 'unfinished'}"
            for row in lacking[:10]
        ]
        cure = "running the sweep again retries them"
        require(not lacking, f"{len(lacking)} of {total} jobs have no result; {cure}:{''.join(reasons)}")

    def begin(self, plan: Plan, records: bool) -> None:
        """Makes the folders, and `records` the plan. The runs that failed last time get another try."""
        path = self.plan(plan.study)
        require(self.path.is_dir() or not self.path.exists(), f"{self.path} is a file: give out= a folder")
        require(
            not RunFolder(self.path).config.exists(), f"{self.path} is a run: give the sweep another out="
        )
        require(
            path.exists() or not any(path.parent.glob("[!.]*")),
            f"{path.parent} holds files that no sweep wrote: give another out=",
        )
        for folder in (path.parent, self.path / "logs"):
            folder.mkdir(parents=True, exist_ok=True)
        if records:
            plan.save(path)
        for row in plan.rows:
            self.note(row, "failed").unlink(missing_ok=True)
