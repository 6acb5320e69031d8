"""All that `anerf train` is told. configs/train.yaml holds the defaults, and explains each."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anerf.capture.config import DataConfig
from anerf.errors import require
from anerf.evaluation.protocol import ScoringProtocol
from anerf.models.density.activenerf_config import ActiveNerfConfig
from anerf.models.density.paper_config import PaperConfig
from anerf.runs.settings import flattened, plain_config
from anerf.runs.tracking import NoLogger, WandbLogger
from anerf.stages.hardware import Hardware
from anerf.stages.surfaces import ExtractConfig
from anerf.training.objective import Method
from anerf.training.surface import SurfaceConfig


@dataclass(frozen=True)
class Schedule:
    steps: int
    checkpoints: int

    def __post_init__(self) -> None:
        require(self.steps >= 1, "train.steps must be 1 or more")
        require(self.checkpoints >= 1, "train.checkpoints must be 1 or more")


@dataclass(frozen=True)
class ScoreConfig:
    truth: bool
    train_views: int

    def __post_init__(self) -> None:
        require(self.train_views >= 1, "score.train_views must be 1 or more")


@dataclass(frozen=True)
class TrainConfig(Hardware):
    out: Path | None
    seed: int
    data: DataConfig
    model: SurfaceConfig | ActiveNerfConfig | PaperConfig
    train: Schedule
    extract: ExtractConfig
    score: ScoreConfig
    protocol: ScoringProtocol
    logger: NoLogger | WandbLogger

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.seed >= 0, "seed must be 0 or more")

    @property
    def method(self) -> Method[Any]:
        return self.model

    def settings(self) -> dict[str, Any]:
        """All that decides the result, beside the capture."""
        return {
            key: value for key, value in flattened(plain_config(self)).items() if not is_circumstance(key)
        }

    def default_out(self) -> Path:
        """A folder for this capture and these settings alone, so that the same command resumes."""
        assert self.data.path is not None
        digest = hashlib.sha256(json.dumps([str(self.data.path), self.settings()]).encode()).hexdigest()[:8]
        return Path("runs", f"{self.data.path.name}-{digest}").resolve()


def is_circumstance(key: str) -> bool:
    """Whether a key says only where and how a run is carried out, so that it may change on resuming."""
    return key.split(".")[0] in ("out", "device", "backend", "threads", "logger", "score") or key in (
        "data.path",  # A capture may move: its digest says whether it is the same one.
        "train.checkpoints",
        "model.cuda.tinycudann",
        "model.cuda.nerfacc",
    )
