"""How far to trust a trained model and its mesh, from its own views. It sees no truth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from anerf.capture.types import View
from anerf.findings import Finding, Verdict
from anerf.geometry.camera import Camera
from anerf.geometry.pieces import pieces_of, supported
from anerf.geometry.sampling import face_vectors, lengths
from anerf.geometry.surface import Surface
from anerf.rendering.model import Model
from anerf.results.patches import PatchFits, Predictor, fit_patches
from anerf.results.silhouettes import (
    SilhouetteGaps,
    inflation,
    measure_silhouettes,
    on_outlines,
    shortfall,
)
from anerf.results.sites import Sites, Viewer, calibrated_view, sites_of
from anerf.results.uncertainty import advised_views, vertex_uncertainty
from anerf.results.verdict import RunStatistics, judge

_LEAST_PATCHES = 10  # To judge a view by.
_GUESSED = 6  # Times the typical uncertainty, where no view has a mask.
_LEAST_ISLAND = 0.002  # Of the mesh.
_HOLE = 0.25
_FAR_OUT = 2.0  # Pixels.
_FAR, _ALIKE = 4.0, 0.25  # Of a pose's correction: pixels; a share of itself.


@dataclass(frozen=True, eq=False)
class Assessment:
    verdict: Verdict
    findings: list[Finding]
    expected_error_mm: float
    mesh: Surface  # Without what nothing measured.
    uncertainty_mm: Float[np.ndarray, "vertices"]
    view_fits: list[dict[str, Any]]
    advised_views: list[dict[str, Any]]

    def summary(self) -> dict[str, Any]:
        """The head of `metrics.json`."""
        kinds = ("" if one.is_fault else "corrected: " if one.done else "note: " for one in self.findings)
        findings = [f"{kind}{finding}" for kind, finding in zip(kinds, self.findings, strict=True)]
        return {"verdict": self.verdict, "findings": findings, "expected_error_mm": self.expected_error_mm}


@torch.no_grad()
def assess(
    model: Model,
    mesh: Surface,
    views: Sequence[View],
    earlier: Sequence[Finding] = (),
    *,
    given: Sequence[Camera] = (),
    is_active: bool = True,
    size_doubt: float = 0.0,
    steps: int | None = None,
) -> Assessment:
    """`views` are those that the model was trained on, and `earlier` what was found before that.

    `given` are their cameras as the capture had them, if those were corrected. `size_doubt` is the
    standard deviation that the rig leaves in any length, as a share of it.
    """
    given = given or [view.camera for view in views]
    assert mesh.faces is not None
    scene, views = model.scene, [calibrated_view(model, view) for view in views]
    viewer = Viewer(model, model.renderer(), [one.camera for one in views], [one.projector for one in views])
    sites = sites_of(mesh, viewer.pixel)
    silhouettes = measure_silhouettes(mesh, views, sites, viewer.pixel)
    too_fat = inflation(silhouettes)
    # A mesh that is too thin may lie hidden inside its own model.
    sites = replace(sites, points=sites.points - min(too_fat, 0) * viewer.pixel * sites.normals)
    incidence = viewer.incidences(sites.points, sites.normals)
    predictor = _predictor(model, views, is_active)
    patches, stride = fit_patches(viewer, views, sites, incidence, predictor)

    field = model.level_set()
    resolution = max(viewer.pixel, field.layout.cell * scene.bounds.scale if field else 0)
    outlined = on_outlines(views, sites) if predictor == "views" else None
    uncertainty, unmeasured = vertex_uncertainty(
        mesh, sites, patches, incidence, outlined, viewer.pixel, resolution
    )
    uncertainty += abs(too_fat) * viewer.pixel
    uncertainty = np.hypot(uncertainty, np.hypot(_scale_doubt(given, viewer), size_doubt) * _reach(sites))
    seen_by = (incidence > 0).sum(0)
    # As in surface_mm, a fringe that one view glimpses hardly counts. It does if it is most of the surface.
    weights = np.where(seen_by > 1, 1, seen_by * (sites.shares @ (seen_by == 1)) + 1e-9)[sites.of_vertex]
    is_kept = _measured_faces(mesh, unmeasured / np.median(uncertainty), scene.unbounded)
    kept = np.unique(mesh.faces[is_kept])
    missing, pixels_short = shortfall(silhouettes)
    error = float(np.average(uncertainty[kept], weights=weights[kept])) + pixels_short * viewer.pixel / 2
    is_left_out = np.bincount(kept, minlength=len(weights)) == 0
    # A hole is an error too, of up to the guess that was there.
    error += float(np.average(unmeasured * is_left_out, weights=weights)) * _HOLE

    rows = [
        _view_row(before, view, patches[patches.view == index], gaps)
        for index, (before, view, gaps) in enumerate(zip(given, views, silhouettes, strict=True))
    ]
    statistics = RunStatistics(
        labels=[f"train/{view.name}" for view in views],
        with_contrast=float(patches.has_contrast.sum() / max(len(patches.view), 1)),
        fit=patches.fit(),
        view_fits=np.array([row["dots_explained_percent"] for row in rows], float) / 100,
        thinly_seen=float(sites.shares @ ((seen_by > 0) & (seen_by < 3))),
        moved_together=_moved_together(given, viewer),
        missing=missing,
        unmasked=scene.unmasked,
        open_side=0.0 if scene.table is None else _open_side(mesh, scene.table[:3]),
        left_out=float(np.average(is_left_out, weights=weights)),
        far_out=float(np.average(unmeasured[kept] > _FAR_OUT * viewer.pixel * stride, weights=weights[kept])),
        too_fat=too_fat,
        error=error / viewer.pixel,
        stride=stride,
        parallax=_parallax(viewer) if predictor == "pattern" else None,
        predictor=predictor,
        steps=steps if predictor == "pattern" else None,
    )
    at_sites = np.bincount(sites.of_vertex, uncertainty)
    advice = advised_views(viewer, [view.name for view in views], sites, at_sites, (incidence**2).sum(0))
    verdict, findings = judge(statistics, earlier)
    return Assessment(
        verdict, findings, 1000 * error, mesh.with_faces(is_kept), 1000 * uncertainty[kept], rows, advice
    )


def _predictor(model: Model, views: Sequence[View], is_active: bool) -> Predictor:
    if is_active and model.pattern:
        return "pattern"
    # Dots move with the rig, so only imagers of one view see them at the same points.
    return "stereo" if is_active and views[0].right else "views"


def _parallax(viewer: Viewer) -> float:
    pairs = zip(viewer.projectors, viewer.cameras, strict=True)
    baseline = np.median(
        [np.linalg.norm(projector.position - camera.position) for projector, camera in pairs]
    )
    return float(2 * baseline / viewer.pixel / viewer.model.scene.camera_distance)


def _measured_faces(
    mesh: Surface, unmeasured: Float[np.ndarray, "n"], unbounded: float
) -> Bool[np.ndarray, "m"]:
    """A first shape is solid wherever matching failed, and what training left of that is no measurement.

    `unmeasured` is in typical uncertainties. Islands that are left amid a guess go with it.
    """
    assert mesh.faces is not None
    keep = (unmeasured * unbounded**2 <= _GUESSED)[mesh.faces].any(1)
    if not unbounded:
        return keep
    pieces = pieces_of(mesh.faces[keep], len(mesh.points))[mesh.faces[:, 0]]
    return keep & supported(pieces, keep, _LEAST_ISLAND * keep.sum())


def _open_side(mesh: Surface, up: Float[np.ndarray, "3"]) -> float:
    """The faces all round a thing cancel out. What is left is a missing side, over the whole area."""
    vectors = face_vectors(mesh)
    return float(np.linalg.norm(np.cross(vectors.sum(0), up)) / lengths(vectors).sum())


def _reach(sites: Sites) -> float:
    """Metres by which the surface moves along its normals, on average, as the object doubles in size."""
    return float(sites.shares @ np.abs(((sites.points - sites.shares @ sites.points) * sites.normals).sum(1)))


def _scale_doubt(given: Sequence[Camera], viewer: Viewer) -> float:
    """The object's size is taken from the cameras' spread, which their errors change a little."""
    before, after = (np.array([one.position for one in each]) for each in (given, viewer.cameras))
    moves = after - before
    # Nearly the median distance of normal errors in three axes, over their deviation in one.
    deviation = np.median(np.linalg.norm(moves - np.median(moves, 0), axis=1)) / 1.54
    spread = np.linalg.norm(after - after.mean(0)) + viewer.pixel
    return float(deviation / spread)


def _moved_together(given: Sequence[Camera], viewer: Viewer) -> Bool[np.ndarray, "views"]:
    """Some views, but not all, whose poses needed one and the same large correction."""
    before, after = (np.array([one.world_from_camera for one in each]) for each in (given, viewer.cameras))
    corners = np.column_stack([viewer.model.scene.bounds.corners, np.ones(8)]).T
    shifts = (after @ np.linalg.inv(before) @ corners - corners).reshape(len(given), -1) / np.sqrt(8)
    sizes = np.linalg.norm(shifts, axis=1)[:, None]
    alike = (cdist(shifts, shifts) < _ALIKE * sizes) & (sizes > _FAR * viewer.pixel)
    group = alike[alike.sum(1).argmax()]
    return group & (max(3, len(group) / 8) <= group.sum() < len(group))


def _view_row(given: Camera, view: View, patches: PatchFits, gaps: SilhouetteGaps) -> dict[str, Any]:
    def median(values: Float[np.ndarray, "n"]) -> float | None:
        return float(np.median(values)) if len(values) >= _LEAST_PATCHES else None

    clear, turn = patches[patches.has_contrast], Rotation.from_matrix(view.camera.rotation @ given.rotation.T)
    return {
        "view": view.name,
        "dots_explained_percent": 100 * patches.fit() if len(clear.view) >= _LEAST_PATCHES else None,
        "correlation": median(clear.match),
        "residual_over_noise": median(np.sqrt(patches.residual / patches.noise)),
        "depth_offset_mm": median(1000 * clear.offset),
        "mask_misfit_pixels": median(np.abs(gaps.mask_gaps)),
        "moved_mm": 1000 * float(np.linalg.norm(view.camera.position - given.position)),
        "turned_degrees": float(np.degrees(turn.magnitude())),
    }
