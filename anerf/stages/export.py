"""From a run to a closed solid in a file."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy.spatial import KDTree
from tqdm import tqdm

from anerf.capture.of_run import STORED_POSES
from anerf.errors import AnerfError, require
from anerf.evaluation.raycasting import MeshScene
from anerf.findings import unless_failed, verdict_text
from anerf.formats.reading import read_surface
from anerf.formats.solids import check_solid_path, write_solid
from anerf.formats.writing import FLOAT32_REACH, vertex_normals
from anerf.geometry.bounds import Bounds
from anerf.geometry.open3d_import import require_open3d
from anerf.geometry.pieces import pieces_of
from anerf.geometry.planes import Plane
from anerf.geometry.sampling import face_vectors, sample_surface
from anerf.geometry.simplifying import simplified
from anerf.geometry.surface import Surface
from anerf.rendering.images import depth_maps
from anerf.rendering.model import Model
from anerf.results.closing import Part, closed_part
from anerf.results.implicit import Implicit, Points, from_depth_maps, from_level_set
from anerf.runs.folder import RunFolder
from anerf.stages.fitting import load_run
from anerf.stages.hardware import Hardware
from anerf.stages.surfaces import ExtractConfig

logger = logging.getLogger(__name__)

_LIGHTEST = 0.85  # A model knows albedo only up to a factor, so the lightest paint is taken for white.
_NEAR, _MOST_POINTS = 1.5, 1_000_000  # Cells.
_CHUNK = 1 << 16


@dataclass(frozen=True)
class ExportConfig(Hardware):
    run: Path | None
    plugin: Path | None
    out: Path | None
    frame: Literal["upright", "world"]
    triangles: int | None


@torch.no_grad()
def export_run(config: ExportConfig) -> tuple[Part, Path]:
    """Needs no capture. A failed run's solid is written too, to be looked at, and then raises `FailedRun`."""
    if config.run is None:
        raise AnerfError("say which run to export, with run=RUN")
    out = config.out or config.run / "part.stl"
    require(config.triangles is None or config.triangles >= 4, "triangles must be 4 or more, or null for all")
    check_solid_path(out)
    require_open3d()
    folder = RunFolder(config.run)
    run, metrics = load_run(folder, config, config.plugin), folder.stored_metrics()
    model, scene = run.model, run.model.scene
    require(
        config.frame == "upright"
        or np.abs(scene.bounds.centre).max() < FLOAT32_REACH * max(scene.bounds.scale, 1),
        "the object is too far from its world's origin for these formats' precision: use frame=upright",
    )
    views = zip(scene.view_names, scene.cameras, scene.projectors, strict=True)
    cameras = [model.calibrated(*view)[0] for view in views]
    implicit = _implicit(model, run.config.extract)
    if folder.mesh.exists():
        implicit = _measured_near(implicit, read_surface(folder.mesh))
    logger.info("closing the surface")
    part = closed_part(implicit, cameras, scene.solid, _markers_plane(config.run, scene.bounds))
    if config.triangles is not None:
        part = _within_budget(part, config.triangles)
    logger.info("writing %s", out)
    write_solid(out, part.mesh if config.frame == "upright" else part.mesh_in_world, _albedo(model, part))
    if metrics.get("verdict", "good") != "good":
        logger.warning("%s", verdict_text(metrics))
    unless_failed(metrics)
    return part, out


def _measured_near(implicit: Implicit, mesh: Surface) -> Implicit:
    """A run's mesh holds all that it measured."""
    tree = KDTree(mesh.points[:: len(mesh.points) // _MOST_POINTS + 1], balanced_tree=False)

    def is_measured(points: Points) -> Bool[np.ndarray, "n"]:
        apart = tree.query(points, distance_upper_bound=_NEAR * implicit.cell, workers=-1)[0]
        return implicit.is_measured(points) & np.isfinite(apart)

    return replace(implicit, is_measured=is_measured)


def _markers_plane(run: Path, bounds: Bounds) -> Plane | None:
    """Markers put z = 0 in their plane. An object whose box does not reach it stands on something else."""
    rests_there = (run / STORED_POSES).exists() and bounds.centre[2] <= bounds.half_size[2]
    return np.array([0.0, 0, 1, 0]) if rests_there else None


def _within_budget(part: Part, triangles: int) -> Part:
    assert part.mesh.faces is not None
    if len(part.mesh.faces) <= triangles:
        return replace(part, moved=(0.0, 0.0))
    mesh = simplified(part.mesh, triangles)
    assert mesh.faces is not None
    there = MeshScene(mesh).distances(part.mesh.points)
    back = MeshScene(part.mesh).distances(
        np.vstack([mesh.points, sample_surface(mesh, len(there), 0).points])
    )
    return replace(
        part,
        mesh=replace(mesh, normals=vertex_normals(mesh)),
        seen=part.seen[KDTree(part.mesh.points).query(mesh.points)[1]],
        pieces=int(pieces_of(mesh.faces, len(mesh.points)).max()) + 1,
        volume=float(np.vdot(face_vectors(mesh), mesh.points[mesh.faces[:, 0]]) / 3),
        moved=(float(there.mean()), float(max(there.max(), back.max()))),
    )


def _implicit(model: Model, config: ExtractConfig) -> Implicit:
    field, fusion = model.level_set(), config.fusion
    if field is not None and config.method != "fusion":
        return from_level_set(field, model.scene.bounds)
    maps = depth_maps(model, fusion.depth, fusion.threshold)
    shown = tqdm(maps, desc="depth maps", total=len(model.scene.cameras), unit="view", mininterval=0.5)
    return from_depth_maps(shown, model.scene.bounds, fusion.voxels, fusion.truncation)


def _albedo(model: Model, part: Part) -> Float[np.ndarray, "n"]:
    """What no camera saw gets the typical shade."""
    mesh, like = part.mesh_in_world, next(model.parameters())
    assert mesh.normals is not None
    points = like.new_tensor(model.scene.bounds.to_normalised(mesh.points[part.seen])).split(_CHUNK)
    normals = like.new_tensor(mesh.normals[part.seen]).split(_CHUNK)
    seen = torch.cat([model.albedo(*chunk) for chunk in zip(points, normals, strict=True)]).cpu().numpy()
    albedo = np.full(len(mesh.points), np.median(seen))
    albedo[part.seen] = seen
    return (_LIGHTEST * albedo / max(np.percentile(seen, 99), 1e-12)).clip(0, 1)
