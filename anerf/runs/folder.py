"""A run folder: its files, and who may write to them."""

import json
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
from anerf.runs.settings import flattened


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
    def calibration(self) -> Path:
        return self.path / "calibration.json"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.json"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def products(self) -> list[Path]:
        return [self.mesh, self.points, self.pattern, self.calibration]

    def is_complete(self) -> bool:
        return all(path.exists() for path in (*self.products, self.metrics, self.report))

    def stored_metrics(self) -> dict[str, Any]:
        """Empty if there are none to read."""
        try:
            return dict(json.loads(self.metrics.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return {}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock when its process dies, so kill -9 leaves none behind."""
        require(self.path.is_dir() or not self.path.exists(), f"{self.path} is a file: give out= a folder")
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
            lock.release()

    def check_belongs_to(self, config: dict[str, Any], may_differ: Callable[[str], bool]) -> None:
        """Refuses a folder that holds anything but a run of this config."""
        if not self.config.exists():
            require(
                not any(self.path.glob("[!.]*")),
                f"{self.path} holds files but is not a run: give out= a new or empty folder",
            )
            return
        try:
            stored = yaml.safe_load(self.config.read_bytes())
        except yaml.YAMLError as error:
            raise AnerfError(f"{self.config} is not valid YAML: restore it, or give another out=") from error
        require(isinstance(stored, dict), f"{self.config} is not a run's config: give another out=")
        old, new = flattened(migrated_config(stored)), flattened(config)
        changed = [
            f"{key} was {old.get(key)}, not {new.get(key)}"
            for key in new | old
            if old.get(key) != new.get(key) and not may_differ(key)
        ]
        require(
            not changed,
            f"{self.path} holds a run with another config ({'; '.join(changed[:3])}): give another out=",
        )

    def write_config(self, config: dict[str, Any]) -> None:
        with atomic_path(self.config) as partial:
            partial.write_text(yaml.safe_dump(config, sort_keys=False, allow_unicode=True), encoding="utf-8")
