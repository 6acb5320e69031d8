"""All that `anerf train` is told. configs/train.yaml holds the defaults, and explains each."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from anerf.capture.config import DataConfig
from anerf.errors import require
from anerf.evaluation.protocol import ScoringProtocol
from anerf.runs.files import short_hash
from anerf.runs.settings import flattened, is_circumstance, plain_config, typed_config
from anerf.runs.tracking import NoLogger, WandbLogger
from anerf.stages.hardware import Hardware
from anerf.stages.registry import STOCK_MODELS, model_class, source_digest
from anerf.stages.surfaces import ExtractConfig
from anerf.training.objective import Method


@dataclass(frozen=True)
class Schedule:
    steps: int
    checkpoints: int
    start_from: Path | None = None

    def __post_init__(self) -> None:
        require(self.steps >= 1, "train.steps must be 1 or more")
        require(self.checkpoints >= 1, "train.checkpoints must be 1 or more")


@dataclass(frozen=True)
class ScoreConfig:
    truth: bool
    train_views: int
    previews: int

    def __post_init__(self) -> None:
        require(self.train_views >= 1, "score.train_views must be 1 or more")
        require(0 <= self.previews <= 100, "score.previews must be from 0 to 100")


@dataclass(frozen=True)
class TrainConfig(Hardware):
    out: Path | None
    seed: int
    data: DataConfig
    model: Method
    train: Schedule
    extract: ExtractConfig
    score: ScoreConfig
    protocol: ScoringProtocol
    logger: NoLogger | WandbLogger

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.seed >= 0, "seed must be 0 or more")

    @classmethod
    def from_plain(cls, values: dict[str, Any], plugin: Path | None = None) -> Self:
        schema: type[Any] = model_class(values["model"].get("name"), plugin)
        return typed_config(cls, values | {"model": typed_config(schema, values["model"], "model.")})

    @property
    def method(self) -> Method[Any]:
        return self.model

    def settings(self) -> dict[str, Any]:
        """All that decides the result, beside the capture."""
        flat = flattened(plain_config(self))
        code = {} if self.model.name in STOCK_MODELS else {"source": source_digest(type(self.model))}
        return {
            key: value
            for key, value in flat.items()
            if not is_circumstance(key) and (key, value) != ("train.start_from", None)
        } | code

    def default_out(self) -> Path:
        """A folder for this capture and these settings alone, so that the same command resumes."""
        assert self.data.path is not None
        digest = short_hash([str(self.data.path), self.settings()])
        return Path("runs", f"{self.data.path.name}-{digest}").resolve()
