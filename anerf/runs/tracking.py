"""Sends a run to Weights & Biases, if and only if the user asks."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal
from uuid import uuid4

import numpy as np
from jaxtyping import Float

from anerf.errors import require

logger = logging.getLogger(__name__)

_CLOUD_POINTS = 100_000  # wandb's viewer takes 300,000 at most.


@dataclass(frozen=True)
class NoLogger:
    name: Literal["none"]


@dataclass(frozen=True)
class WandbLogger:
    name: Literal["wandb"]
    project: str
    entity: str | None
    group: str | None
    mode: Literal["online", "offline"] | None


class Tracker:
    """Without a wandb config it does nothing. If wandb fails, it warns once and training goes on."""

    def __init__(self, settings: NoLogger | WandbLogger, folder: Path, config: dict[str, Any]) -> None:
        self._run: Any = None
        self._has_failed = False
        if isinstance(settings, WandbLogger):
            require(find_spec("wandb"), "logger=wandb needs wandb: `pip install wandb`")
            self._guarded(lambda: self._start(settings, folder, config))

    def log(self, row: Mapping[str, float]) -> None:
        # Not as wandb's own step: that may never go back, and a resumed run does.
        self._if_running(lambda: self._run.log(dict(row)))

    def log_preview(self, step: int, picture: Float[np.ndarray, "height width 3"]) -> None:
        self._if_running(lambda: self._run.log({"step": step, "preview": _wandb_image(picture)}))

    def log_results(
        self,
        metrics: dict[str, Any],
        images: Mapping[str, Float[np.ndarray, "height width"]],
        points: Float[np.ndarray, "n 3"],
    ) -> None:
        def send() -> None:
            import wandb

            pictures = {name: _wandb_image(image) for name, image in images.items()}
            self._run.log({**pictures, "cloud": wandb.Object3D(points[:: len(points) // _CLOUD_POINTS + 1])})
            self._run.summary.update(metrics)

        self._if_running(send)

    def close(self, succeeded: bool) -> None:
        if self._run is not None:
            self._guarded(lambda: self._run.finish(exit_code=0 if succeeded else 1))

    def _start(self, settings: WandbLogger, folder: Path, config: dict[str, Any]) -> None:
        import wandb

        id_file = folder / "wandb_id.txt"
        if not id_file.exists():
            id_file.write_text(uuid4().hex, encoding="ascii")
        self._run = wandb.init(
            project=settings.project,
            entity=settings.entity,
            group=settings.group,
            mode=settings.mode,
            name=folder.name,
            id=id_file.read_text(encoding="ascii").strip(),
            resume="allow",
            dir=folder,
            config=config,
        )
        self._run.define_metric("*", step_metric="step")

    def _if_running(self, action: Callable[[], object]) -> None:
        if self._run is not None and not self._has_failed:
            self._guarded(action)

    def _guarded(self, action: Callable[[], object]) -> None:
        try:
            action()
        except Exception as error:  # Whatever wandb raises, it must not cost the run.
            self._has_failed = True
            logger.warning("wandb failed, so this run goes on without it: %s", error)


def _wandb_image(image: Float[np.ndarray, "height width *channels"]) -> Any:
    import wandb

    return wandb.Image((255 * image.clip(0, 1)).round().astype(np.uint8))


@contextmanager
def tracking(settings: NoLogger | WandbLogger, folder: Path, config: dict[str, Any]) -> Iterator[Tracker]:
    tracker, succeeded = Tracker(settings, folder, config), False
    try:
        yield tracker
        succeeded = True
    finally:
        tracker.close(succeeded)
