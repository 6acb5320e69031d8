"""Adjusts poses, focal length and scale, and keeps only the changes that stand clear of the noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from anerf.capture.selection import spread_order
from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera
from anerf.preflight.rig.adjustment import OF_POSE, Measure, adjust

LEAST_VIEWS = 6  # Fewer have hardly more measurements than unknowns, and no majority.

_AT_ONCE, _ANCHORS = 40, 16
_REACH = 2.5  # Pixels by which a pose may be off for training to refine it.
_TIMES_NOISE = 4
_FARTHEST = 0.2  # Of the distance, focal length or scale. A greater change has found some false likeness.
_SIGNIFICANT = 6  # Standard deviations. Masks' errors are not independent, and alone give up to 4.
_LEAST_CHANGE = 0.0035  # Of focal length or scale: a calibration's own error.

# The measure among these views, from these first cameras.
MeasureOf = Callable[[Sequence[int], Sequence[Camera]], Measure]


class Freedom(NamedTuple):
    """What may change."""

    poses: bool
    focal: bool
    scale: bool


@dataclass(frozen=True, eq=False)
class Poses:
    cameras: dict[int, Camera]  # Of the views that fit: with the new focal length, but in the given scale.
    moved: list[int]
    noise: float  # Of a typical measurement, in pixels.
    focal: float = 1.0
    scale: float = 1.0


def settle_poses(given: dict[int, Camera], measure_of: MeasureOf, box: Bounds, freedom: Freedom) -> Poses:
    """`box` is around the object."""
    indices = list(given)
    order = [indices[i] for i in spread_order(list(given.values()))]
    poses = _settled(given, order[:_AT_ONCE], {}, measure_of, box, freedom)
    anchors = dict(list(poses.cameras.items())[:_ANCHORS])
    zoomed = {i: Camera(c.intrinsics.zoomed(poses.focal), c.world_from_camera) for i, c in given.items()}
    for start in range(_AT_ONCE, len(order), _AT_ONCE - _ANCHORS):
        batch = order[start : start + _AT_ONCE - _ANCHORS]
        more = _settled(zoomed, batch, anchors, measure_of, box, freedom._replace(focal=False))
        poses.cameras.update(more.cameras)
        poses.moved.extend(more.moved)
    return replace(poses, cameras=dict(sorted(poses.cameras.items())), moved=sorted(poses.moved))


def _settled(
    given: dict[int, Camera],
    batch: list[int],
    anchors: dict[int, Camera],
    measure_of: MeasureOf,
    box: Bounds,
    freedom: Freedom,
) -> Poses:
    """Of the views in `batch`. The `anchors` are settled already, and stay where they are."""
    own = [given[i] for i in batch]
    cameras = [*own, *anchors.values()]
    distance = float(np.median([np.linalg.norm(camera.position - box.centre) for camera in own]))
    is_free = (np.arange(len(cameras)) < len(own)) & freedom.poses
    adjusted = partial(adjust, cameras, measure_of([*batch, *anchors], cameras), distance, is_free)

    found = adjusted((freedom.focal, freedom.scale))
    new, misses, noise = found.cameras[: len(own)], found.misses[: len(own)], found.noise[: len(own)]
    moves, usual = _displacements(own, new, box) / distance, float(np.median(noise))
    travels = (
        np.linalg.norm([a.position - b.position for a, b in zip(own, new, strict=True)], axis=1) / distance
    )
    fits = (misses < max(1, _TIMES_NOISE * usual)) & (np.maximum(moves, travels) < _FARTHEST)
    least_move = np.maximum(_REACH, _TIMES_NOISE * noise.clip(min=usual)) / own[0].intrinsics.focal
    is_moved = fits & (moves > least_move) & (found.counts[: len(own)] > OF_POSE)
    least = _LEAST_CHANGE * (freedom.focal + freedom.scale)  # In part, each can pass for the other.
    sizes = np.abs(found.shared)
    is_changed = (sizes > np.maximum(_SIGNIFICANT * found.shared_doubt, least)) & (sizes < _FARTHEST)
    if are_all_moved := is_moved.mean() > 1 / 4:  # Then the others are no better for being near.
        is_moved = fits
    if freedom.focal and not is_changed[0] and (are_all_moved or is_changed[1]):
        found = adjusted((False, freedom.scale))

    focal, depth_factor = np.exp(found.shared * is_changed).tolist()
    settled = {
        i: Camera(old.intrinsics.zoomed(focal), (camera if moved else old).world_from_camera)
        for i, old, camera, moved, fit in zip(batch, own, found.cameras, is_moved, fits, strict=False)
        if fit
    }
    return Poses(settled, np.array(batch)[is_moved].tolist(), usual, focal, 1 / depth_factor)


def _displacements(
    before: Sequence[Camera], after: Sequence[Camera], box: Bounds
) -> Float[np.ndarray, "views"]:
    """Metres by which the object moves in each camera's frame, root mean square."""
    points = (box.corners + box.centre) / 2
    old, new = (
        np.array([(points - c.position) @ c.rotation for c in cameras]) for cameras in (before, after)
    )
    return np.sqrt(np.square(new - old).sum(-1).mean(-1))
