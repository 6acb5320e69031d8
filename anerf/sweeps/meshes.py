"""The figure of each scene's meshes, from a study's run folders."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from tqdm import tqdm

from anerf.capture.refined import read_calibration
from anerf.errors import AnerfError
from anerf.evaluation.registration import Registration
from anerf.formats.reading import read_surface
from anerf.geometry.camera import Camera, Intrinsics
from anerf.geometry.surface import Surface
from anerf.reports.headings import name_and_unit
from anerf.reports.study_meshes import mesh_figure
from anerf.reports.study_tables import Setting, varying_labels
from anerf.runs.folder import RunFolder
from anerf.sweeps.plan import Plan, Row, SweepFolder

logger = logging.getLogger(__name__)

_ANY_LENS = Intrinsics.from_fov(1, 1, 1)


def mesh_figures(sweep: SweepFolder, plan: Plan) -> Iterator[tuple[str, Figure]]:
    """By scene, with each setting's first seed. What cannot be drawn costs no table."""
    scenes: dict[str, dict[str, Row]] = {}
    for row in (row for row in plan.rows if sweep.status(row) == "finished"):
        scenes.setdefault(str(row.labels["scene"]), {}).setdefault(repr(row.labels), row)
    for scene, rows in scenes.items():
        try:
            yield scene, _figure(sweep, scene, list(rows.values()))
        except AnerfError as error:
            logger.warning("%s gets no figure of its meshes: %s", scene, error)


def _figure(sweep: SweepFolder, scene: str, rows: Sequence[Row]) -> Figure:
    runs = [sweep.run(row) for row in rows]
    labels = varying_labels([Setting(row.labels, []) for row in rows]) or ["model"]
    meshes = ((_caption(row, labels), _as_scored(run)) for row, run in zip(rows, runs, strict=True))
    poses = [Camera(_ANY_LENS, pose) for pose in read_calibration(runs[0].calibration).poses.values()]
    shown = tqdm(meshes, f"drawing {scene}", len(rows), unit="mesh", delay=1)
    return mesh_figure(shown, _truth(runs[0]), poses)


def _caption(row: Row, labels: Sequence[str]) -> str:
    """A line for each label. A word speaks for itself, and a number needs its name."""
    lines = []
    for label in (label for label in labels if label in row.labels):
        (name, unit), value = name_and_unit(label), row.labels[label]
        lines.append(
            value if isinstance(value, str) else f"{name} {value} {unit}".replace(" degrees", "°").strip()
        )
    return "\n".join(lines)


def _as_scored(run: RunFolder) -> Surface:
    mesh, registration = read_surface(run.mesh), run.stored_metrics().get("registration")
    return Registration(**registration).apply(mesh) if registration else mesh


def _truth(run: RunFolder) -> Surface | None:
    """If the run was scored against a mesh, and that is still where it was."""
    if "surface_mm" not in run.stored_metrics():
        return None
    path = Path(run.stored_config()["data"]["path"], "truth.ply")
    if not path.exists():
        logger.warning("%s is gone, so the meshes are drawn without their errors", path)
        return None
    return read_surface(path)
