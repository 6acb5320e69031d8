"""From a sweep's points to its jobs. Every config is composed here, so that a typo costs no run."""

import hashlib
import json
import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from anerf.capture.config import DataConfig
from anerf.capture.reading import find_capture
from anerf.cli.synth import synth_recipe
from anerf.cli.train import train_config
from anerf.errors import AnerfError
from anerf.stages.config import TrainConfig, is_circumstance
from anerf.sweeps.jobs import Job
from anerf.sweeps.plan import Row
from anerf.sweeps.study import Point
from anerf.synthesis.keys import capture_key, content_hash


def job_for(point: Point) -> Job:
    config = composed(*point.train)
    view_count: int | None
    if point.capture is None:
        (scene, view_count), has_truth = _rendered_scene(*point.synth), True
    else:
        scene, view_count, has_truth = _captured_scene(point.capture, config.data)
    labels, train = point.labels, point.train
    if "views" in labels and view_count and labels["views"] >= view_count:
        # The views axis ends at all that the capture has, which is the same run as no choice at all.
        labels, train = labels | {"views": view_count}, [*train, "data.views=null"]
        config = replace(config, data=replace(config.data, views=None))
    # Such keys as backend do not change a result, but a sweep over one wants a run for each value.
    swept = [[key, value] for key, value in labels.items() if is_circumstance(key)]
    identity = json.dumps([scene, float(point.pose_noise), config.settings(), *swept])
    digest = hashlib.sha256(identity.encode()).hexdigest()[:10]
    name = "-".join([re.sub(r"\W+", "_", point.scene)[-40:], config.model.name, digest])
    labels = {"scene": point.scene, "model": config.model.name} | labels
    row = Row(labels, config.seed, config.train.steps, has_truth and config.score.truth, name)
    return Job(row, train, point.capture, point.synth, point.pose_noise, config.data, config.threads)


@cache
def composed(*overrides: str) -> TrainConfig:
    return train_config(overrides)


@cache
def _rendered_scene(*overrides: str) -> tuple[str, int]:
    recipe = synth_recipe(overrides)
    return capture_key(recipe), recipe.views.train


def _captured_scene(folder: Path, config: DataConfig) -> tuple[Any, int | None, bool]:
    """What tells this capture from others, wherever it lies; its number of views; whether it has truth."""
    try:
        capture = find_capture(folder, config, needs_on=False)
    except AnerfError:
        return str(folder), None, False  # Its runs will fail with the reason, and the others go on.
    files = [capture.truth, *(path for view in capture.views for path in (*view.images, view.mask))]
    contents = [_content(path, path.stat().st_mtime_ns) for path in files if path and path.exists()]
    cameras = [camera for view in capture.views for camera in (view.camera, view.projector)]
    matrices = [matrix for one in cameras for matrix in (one.world_from_camera, one.intrinsics.matrix)]
    calibration = [(1e5 * matrix).round().astype(int).tolist() for matrix in matrices]
    return [contents, calibration], len(capture.splits["train"]), capture.truth is not None


@cache
def _content(path: Path, _modified: int) -> str:
    return content_hash(path)
