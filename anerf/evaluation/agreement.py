"""Without truth: how well two runs that shared no view agree."""

import json
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from anerf.capture.config import ReadingConfig
from anerf.capture.of_run import STORED_CAPTURE, capture_location, reopen_capture
from anerf.errors import AnerfError, require
from anerf.evaluation.protocol import ScoringProtocol
from anerf.evaluation.scoring import Evaluation, score
from anerf.formats.reading import read_surface
from anerf.geometry.camera import Camera
from anerf.geometry.surface import Surface
from anerf.runs.migration import migrated_config
from anerf.runs.settings import typed_config


def agreement(
    first: Surface, second: Surface, cameras: Sequence[Camera], protocol: ScoringProtocol | None = None
) -> Evaluation:
    """The distances from each mesh to the other, where two cameras see it, pooled."""
    scored = score(first, second, protocol, cameras=cameras)
    pooled_mm = 1000 * np.concatenate([scored.errors.accuracy, scored.errors.completeness])
    metrics = {
        "agreement_mean_mm": float(pooled_mm.mean()),
        "agreement_median_mm": float(np.median(pooled_mm)),
        "agreement_p95_mm": float(np.percentile(pooled_mm, 95)),
    }
    # Neither mesh is the truth, so figures named for accuracy are left out.
    kept = ("normal_consistency", "registration", "scored", "protocol")
    return Evaluation(
        metrics | {key: scored.metrics[key] for key in kept if key in scored.metrics}, scored.errors
    )


def agreement_of_runs(
    first: Path, second: Path, protocol: ScoringProtocol | None = None, capture: Path | None = None
) -> Evaluation:
    """`capture` is where the runs' capture is now, if it has moved."""
    runs = {"run": first, "against": second}
    views = {key: _look_up(run / "metrics.json", json.loads, "train_views") for key, run in runs.items()}
    shared = [str(name) for name in views["run"] if name in views["against"]]
    require(
        not shared,
        f"{first} and {second} both trained on {', '.join(shared)}, so they would share mistakes: "
        "train them on disjoint data.views",
    )
    if capture is None:
        paths = [Path(_look_up(run / "config.yaml", yaml.safe_load, "data", "path")) for run in runs.values()]
        require(
            paths[0] == paths[1] or paths[0].name == paths[1].name == STORED_CAPTURE,
            f"{first} and {second} name different captures: give theirs as data.path",
        )
    location = capture or capture_location(first, paths[0], None)
    cameras = _cameras(first, location)
    others = _cameras(second, capture or capture_location(second, paths[1], None))
    # Refined calibrations differ a little. Other units or axes would put the meshes in different worlds.
    positions = [np.array([camera.position for camera in each]) for each in (cameras, others)]
    require(
        len(cameras) == len(others)
        and np.abs(positions[0] - positions[1]).max() <= 0.05 * np.ptp(positions[0], 0).max(),
        f"{first} and {second} have different cameras: train both on one capture, with the same data.poses",
    )
    evaluation = agreement(
        read_surface(first / "mesh.ply"), read_surface(second / "mesh.ply"), cameras, protocol
    )
    inputs = {key: {"path": str(run), "train_views": views[key]} for key, run in runs.items()}
    evaluation.metrics["inputs"] = {**inputs, "capture": str(location)}
    return evaluation


def _cameras(run: Path, location: Path) -> list[Camera]:
    data = _look_up(run / "config.yaml", lambda text: migrated_config(yaml.safe_load(text)), "data")
    known = {field.name: data[field.name] for field in fields(ReadingConfig) if field.name in data}
    capture = reopen_capture(run, location, typed_config(ReadingConfig, known), needs_on=False)
    return [view.camera for view in capture.splits["train"]]


def _look_up(path: Path, parse: Callable[[bytes], Any], *keys: str) -> Any:
    require(path.is_file(), f"{path} is missing: give the folder of a finished run")
    try:
        value = parse(path.read_bytes())
        for key in keys:
            value = value[key]
    except (ValueError, LookupError, TypeError, AttributeError, yaml.YAMLError) as error:
        raise AnerfError(
            f"cannot read {'.'.join(keys)} from {path}: give the folder of a finished run"
        ) from error
    require(value, f"{path} has no {'.'.join(keys)}: give the folder of a run on a capture")
    return value
