"""Adjusts given poses and optics, and keeps only the changes that stand clear of the noise."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from anerf.adjustment.causes import LEAST_CHANGE
from anerf.adjustment.optics import Optics
from anerf.capture.selection import spread_order
from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera
from anerf.preflight.rig.evidence import Witnesses

_AT_ONCE, _ANCHORS = 40, 16
_REACH = 2.5  # Pixels by which a pose may be off for training to refine it.
_TIMES_NOISE = 4
_FARTHEST = 0.2  # Of the distance, focal length or scale. A greater change has found some false likeness.
_SIGNIFICANT = 6  # Standard deviations. Masks' errors are not independent, and alone give up to 4.
_LEAST_SHIFT = 0.04  # Pixels at the picture's edge.
_FIELDS = tuple(part.name for part in fields(Optics))


class Freedom(NamedTuple):
    """What may change."""

    poses: bool
    optics: bool


@dataclass(frozen=True, eq=False)
class Poses:
    cameras: dict[int, Camera]  # Of the views that fit, without the optics.
    moved: list[int]
    noise: float  # Of a typical measurement, in pixels.
    optics: Optics
    size_doubt: float


def settle_poses(given: dict[int, Camera], witnesses: Witnesses, box: Bounds, freedom: Freedom) -> Poses:
    """`box` is around the object."""
    indices = list(given)
    order = [indices[i] for i in spread_order(list(given.values()))]
    poses = _settled({i: given[i] for i in order[:_AT_ONCE]}, {}, witnesses, box, freedom, Optics())
    anchors = dict(list(poses.cameras.items())[:_ANCHORS])
    for start in range(_AT_ONCE, len(order), _AT_ONCE - _ANCHORS):
        batch = {i: given[i] for i in order[start : start + _AT_ONCE - _ANCHORS]}
        more = _settled(batch, anchors, witnesses, box, freedom._replace(optics=False), poses.optics)
        poses.cameras.update(more.cameras)
        poses.moved.extend(more.moved)
    return replace(poses, cameras=dict(sorted(poses.cameras.items())), moved=sorted(poses.moved))


def _settled(
    batch: dict[int, Camera],
    anchors: dict[int, Camera],
    witnesses: Witnesses,
    box: Bounds,
    freedom: Freedom,
    optics: Optics,
) -> Poses:
    """Of the views in `batch`. The `anchors` are settled already, and stay where they are."""
    own, count = list(batch.values()), len(batch)
    distance = float(np.median([np.linalg.norm(camera.position - box.centre) for camera in own]))
    is_free = (np.arange(count + len(anchors)) < count) & freedom.poses
    adjusted = partial(witnesses.adjusted, batch | anchors, distance, is_free, optics)

    found = adjusted(() if freedom.optics else _FIELDS)
    new = [replace(camera, world_from_camera=pose) for camera, pose in zip(own, found.poses, strict=False)]
    misses, noise, focal = found.misses[:count], found.noise[:count], own[0].intrinsics.focal
    moves, usual = _displacements(own, new, box) / distance, float(np.median(noise))
    travels = (
        np.linalg.norm([a.position - b.position for a, b in zip(own, new, strict=True)], axis=1) / distance
    )
    fits = (misses < max(1, _TIMES_NOISE * usual)) & (np.maximum(moves, travels) < _FARTHEST)
    least_move = np.maximum(_REACH, _TIMES_NOISE * noise.clip(min=usual)) / focal
    is_moved = fits & (moves > least_move) & (found.counts[:count] > 6)
    if are_all_moved := is_moved.mean() > 1 / 4:  # Then the others are no better for being near.
        is_moved = fits

    def is_clear(name: str) -> bool:
        least = LEAST_CHANGE if name in ("focal", "depths") else _LEAST_SHIFT / focal
        return (
            max(_SIGNIFICANT * getattr(found.doubts, name), least)
            < abs(getattr(found.optics, name))
            < _FARTHEST
        )

    if freedom.optics:
        clear = tuple(filter(is_clear, _FIELDS))
        if are_all_moved or clear:  # In part, each can pass for another.
            found = adjusted(tuple(name for name in _FIELDS if name not in clear), clear)
        optics = Optics(**{name: getattr(found.optics, name) for name in clear})
    settled = {
        i: replace(old, world_from_camera=pose) if moved else old
        for (i, old), pose, moved, fit in zip(batch.items(), found.poses, is_moved, fits, strict=False)
        if fit
    }
    return Poses(settled, np.array(list(batch))[is_moved].tolist(), usual, optics, found.size_doubt)


def _displacements(
    before: Sequence[Camera], after: Sequence[Camera], box: Bounds
) -> Float[np.ndarray, "views"]:
    """Metres by which the object moves in each camera's frame, root mean square."""
    points = (box.corners + box.centre) / 2
    old, new = (
        np.array([(points - c.position) @ c.rotation for c in cameras]) for cameras in (before, after)
    )
    return np.sqrt(np.square(new - old).sum(-1).mean(-1))
