"""The files that a trained model is turned into."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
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
from anerf.runs.folder import RunFolder
from anerf.runs.process import Stopwatch
from anerf.stages.fitting import TrainedRun
from anerf.stages.surfaces import cloud_of, extract_mesh

logger = logging.getLogger(__name__)

_GUESSED = 6  # Times the typical uncertainty, where no view has a mask.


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
        writings = [pool.submit(write_png, folder.pattern, run.pattern_picture)]
        assessment = _assessment(run, mesh, views)
        if unbounded := run.model.scene.unbounded:
            mesh, assessment = _without_guesses(mesh, assessment, _GUESSED / unbounded**2)
        writings.append(pool.submit(write_ply, folder.mesh, mesh, uncertainty_mm=assessment.uncertainty_mm))
        cloud = cloud_of(mesh, run.config.extract)
        write_ply(folder.points, cloud)
        for writing in writings:
            writing.result()
    scene = run.model.scene
    rigs = zip(scene.view_names, scene.cameras, scene.projectors, strict=True)
    cameras, projectors = zip(*(run.model.calibrated(*rig) for rig in rigs), strict=True)
    focal_factor = run.corrections.given_focal * run.corrections.focal
    write_calibration(folder.calibration, scene.view_names, cameras, projectors, focal_factor)
    return Products(mesh, cloud, assessment)


def _without_guesses(mesh: Surface, assessment: Assessment, most: float) -> tuple[Surface, Assessment]:
    """A first shape is solid wherever matching failed, and what training left of that is no measurement."""
    assert mesh.faces is not None
    uncertainty, unmeasured = assessment.uncertainty_mm, assessment.unmeasured_mm
    keep = (unmeasured <= most * np.median(uncertainty))[mesh.faces].any(1)
    kept = np.unique(mesh.faces[keep])
    share = min(float(uncertainty[kept].mean() / uncertainty.mean()), 1)
    return mesh.with_faces(keep), replace(
        assessment,
        expected_error_mm=share * assessment.expected_error_mm,
        uncertainty_mm=uncertainty[kept],
        unmeasured_mm=unmeasured[kept],
    )


def _assessment(run: TrainedRun, mesh: Surface, views: Sequence[View]) -> Assessment:
    trained = [view for view in views if view.name in run.model.scene.view_names]
    return assess(
        run.model,
        mesh,
        run.corrections.applied_to(trained),
        run.corrections.findings,
        given=[view.camera for view in trained],
        is_active=run.config.model.active,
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
