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
from anerf.stages.config import TrainConfig
from anerf.sweeps.jobs import Job
from anerf.sweeps.plan import Row
from anerf.sweeps.study import Point
from anerf.synthesis.keys import capture_key


def job_for(point: Point) -> Job:
    config = composed(*point.train)
    if point.capture is None:
        scene, view_count = _rendered_scene(*point.synth)
    else:
        scene, view_count = _captured_scene(point.capture, config.data)
    labels, train = point.labels, point.train
    if "views" in labels and view_count and labels["views"] >= view_count:
        # The views axis ends at all that the capture has, which is the same run as no choice at all.
        labels, train = labels | {"views": view_count}, [*train, "data.views=null"]
        config = replace(config, data=replace(config.data, views=None))
    identity = json.dumps([scene, float(point.pose_noise), config.settings()])
    digest = hashlib.sha256(identity.encode()).hexdigest()[:10]
    name = "-".join([re.sub(r"\W+", "_", point.scene)[-40:], config.model.name, digest])
    labels = {"scene": point.scene, "model": config.model.name} | labels
    row = Row(labels, config.seed, config.train.steps, name)
    return Job(row, train, point.capture, point.synth, point.pose_noise)


@cache
def composed(*overrides: str) -> TrainConfig:
    return train_config(overrides)


@cache
def _rendered_scene(*overrides: str) -> tuple[str, int]:
    recipe = synth_recipe(overrides)
    return capture_key(recipe), recipe.views.train


def _captured_scene(folder: Path, config: DataConfig) -> tuple[Any, int | None]:
    """What tells this capture from others, wherever it lies, without reading its images."""
    try:
        capture = find_capture(folder, config, needs_on=False)
    except AnerfError:
        return str(folder), None  # Its runs will fail with the reason, and the others go on.
    files = [capture.truth, *(path for view in capture.views for path in (view.on, view.off, view.mask))]
    sizes = [path.stat().st_size for path in files if path and path.exists()]
    cameras = [camera for view in capture.views for camera in (view.camera, view.projector)]
    matrices = [matrix for one in cameras for matrix in (one.world_from_camera, one.intrinsics.matrix)]
    calibration = [(1e5 * matrix).round().astype(int).tolist() for matrix in matrices]
    return [sizes, calibration], len(capture.splits["train"])
