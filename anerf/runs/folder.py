"""A run folder: its files, and who may write to them."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from anerf.errors import AnerfError, require
from anerf.runs.files import atomic_path
from anerf.runs.migration import migrated_config
from anerf.runs.origin import UNRECORDED
from anerf.runs.settings import differences
from anerf.runs.source import anerf_code

_BEGUN_BY = "begun_by"  # In config.yaml, beside the settings. Runs that anerf 0.1.0 began lack it.


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.pt"

    @property
    def curves(self) -> Path:
        return self.path / "curves.csv"

    @property
    def mesh(self) -> Path:
        return self.path / "mesh.ply"

    @property
    def points(self) -> Path:
        return self.path / "points.ply"

    @property
    def pattern(self) -> Path:
        return self.path / "pattern.png"

    @property
    def preview(self) -> Path:
        return self.path / "preview.png"

    @property
    def calibration(self) -> Path:
        return self.path / "calibration.json"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.json"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def source(self) -> Path:
        return self.path / "source"

    @property
    def products(self) -> list[Path]:
        return [self.mesh, self.points, self.pattern, self.calibration]

    def is_finished(self, steps: int) -> bool:
        is_complete = all(path.exists() for path in (*self.products, self.report))
        return is_complete and self.stored_metrics().get("steps") == steps

    def stored_config(self) -> dict[str, Any]:
        """With the keys of the anerf that wrote it. Empty if there is none to read."""
        try:
            return migrated_config(yaml.safe_load(self.config.read_bytes()))
        except (OSError, yaml.YAMLError, LookupError, TypeError, AttributeError):
            return {}

    def release(self) -> str:
        """Of the anerf that began this run."""
        return str(self.stored_config().get(_BEGUN_BY, UNRECORDED)).partition("+")[0]

    def stored_metrics(self) -> dict[str, Any]:
        """Empty if there are none to read."""
        try:
            return dict(json.loads(self.metrics.read_bytes()))
        except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
            return {}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock when its process dies, so kill -9 leaves none behind."""
        require(self.path.is_dir() or not self.path.exists(), f"{self.path} is a file: give out= a folder")
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout as error:
            raise AnerfError(
                f"another process is using {self.path}: wait for it, or give another out="
            ) from error
        try:
            yield
        finally:
            if is_new and set(self.path.glob("*")) <= {Path(lock.lock_file)}:  # A refusal leaves no folder.
                shutil.rmtree(self.path, ignore_errors=True)
            lock.release()

    def check_belongs_to(self, config: dict[str, Any], may_differ: Callable[[str], bool]) -> None:
        """Refuses a folder that holds anything but a run of this config."""
        if not self.config.exists():
            require(
                not any(self.path.glob("[!.]*")),
                f"{self.path} holds files but is not a run: give out= a new or empty folder",
            )
            return
        require(
            self.stored_config(), f"{self.config} is not a run's config: restore it, or give another out="
        )
        changed = differences(self.stored_config(), config, may_differ)
        require(
            not changed,
            f"{self.path} holds a run with another config ({'; '.join(changed[:3])}): give another out=",
        )

    def write_config(self, config: dict[str, Any]) -> None:
        begun_by = self.stored_config().get(_BEGUN_BY) if self.config.exists() else anerf_code()
        config = config | {_BEGUN_BY: begun_by} if begun_by else config
        with atomic_path(self.config) as partial:
            partial.write_text(yaml.safe_dump(config, sort_keys=False, allow_unicode=True), encoding="utf-8")


def pattern_file(first: Path, emitter: int) -> Path:
    """pattern.png, pattern_2.png, and so on."""
    return first.with_stem(f"{first.stem}_{emitter + 1}") if emitter else first
