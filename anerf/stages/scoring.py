"""Scores a trained run, and writes its metrics and report. Only this and the previews read truth."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import cv2
import numpy as np
from jaxtyping import Bool, Float

from anerf.capture.calibration import as_array
from anerf.capture.images import read_intensity
from anerf.capture.selection import spread_order
from anerf.capture.types import CaptureFiles, Split, View
from anerf.errors import AnerfError, require
from anerf.evaluation.images import depth_errors, pattern_correlation, psnr, ssim
from anerf.evaluation.metrics import least_certain_ratio
from anerf.evaluation.raycasting import MeshScene
from anerf.evaluation.scoring import Truth, score_against
from anerf.formats.reading import read_surface
from anerf.geometry.open3d_import import require_open3d
from anerf.geometry.upright import standing_frame
from anerf.preflight.stage import LoadedCapture
from anerf.rendering.images import Images
from anerf.reports.page import write_report
from anerf.reports.pictures import window_around
from anerf.reports.results import write_metrics
from anerf.runs.process import Stopwatch, peak_memory_gb
from anerf.stages.config import TrainConfig
from anerf.stages.fitting import TrainedRun
from anerf.stages.hardware import sparing_a_core
from anerf.stages.products import Products
from anerf.version import __version__

logger = logging.getLogger(__name__)

Image = Float[np.ndarray, "height width"]

_VIEWS_PICTURED = 3


@dataclass(frozen=True, eq=False)
class References:
    """All that a run is scored against. Loaded before training, so that a bad file costs no run."""

    capture: CaptureFiles
    views: list[tuple[Split, View]]
    truth: Truth | None
    true_pattern: tuple[Image, Float[np.ndarray, "3 3"]] | None

    def prepare_truth(self) -> None:
        """What is wrong with it is said when it is scored, and so costs no run."""
        with suppress(AnerfError):
            _ = self.truth and self.truth.side


@dataclass(frozen=True, eq=False)
class Results:
    metrics: dict[str, Any]
    images: dict[str, Image]


def load_references(loaded: LoadedCapture, config: TrainConfig, with_truth: bool) -> References:
    capture, trained = loaded.files, loaded.splits["train"]
    spread = spread_order([view.camera for view in trained])[: config.score.train_views]
    scored = {**loaded.splits, "train": [trained[i] for i in spread]}
    views = [(split, view) for split in reversed(scored) for view in scored[split]]
    truth = None
    if capture.truth is not None and with_truth:
        require_open3d()
        surface = read_surface(capture.truth)
        # A cloud has no occlusions to say what the cameras see, so it is taken whole.
        cameras = [view.camera for view in capture.splits["train"] if surface.faces is not None]
        truth = Truth(surface, config.protocol, cameras)
    return References(capture, views, truth, _read_true_pattern(capture.folder))


def score_run(
    run: TrainedRun,
    products: Products,
    references: References,
    out: Path,
    stopwatch: Stopwatch,
) -> Results:
    metrics: dict[str, Any] = {"protocol": asdict(run.config.protocol) | {"anerf_version": __version__}}
    truth, errors = references.truth, None
    mesh, cloud, assessment = products.mesh, products.cloud, products.assessment
    logger.info("scoring")
    with stopwatch("score"), ThreadPoolExecutor() as pool, sparing_a_core():
        true_scene = truth.index if truth and isinstance(truth.index, MeshScene) else None
        scoring = truth and pool.submit(score_against, mesh, truth, cloud)
        per_view, comparisons = _score_views(run, references, true_scene)
        of_images = _means(per_view, held_out=True) | _means(per_view, held_out=False)
        if references.true_pattern is not None and run.model.pattern is not None:
            lens = run.model.scene.pattern_window
            learned = run.model.pattern_image(lens)
            of_images["pattern_correlation"] = pattern_correlation(
                learned, lens.matrix, np.isfinite(learned), *references.true_pattern
            )
        if scoring:
            metrics, errors = scoring.result().metrics, scoring.result().errors
        if errors and len(errors.at_points) == len(mesh.points):
            metrics["least_certain_error_ratio"] = least_certain_ratio(
                errors.at_points, assessment.uncertainty_mm
            )
    metrics = assessment.summary() | metrics | of_images
    metrics |= {
        "extract": asdict(run.config.extract),
        "origin": run.checkpoint.origin,
        "steps": run.checkpoint.state["step"],
        "train_seconds": run.checkpoint.seconds,
        "wall_seconds": run.checkpoint.seconds + sum(stopwatch.seconds.values()),
        "peak_memory_gb": peak_memory_gb(),
        "seconds": dict(stopwatch.seconds),
        "train_views": run.model.scene.view_names,
        "advised_views": assessment.advised_views,
        "view_fits": assessment.view_fits,
        "views": per_view,
    }
    write_metrics(out, metrics)
    pattern = None if run.model.pattern is None else run.pattern_pictures[0]
    scene = run.model.scene
    title = f"{references.capture.folder.name}: {out.name}"
    write_report(
        out,
        title,
        metrics,
        errors or mesh,
        upright_from_world=standing_frame(mesh, scene.cameras, scene.solid.table if scene.solid else None),
        curves=run.checkpoint.curves,
        pattern=None if pattern is None else pattern[window_around(pattern > 0)],
        true_pattern=None if pattern is None else _true_pattern_as(pattern, run, references),
        comparisons=comparisons,
        uncertainty_mm=(mesh, assessment.uncertainty_mm),
    )
    images = {name: np.hstack(pair) for name, pair in comparisons.items()}
    return Results(metrics, images if pattern is None else {"pattern": pattern, **images})


def _true_pattern_as(learned: Image, run: TrainedRun, references: References) -> Image | None:
    """On the same pixels, and where that was seen."""
    if references.true_pattern is None:
        return None
    true, matrix = references.true_pattern
    lens = run.model.scene.projectors[0].intrinsics.resized(run.config.data.downscale)
    shown = cv2.warpAffine(true, (lens.matrix @ np.linalg.inv(matrix))[:2], (lens.width, lens.height))
    return (shown * (learned > 0))[window_around(learned > 0)]


def _score_views(
    run: TrainedRun, references: References, true_scene: MeshScene | None
) -> tuple[list[dict[str, Any]], dict[str, tuple[Image, Image]]]:
    rows: list[dict[str, Any]] = []
    comparisons = {}
    for split, view in references.views:
        if split == "train" and view.name not in run.model.scene.view_names:
            continue
        images = run.render(split, view.name, view.camera, view.projector)
        view = run.corrections.of_view(view, view.name if split == "train" else None)
        pairs = image_pairs(view, images, active=run.model.pattern is not None)
        inside = compared_pixels(view, images)
        row: dict[str, Any] = {"split": split, "view": view.name}
        for name, pair in pairs.items():
            row |= {f"psnr_{name}": psnr(*pair, inside), f"ssim_{name}": ssim(*pair, inside)}
            row |= {f"whole_psnr_{name}": psnr(*pair), f"whole_ssim_{name}": ssim(*pair)}
            if len(rows) < _VIEWS_PICTURED:
                window = window_around(images.depth > 0 if view.mask is None else view.mask > 0)
                comparisons[f"{split} {view.name} {name}"] = pair[0][window], pair[1][window]
        rows.append(row | (depth_errors(images.depth, view.camera, true_scene) if true_scene else {}))
    return rows, comparisons


def compared_pixels(view: View, images: Images) -> Bool[np.ndarray, "height width"] | None:
    if view.mask is not None:
        return view.mask >= view.mask.max()
    return None if not images.depth.any() else images.depth > 0


def image_pairs(view: View, images: Images, active: bool) -> dict[str, tuple[Image, Image]]:
    pairs = {"off": (view.off, images.off)} if view.has_off else {}
    return pairs | ({"on": (view.on, images.on)} if active else {})


def _means(rows: list[dict[str, Any]], held_out: bool) -> dict[str, Any]:
    rows = [row for row in rows if (row["split"] != "train") == held_out]
    names = dict.fromkeys(name for row in rows for name, value in row.items() if isinstance(value, float))
    prefix = "" if held_out else "train_"
    return {prefix + name: fmean(row[name] for row in rows if row[name] is not None) for name in names}


def _read_true_pattern(folder: Path) -> tuple[Image, Float[np.ndarray, "3 3"]] | None:
    image, lens = folder / "truth_pattern.png", folder / "truth_pattern.json"
    if not image.exists():
        return None
    require(lens.exists(), f"{lens} is missing: restore it, or remove {image.name}")
    try:
        matrix = json.loads(lens.read_bytes())["intrinsics"]
    except (ValueError, LookupError, TypeError) as error:
        raise AnerfError(f'{lens} must hold {{"intrinsics": a 3×3 matrix}}') from error
    return read_intensity(image)[0], as_array(matrix, (3, 3), str(lens))
