"""Moves a prediction onto the truth: Open3D's FPFH and RANSAC for a start from anywhere, then ICP."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from anerf.errors import require
from anerf.evaluation.neighbours import SurfaceIndex
from anerf.evaluation.protocol import ScoringProtocol
from anerf.evaluation.regions import thinned
from anerf.evaluation.sizes import robust_size
from anerf.geometry.open3d_import import require_open3d
from anerf.geometry.sampling import lengths, sample_surface, unit
from anerf.geometry.surface import Surface

logger = logging.getLogger(__name__)

Points = Float[np.ndarray, "n 3"]
Transform = Float[np.ndarray, "4 4"]

ICP_POINTS = 10_000
FEATURE_POINTS = 50_000
FEATURE_VOXEL = 0.08  # In root-mean-square radii of the cloud.


@dataclass(frozen=True)
class Registration:
    transform: list[list[float]]  # Truth from prediction, 4 × 4, in metres.
    scale: float
    rmsd_mm: float | None  # Over the points within `inlier_distance_mm` of the truth.
    fitness: float  # The share of points that are.
    inlier_distance_mm: float
    iterations: int
    seconds: float

    def apply(self, surface: Surface) -> Surface:
        transform = np.array(self.transform)
        normals = None if surface.normals is None else unit(surface.normals @ transform[:3, :3].T)
        return Surface(_moved(surface.points, transform), surface.faces, normals)


def register(
    prediction: Surface, truth: Surface, truth_index: SurfaceIndex, protocol: ScoringProtocol
) -> Registration:
    started = time.perf_counter()
    source, target = (_some_points(surface, protocol.seed) for surface in (prediction, truth))
    size = robust_size(target)
    require(
        min(len(source.points), len(target.points)) >= 4 and size > 0 and robust_size(source) > 0,
        "there are too few distinct points to register: use protocol.align=none",
    )
    transform = np.eye(4)
    if protocol.align == "global":
        transform = _global_start(source.points, target.points, protocol)

    points, iterations = thinned(source, ICP_POINTS).points, 0
    to_planes = partial(_point_to_plane, with_scale=protocol.align_scale)
    # Point-to-point is safe from afar, point-to-plane is precise; each stage trusts fewer distant pairs.
    for step, reach, tolerance in (
        (_point_to_point, 0.1, 1e-3),
        (to_planes, 0.02, 1e-5),
        (to_planes, 0, 1e-6),
    ):
        transform, steps = _icp(points, truth_index, transform, step, reach * size, tolerance * size)
        iterations += steps

    inlier_distance = protocol.align_distance or size / 100
    distances = truth_index.distances(_moved(points, transform))
    inliers = distances[distances < inlier_distance]
    fitness, scale = len(inliers) / len(points), float(np.cbrt(np.linalg.det(transform[:3, :3])))
    require(
        scale * robust_size(source) > size / 100 or not protocol.align_scale,
        "the registration shrank the prediction to a speck: try protocol.align=global, or no align_scale",
    )
    if fitness < 0.5:
        logger.warning(
            "only %.0f%% of the prediction fits after registration: look at the report", 100 * fitness
        )
    rmsd_mm = 1000 * float(np.sqrt(np.square(inliers).mean())) if len(inliers) else None
    seconds = time.perf_counter() - started
    return Registration(
        transform.tolist(), scale, rmsd_mm, fitness, 1000 * inlier_distance, iterations, seconds
    )


def _some_points(surface: Surface, seed: int) -> Surface:
    if surface.faces is None:
        return thinned(surface, FEATURE_POINTS)
    return sample_surface(surface, FEATURE_POINTS, seed)


def _icp(
    points: Points,
    truth: SurfaceIndex,
    transform: Transform,
    step: Callable[[Points, Points, Points], Transform],
    reach: float,
    tolerance: float,
) -> tuple[Transform, int]:
    """The loop is here because Open3D's own can neither pair points with a mesh nor count its iterations."""
    iterations, motion = 0, np.inf
    while motion > tolerance and iterations < 30:
        moved = _moved(points, transform)
        nearest = truth.nearest(moved)
        assert nearest.normals is not None
        distances = lengths(nearest.points - moved)
        # Parts that only one surface has would pull the rest off its place.
        paired = distances <= max(reach, 3 * np.median(distances))
        update = step(moved[paired], nearest.points[paired], nearest.normals[paired])
        motion = lengths(_moved(moved, update) - moved).mean()
        transform, iterations = update @ transform, iterations + 1
    return transform, iterations


def _point_to_point(points: Points, partners: Points, _normals: Points) -> Transform:
    open3d = require_open3d()
    pairs = open3d.utility.Vector2iVector(np.arange(len(points), dtype=np.int32)[:, None].repeat(2, 1))
    estimator = open3d.pipelines.registration.TransformationEstimationPointToPoint()
    return estimator.compute_transformation(_open3d_cloud(points), _open3d_cloud(partners), pairs)


def _point_to_plane(points: Points, partners: Points, normals: Points, with_scale: bool) -> Transform:
    """One linearised step. Unlike Open3D's it can scale, and it lets a plane or a sphere stay where it is."""
    centre = points.mean(0)
    radius = lengths(points - centre).mean() or 1.0
    arms = (points - centre) / radius
    columns = [np.cross(arms, normals), normals, (arms * normals).sum(1, keepdims=True) * with_scale]
    gaps = ((partners - points) * normals).sum(1) / radius
    turn, shift, growth = np.split(np.linalg.lstsq(np.hstack(columns), gaps, rcond=1e-3)[0], [3, 6])
    linear = np.exp(growth) * Rotation.from_rotvec(turn).as_matrix()
    return _affine(linear, centre + radius * shift - linear @ centre)


def _global_start(source: Points, target: Points, protocol: ScoringProtocol) -> Transform:
    open3d = require_open3d()
    pipeline = open3d.pipelines.registration
    source_radius, target_radius = (np.sqrt(points.var(0).sum()) for points in (source, target))
    unit_from_source = _centring(source, source_radius if protocol.align_scale else target_radius)
    unit_from_target = _centring(target, target_radius)
    clouds, features = zip(
        _describe(_moved(source, unit_from_source)), _describe(_moved(target, unit_from_target)), strict=True
    )
    open3d.utility.random.seed(protocol.seed)
    with open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error):  # It logs to stdout.
        found = pipeline.registration_ransac_based_on_feature_matching(
            *clouds,
            *features,
            mutual_filter=True,
            max_correspondence_distance=1.5 * FEATURE_VOXEL,
            estimation_method=pipeline.TransformationEstimationPointToPoint(protocol.align_scale),
            checkers=[
                pipeline.CorrespondenceCheckerBasedOnEdgeLength(0.7 if protocol.align_scale else 0.9),
                pipeline.CorrespondenceCheckerBasedOnDistance(1.5 * FEATURE_VOXEL),
            ],
            criteria=pipeline.RANSACConvergenceCriteria(100_000, 0.9999),
        )
    return np.linalg.inv(unit_from_target) @ found.transformation @ unit_from_source


def _describe(points: Points) -> tuple[Any, Any]:
    """A coarse Open3D cloud, and its FPFH features."""
    open3d = require_open3d()
    within = open3d.geometry.KDTreeSearchParamHybrid
    cloud = _open3d_cloud(points).voxel_down_sample(FEATURE_VOXEL)
    cloud.estimate_normals(within(2.5 * FEATURE_VOXEL, 30))
    cloud.orient_normals_towards_camera_location()  # The centre: FPFH needs the same signs in both clouds.
    return cloud, open3d.pipelines.registration.compute_fpfh_feature(cloud, within(6 * FEATURE_VOXEL, 100))


def _open3d_cloud(points: Points) -> Any:
    open3d = require_open3d()
    return open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))


def _centring(points: Points, radius: float) -> Transform:
    return _affine(np.eye(3) / radius, -points.mean(0) / radius)


def _affine(linear: Float[np.ndarray, "3 3"], shift: Float[np.ndarray, "3"]) -> Transform:
    return np.block([[linear, shift[:, None]], [np.eye(4)[3]]])


def _moved(points: Points, transform: Transform) -> Points:
    return points @ transform[:3, :3].T + transform[:3, 3]
