"""`anerf train`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from anerf.errors import FailedRun
from anerf.findings import unless_failed, verdict_text
from anerf.runs.process import lasting_imports
from anerf.stages.request import Request

if TYPE_CHECKING:
    from anerf.stages.config import TrainConfig

_HEADLINES = ("surface_mm", "chamfer_mm", "p_10mm", "p_50mm", "psnr_off", "psnr_on", "wall_seconds")


def run(arguments: Sequence[str]) -> None:
    request = Request.resuming(arguments)
    print_summary(request.finished_metrics() or _train(request.config()))


def print_summary(metrics: dict[str, Any]) -> None:
    """Then raises `FailedRun`, if that is the verdict."""
    print("\n".join(f"{name:14}{metrics[name]:.3f}" for name in _HEADLINES if name in metrics))
    print(verdict_text(metrics))
    unless_failed(metrics)


def train_config(arguments: Sequence[str]) -> "TrainConfig":
    return Request.resuming(arguments).config()


def with_capture(config: "TrainConfig") -> "TrainConfig":
    """Without one, it is the demo scene."""
    if config.data.path is not None:
        return config
    with lasting_imports():
        from anerf.configs.recipes import DEMO, synth_recipe
        from anerf.synthesis.cache import rendered_capture
    return replace(config, data=replace(config.data, path=rendered_capture(synth_recipe(DEMO))))


def _train(config: "TrainConfig") -> dict[str, Any]:
    with lasting_imports():  # A finished run does without it.
        from anerf.pipeline import train_run
    try:
        return train_run(with_capture(config))
    except FailedRun as failure:  # Its figures are printed too.
        return failure.metrics
