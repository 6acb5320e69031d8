"""The files that a trained model is turned into."""

from concurrent.futures import ThreadPoolExecutor

from anerf.capture.refined import write_calibration
from anerf.formats.writing import write_ply
from anerf.geometry.surface import Surface
from anerf.runs.folder import RunFolder
from anerf.stages.fitting import TrainedRun
from anerf.stages.pictures import write_png
from anerf.stages.surfaces import extract_surfaces


def write_products(run: TrainedRun, folder: RunFolder) -> tuple[Surface, Surface]:
    """Returns the mesh and the cloud."""
    mesh, cloud = extract_surfaces(run.model, run.config.extract)
    with ThreadPoolExecutor() as pool:
        writing = [pool.submit(write_ply, *pair) for pair in ((folder.mesh, mesh), (folder.points, cloud))]
        write_png(folder.pattern, run.pattern_picture)
        for written in writing:
            written.result()
    scene = run.model.scene
    views = zip(scene.view_names, scene.cameras, scene.projectors, strict=True)
    cameras, projectors = zip(*(run.model.calibrated(*view) for view in views), strict=True)
    focal_factor = run.corrections.given_focal * run.corrections.focal
    write_calibration(folder.calibration, scene.view_names, cameras, projectors, focal_factor)
    return mesh, cloud
