"""Scores one surface against another."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float

from anerf.errors import AnerfError, require
from anerf.evaluation.foreign import Scorable, as_surface
from anerf.evaluation.metrics import distance_metrics, paper_metrics
from anerf.evaluation.neighbours import SurfaceIndex, index_surface
from anerf.evaluation.protocol import ScoringProtocol
from anerf.evaluation.raycasting import MeshScene
from anerf.evaluation.regions import in_box, scored_samples, seen_part, thinned
from anerf.evaluation.registration import register
from anerf.evaluation.shared_grid import shared_chamfer
from anerf.evaluation.sizes import check_same_units
from anerf.formats.reading import without_holes
from anerf.geometry.camera import Camera
from anerf.geometry.sampling import surface_area
from anerf.geometry.surface import Surface
from anerf.version import __version__

logger = logging.getLogger(__name__)

NORMAL_PAIRS = 20_000  # Each way. The standard error of their mean cosine is under 0.003.
FINE_MESH_VERTICES = 5_000  # On a coarser mesh, colours at the vertices would hide errors between them.


@dataclass(frozen=True, eq=False)
class Errors:
    """The distances behind the figures, in metres."""

    surface: Surface  # The prediction as it was scored: after any registration.
    at_points: Float[np.ndarray, "n"]  # From each of `surface.points` to the truth.
    accuracy: Float[np.ndarray, "predicted"]  # From each scored point of the prediction to the truth.
    completeness: Float[np.ndarray, "true"]  # From each scored point of the truth to the prediction.
    signed: Float[np.ndarray, "n"] | None = None  # `at_points`, negative inside a truth that is a mesh.


@dataclass(frozen=True, eq=False)
class Evaluation:
    metrics: dict[str, Any]  # Plain values, ready for JSON.
    errors: Errors


@dataclass(frozen=True, eq=False)
class _Side:
    """The prediction or the truth, ready to be measured from and to."""

    index: SurfaceIndex  # The whole surface: a crop picks the points to score, not what they may be near.
    dense: Surface  # The points within the crop, for the voxels.
    queries: Surface  # The same; but of a mesh's, only as many as a mean needs.
    spacing_mm: float | None = None
    unscored_percent: float = 0.0  # What the crop leaves out: of a mesh's area, or of a cloud's points.


@dataclass(frozen=True, eq=False)
class Truth:
    """The half of a score that needs no prediction, and so can be made while a model trains."""

    surface: Surface
    protocol: ScoringProtocol
    cameras: Sequence[Camera]

    @cached_property
    def index(self) -> SurfaceIndex:
        return index_surface(self.surface)

    @cached_property
    def side(self) -> _Side:
        return _side("the truth", self.surface, self.index, self.protocol, self.cameras, self.protocol.seed)


def score(
    prediction: Scorable,
    truth: Scorable,
    protocol: ScoringProtocol | None = None,
    *,
    cameras: Sequence[Camera] = (),
    cloud: Surface | None = None,
    crops_cloud: bool = False,
) -> Evaluation:
    """Every metric of `prediction` against `truth`, both in metres.

    With `cameras`, a mesh is scored only where two of them see it. A `cloud` stands in for the
    prediction in the paper's protocol (*chamfer_mm and p_*mm), as a run's points.ply does for its mesh.
    It is taken whole, unless `crops_cloud`: then it must lie on that mesh, and have its normals.
    """
    truth = _as_surface("the truth", truth)
    return score_against(prediction, Truth(truth, protocol or ScoringProtocol(), cameras), cloud, crops_cloud)


def score_against(
    prediction: Scorable,
    against: Truth,
    cloud: Surface | None = None,
    crops_cloud: bool = False,
) -> Evaluation:
    truth, protocol, cameras = against.surface, against.protocol, against.cameras
    prediction = _as_surface("the prediction", prediction)
    cloud = cloud and _as_surface("the predicted cloud", cloud)
    require(
        not cameras or truth.faces is not None,
        "cameras can crop only a truth that is a mesh, for its occlusions: crop a cloud by protocol.box",
    )
    if protocol.check_units and not protocol.align_scale:
        check_same_units(prediction, truth)

    registration = None
    if protocol.align != "none":
        registration = register(prediction, truth, against.index, protocol)
        prediction, cloud = registration.apply(prediction), cloud and registration.apply(cloud)

    true = against.side
    sampling = protocol if cloud is None else replace(protocol, max_samples=protocol.min_samples)
    predicted = _side(
        "the prediction", prediction, index_surface(prediction), sampling, cameras, protocol.seed + 1
    )
    if cloud is not None:
        if crops_cloud and cameras:
            cloud = seen_part("the predicted cloud", cloud, predicted.index, cameras)
        predicted = replace(
            predicted, dense=in_box("the predicted cloud", cloud, protocol.box), spacing_mm=None
        )
    if max(predicted.spacing_mm or 0, true.spacing_mm or 0) > 1000 * protocol.voxel:
        logger.warning(
            "the mesh's samples are over a voxel apart, which inflates chamfer_mm: "
            "check the units, or raise protocol.voxel or protocol.max_samples"
        )

    accuracy = true.index.distances(predicted.queries.points)
    completeness = predicted.index.distances(true.queries.points)
    is_fine = prediction.faces is not None and len(prediction.points) >= FINE_MESH_VERTICES
    shown = prediction if is_fine else predicted.queries
    if isinstance(true.index, MeshScene):
        signed = true.index.signed_distances(shown.points)
        errors = Errors(shown, np.abs(signed), accuracy, completeness, signed)
    else:
        errors = Errors(
            shown, true.index.distances(shown.points) if is_fine else accuracy, accuracy, completeness
        )
    normal_consistency = _normal_consistency(predicted, true)
    sampled = {
        "pred_points": len(accuracy),
        "truth_points": len(completeness),
        "pred_spacing_mm": predicted.spacing_mm,
        "truth_spacing_mm": true.spacing_mm,
        "pred_unscored_percent": predicted.unscored_percent,
        "truth_unscored_percent": true.unscored_percent,
    }
    clouds = predicted.dense.points, true.dense.points
    del predicted, true, against  # Large clouds need the trees' memory for their voxels.

    metrics: dict[str, Any] = paper_metrics(*clouds, protocol.voxel, protocol.thresholds)
    metrics["shared_chamfer_mm"] = 1000 * shared_chamfer(
        *clouds, protocol.voxel, metrics["chamfer_mm"] / 1000
    )
    if truth.faces is not None:
        metrics["surface_mm"] = 500 * float(accuracy.mean() + completeness.mean())
    metrics |= distance_metrics(accuracy, completeness, protocol.fscore_thresholds)
    metrics["normal_consistency"] = normal_consistency
    if registration is not None:
        metrics["registration"] = asdict(registration)
    metrics["scored"] = sampled
    metrics["protocol"] = asdict(protocol) | {"cameras": len(cameras), "anerf_version": __version__}
    return Evaluation(metrics, errors)


def _as_surface(name: str, given: Scorable) -> Surface:
    surface = as_surface(given)
    points = np.ascontiguousarray(surface.points, np.float64)
    require(points.ndim == 2 and points.shape[1] == 3, f"{name} has shape {points.shape}: give (n, 3)")
    try:
        return without_holes(replace(surface, points=points), name)[0]
    except ValueError as error:
        raise AnerfError(f"cannot score {name}: {error}") from error


def _side(
    name: str,
    surface: Surface,
    index: SurfaceIndex,
    protocol: ScoringProtocol,
    cameras: Sequence[Camera],
    seed: int,
) -> _Side:
    if surface.faces is None:
        cloud = in_box(name, surface, protocol.box)
        return _Side(index, cloud, cloud, None, 100 * (1 - len(cloud.points) / len(surface.points)))
    samples, spacing = scored_samples(name, surface, index, protocol, cameras, seed)
    unscored = max(0.0, round(100 * (1 - len(samples.points) * spacing**2 / surface_area(surface)), 6))
    return _Side(index, samples, thinned(samples, protocol.min_samples), 1000 * spacing, unscored)


def _normal_consistency(predicted: _Side, true: _Side) -> float | None:
    """None if a cloud has no normals, and too few points to estimate them."""
    means = []
    for side, other in ((predicted, true), (true, predicted)):
        points = thinned(side.queries, NORMAL_PAIRS).points
        own, partners = side.index.nearest(points).normals, other.index.nearest(points).normals
        assert own is not None and partners is not None
        if not (own.any() and partners.any()):
            return None
        means.append(np.abs((own * partners).sum(1)).mean(dtype=float))
    return min(1.0, float(np.mean(means)))
