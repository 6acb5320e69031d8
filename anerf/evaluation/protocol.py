"""Every choice that changes a score. Each result records it."""

import math
from dataclasses import dataclass, field

from anerf.errors import require

ALIGNMENTS = ("none", "icp", "global")


@dataclass(frozen=True)
class ScoringProtocol:
    """Lengths are in metres. configs/protocol/default.yaml has the same defaults, and explains each."""

    voxel: float = 0.003
    thresholds: list[float] = field(default_factory=lambda: [0.01, 0.05])
    fscore_thresholds: list[float] = field(default_factory=lambda: [0.001, 0.002, 0.005, 0.01])
    box: list[float] | None = None
    align: str = "none"
    align_scale: bool = False
    align_distance: float | None = None
    min_samples: int = 300_000
    max_samples: int = 2_000_000
    seed: int = 0
    check_units: bool = True

    def __post_init__(self) -> None:
        lengths = {
            "voxel": [self.voxel],
            "thresholds": self.thresholds,
            "fscore_thresholds": self.fscore_thresholds,
            "align_distance": [] if self.align_distance is None else [self.align_distance],
        }
        for key, values in lengths.items():
            require(
                all(0 < value < math.inf for value in values), f"protocol.{key} must be above 0, in metres"
            )
        box = self.box
        require(
            box is None
            or (len(box) == 6 and all(-math.inf < box[i] <= box[i + 3] < math.inf for i in range(3))),
            "protocol.box must be [xmin,ymin,zmin,xmax,ymax,zmax], in metres",
        )
        require(self.align in ALIGNMENTS, f"protocol.align must be one of {', '.join(ALIGNMENTS)}")
        require(
            self.align != "none" or not self.align_scale,
            "protocol.align_scale needs a registration: add protocol.align=icp or protocol.align=global",
        )
        require(
            0 < self.min_samples <= self.max_samples <= 20_000_000,
            "protocol.min_samples must be from 1 to protocol.max_samples, and that at most 20000000",
        )
        require(self.seed >= 0, "protocol.seed must be 0 or more")
