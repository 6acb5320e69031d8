"""Meshes from other people's methods: FOLDER/METHOD/SCENE.ply, each scored as a run's own mesh is."""

import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from anerf.capture.config import ReadingConfig
from anerf.capture.reading import find_capture
from anerf.errors import require
from anerf.evaluation.protocol import ScoringProtocol
from anerf.evaluation.scoring import score
from anerf.formats.reading import SUFFIXES, read_surface
from anerf.formats.writing import write_ply
from anerf.geometry.surface import Surface
from anerf.reports.page import write_report
from anerf.reports.results import write_metrics
from anerf.runs.folder import RunFolder
from anerf.stages.surfaces import ExtractConfig, cloud_of

logger = logging.getLogger(__name__)

_LAYOUT = "give meshes= a folder that holds METHOD/SCENE.ply"


@dataclass(frozen=True)
class OutsideMesh:
    method: str
    scene: str
    path: Path


def find_meshes(folder: Path, scenes: Collection[str], models: Collection[str]) -> Iterator[OutsideMesh]:
    """Those of `scenes`. No method may share a name with one of the `models`."""
    methods = [path for path in sorted(folder.glob("[!.]*")) if path.is_dir()]
    require(methods, f"{folder} has no sub-folders: {_LAYOUT}")
    for method in methods:
        require(method.name not in models, f"{method} has the name of one of the study's models: rename it")
        files = [path for path in sorted(method.rglob("[!.]*")) if path.suffix.lower() in SUFFIXES]
        named = [(path.relative_to(method).with_suffix("").as_posix(), path) for path in files]
        found = {scene: [path for name, path in named if name == scene] for scene in scenes}
        require(any(found.values()), f"{method} has no mesh of {', '.join(scenes)}: {_LAYOUT}")
        for scene, paths in found.items():
            require(len(paths) < 2, f"{method} has {len(paths)} files named {scene}: keep one")
            if paths:
                yield OutsideMesh(method.name, scene, paths[0])
            else:
                logger.warning("%s has no mesh of %s", method, scene)


def score_mesh(
    path: Path,
    reading: ReadingConfig,
    protocol: ScoringProtocol,
    extract: ExtractConfig,
    scene: Path,
    out: RunFolder,
) -> None:
    """The settings are those of a run on `scene`."""
    capture, mesh = find_capture(scene, reading, needs_on=False), read_surface(path)
    require(mesh.faces is not None, f"{path} is a cloud: mesh it, or score it with `anerf eval`")
    require(capture.truth, f"{scene} has no truth.ply to score {path} against: add it, or remove that mesh")
    assert capture.truth is not None
    truth = read_surface(capture.truth)
    cameras = [view.camera for view in capture.splits["train"] if truth.faces is not None]
    cloud = cloud_of(Surface(mesh.points, mesh.faces), extract)
    evaluation = score(mesh, truth, protocol, cameras=cameras, cloud=cloud, crops_cloud=True)
    out.path.mkdir(parents=True, exist_ok=True)
    write_ply(out.mesh, mesh)
    write_report(out.path, f"{scene.name}: {path}", evaluation.metrics, evaluation.errors)
    write_metrics(out.path, evaluation.metrics)  # Last, as it marks the row as finished.
