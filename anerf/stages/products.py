"""The files that a trained model is turned into."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from anerf.assessment.assess import Assessment, assess
from anerf.capture.refined import write_calibration
from anerf.capture.types import View
from anerf.findings import Finding
from anerf.formats.writing import write_ply
from anerf.geometry.surface import Surface
from anerf.runs.folder import RunFolder
from anerf.runs.process import Stopwatch
from anerf.stages.fitting import TrainedRun
from anerf.stages.pictures import write_png
from anerf.stages.surfaces import extract_surfaces


@dataclass(frozen=True, eq=False)
class Products:
    mesh: Surface
    cloud: Surface
    assessment: Assessment


def write_products(
    run: TrainedRun,
    views: Sequence[View],
    findings: Sequence[Finding],
    folder: RunFolder,
    stopwatch: Stopwatch,
) -> Products:
    """`views` are the training views, not yet corrected, and `findings` what the checks said of them."""
    with stopwatch("extract"):
        mesh, cloud = extract_surfaces(run.model, run.config.extract)
    with stopwatch("assess"), ThreadPoolExecutor() as pool:
        writings = [
            pool.submit(write_ply, folder.points, cloud),
            pool.submit(write_png, folder.pattern, run.pattern_picture),
        ]
        assessment = _assessment(run, mesh, views, findings)
        write_ply(folder.mesh, mesh, uncertainty_mm=assessment.uncertainty_mm)
        for writing in writings:
            writing.result()
    scene = run.model.scene
    rigs = zip(scene.view_names, scene.cameras, scene.projectors, strict=True)
    cameras, projectors = zip(*(run.model.calibrated(*rig) for rig in rigs), strict=True)
    focal_factor = run.corrections.given_focal * run.corrections.focal
    write_calibration(folder.calibration, scene.view_names, cameras, projectors, focal_factor)
    return Products(mesh, cloud, assessment)


def _assessment(
    run: TrainedRun, mesh: Surface, views: Sequence[View], findings: Sequence[Finding]
) -> Assessment:
    trained = [view for view in views if view.name in run.model.scene.view_names]
    return assess(
        run.model,
        mesh,
        run.corrections.applied_to(trained),
        [*findings, *run.corrections.findings],
        given=[view.camera for view in trained],
        is_active=run.config.model.active,
        steps=run.checkpoint.state["step"],
    )
