"""The files that a trained model is turned into."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import imageio.v3 as iio
import numpy as np
from tqdm import tqdm

from anerf.capture.refined import write_calibration
from anerf.capture.types import Split, View, ViewFiles
from anerf.formats.writing import write_ply
from anerf.geometry.surface import Surface
from anerf.rendering.images import Images
from anerf.reports.pictures import normal_colours, write_png
from anerf.results.assessment import Assessment, assess
from anerf.runs.folder import RunFolder, pattern_file
from anerf.runs.process import Stopwatch
from anerf.stages.fitting import TrainedRun
from anerf.stages.surfaces import cloud_of, extract_mesh

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Products:
    mesh: Surface
    cloud: Surface
    assessment: Assessment


def write_products(
    run: TrainedRun,
    views: Sequence[View],
    folder: RunFolder,
    stopwatch: Stopwatch,
) -> Products:
    """`views` are the training views, not yet corrected."""
    logger.info("extracting the surface")
    with stopwatch("extract"):
        mesh = extract_mesh(run.model, run.config.extract)
    with stopwatch("assess"), ThreadPoolExecutor() as pool:
        writings = [
            pool.submit(write_png, pattern_file(folder.pattern, emitter), picture)
            for emitter, picture in enumerate(run.pattern_pictures)
        ]
        assessment = _assessment(run, mesh, views)
        mesh = assessment.mesh
        writings.append(pool.submit(write_ply, folder.mesh, mesh, uncertainty_mm=assessment.uncertainty_mm))
        cloud = cloud_of(mesh, run.config.extract)
        write_ply(folder.points, cloud)
        for writing in writings:
            writing.result()
    scene = run.model.scene
    rigs = zip(scene.view_names, scene.cameras, scene.projectors, strict=True)
    cameras, projectors = zip(*(run.model.calibrated(*rig) for rig in rigs), strict=True)
    optics = run.corrections.given_optics + run.corrections.optics
    write_calibration(folder.calibration, scene.view_names, cameras, projectors, optics)
    return Products(mesh, cloud, assessment)


def _assessment(run: TrainedRun, mesh: Surface, views: Sequence[View]) -> Assessment:
    trained = [view for view in views if view.name in run.model.scene.view_names]
    return assess(
        run.model,
        mesh,
        run.corrections.applied_to(trained),
        run.corrections.findings,
        given=[view.camera for view in trained],
        is_active=run.config.model.active,
        size_doubt=run.corrections.size_doubt,
        steps=run.checkpoint.state["step"],
    )


def write_views(run: TrainedRun, views: Sequence[ViewFiles], split: Split, downscale: int, out: Path) -> None:
    with ThreadPoolExecutor(1) as pool:  # Each view is compressed while the next is rendered.
        writing = pool.submit(out.mkdir, parents=True, exist_ok=True)
        for view in tqdm(views, desc="rendering", unit="view"):
            images = run.render(split, view.name, view.camera.downscaled(downscale), view.projector)
            writing.result()
            writing = pool.submit(_write_view, out / view.name, images)
        writing.result()


def _write_view(folder: Path, images: Images) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_png(folder / "off.png", images.off)
    write_png(folder / "on.png", images.on)
    write_png(folder / "normal.png", normal_colours(images.normal))
    np.save(folder / "depth.npy", images.depth)
    # Whole millimetres, as depth cameras write them; 0, their "unknown", beyond what 16 bits hold.
    millimetres = (1000 * images.depth).round()
    iio.imwrite(folder / "depth.png", np.where(millimetres < 2**16, millimetres, 0).astype(np.uint16))
