"""What markers said of a capture. A run keeps it, so that it never depends on finding them again."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from anerf.capture.records import read_record
from anerf.findings import Finding
from anerf.runs.files import atomic_path
from anerf.runs.settings import typed_config


@dataclass(frozen=True)
class MarkerPoses:
    dictionary: str
    count: int
    size: float  # The side of the black square, in metres.
    miss: float  # Of the median sighting, in pixels.
    findings: list[Finding]
    world_from_camera: dict[str, list[list[float]] | None]  # By labels such as "train/3"; None if left out.

    def __str__(self) -> str:
        return (
            f"from {self.count} markers of {self.dictionary}, {1000 * self.size:.2f} mm wide, "
            f"which fit to {self.miss:.2f} pixels"
        )

    def save(self, path: Path) -> None:
        with atomic_path(path) as partial:
            partial.write_text(json.dumps(asdict(self), indent=1) + "\n", encoding="utf-8")


def read_marker_poses(path: Path) -> MarkerPoses:
    return typed_config(MarkerPoses, read_record(path).values, prefix=f"{path}: ")
