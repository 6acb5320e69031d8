"""The rig that was found for a capture without poses. A run keeps it, so that it is never sought again."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from anerf.adjustment.optics import Optics
from anerf.capture.records import read_record
from anerf.findings import Finding
from anerf.runs.files import atomic_path
from anerf.runs.settings import typed_config


@dataclass(frozen=True)
class FoundRig:
    dictionary: str  # Of the markers; empty if there are none.
    count: int
    size: float  # The side of the black square, in metres.
    miss: float  # Of the median sighting, in pixels.
    findings: list[Finding]
    world_from_camera: dict[str, list[list[float]] | None]  # By labels such as "train/3"; None if left out.
    optics: Optics = field(default_factory=Optics)
    velocities: dict[str, list[float]] = field(default_factory=dict)  # Likewise, of a recording's frames.
    size_doubt: float = 0.0  # The standard deviation of any length, as a share of it.

    def __str__(self) -> str:
        if not self.count:
            return f"from matched depth, with lengths good to {self.size_doubt:.2%}"
        return (
            f"from {self.count} markers of {self.dictionary}, {1000 * self.size:.2f} mm wide, "
            f"which fit to {self.miss:.2f} pixels"
        )

    def save(self, path: Path) -> None:
        with atomic_path(path) as partial:
            partial.write_text(json.dumps(asdict(self), indent=1) + "\n", encoding="utf-8")


def read_found_rig(path: Path) -> FoundRig:
    return typed_config(FoundRig, read_record(path).values, prefix=f"{path}: ")
