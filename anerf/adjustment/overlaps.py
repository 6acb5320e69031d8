"""Where two views show the same surface, they must put it in the same place, with the same texture."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from anerf.adjustment.depths import SAMPLES, TABLE_SAMPLES, Depths, dots
from anerf.adjustment.estimate import Estimate, Poses
from anerf.adjustment.optics import Optics, by_optics
from anerf.adjustment.solver import Misses

Pairs = Int[np.ndarray, "pairs 2"]

_PARTNERS = 6  # For each view.
_WIDEST_ANGLE = 0.7  # Radians between two views that still see much the same.
_ALIKE = 0.9  # The least cosine between two normals of one surface. Each view rounds an edge its own way.
_FARTHEST = 0.1  # Of the depth, between two points of one surface.
LEAST_NOISE = 0.05, 0.03  # Pixels; and contrast, as much as the dots leave on a blank.
# Matching rounds a curved surface, and shading moves with the projector, alike in many samples.
_REDUNDANCY = 40.0, 120.0


class Compared(NamedTuple):
    """Each pair's samples against the second view, in its frame: first their place, then their texture."""

    misses: Float[np.ndarray, "2 pairs samples"]  # NaN where the second view shows something else.
    ways: Float[np.ndarray, "2 pairs samples 3"]  # Their derivatives by a sample's place.
    middles: Float[np.ndarray, "pairs samples 3"]
    is_table: Bool[np.ndarray, "pairs samples"]


def compared(
    depths: Depths,
    pairs: Pairs,
    second_from_first: Poses,
    optics: Optics,
    sweeps: Float[np.ndarray, "pairs 2 6"] | None = None,
    alike: float = _ALIKE,
) -> Compared:
    """Places miss by pixels at the object's distance. Farther off, depths are rough, and count for less."""
    first, second = (None, None) if sweeps is None else sweeps.astype(np.float32).swapaxes(0, 1)[:, :, None]
    own = depths.lifted(depths.samples[pairs[:, 0]], optics, first)
    motions, lens = second_from_first.astype(np.float32), depths.lens
    points = own.points @ motions[:, :3, :3].mT + motions[:, None, :3, 3]
    normals = own.normals @ motions[:, :3, :3].mT

    nearness = float(np.exp(optics.focal)) / np.where(points[..., 2] > 0, points[..., 2], np.nan)
    # The cells at the border have no slopes on one side, and stand for all that is out of frame.
    u = (
        np.nan_to_num(lens.fx * points[..., 0] * nearness + lens.cx)
        .clip(0, lens.width - 1)
        .round()
        .astype(int)
    )
    v = (
        np.nan_to_num(lens.fy * points[..., 1] * nearness + lens.cy)
        .clip(0, lens.height - 1)
        .round()
        .astype(int)
    )
    theirs = depths.lifted(depths.cells[pairs[:, 1:], v, u], optics, second)
    gaps, middles = points - theirs.points, (points + theirs.points) / 2
    is_match = (
        (u % (lens.width - 1) > 0) & (v % (lens.height - 1) > 0) & (dots(normals, theirs.normals) > alike)
    )
    is_match &= np.abs(gaps[..., 2]) < _FARTHEST * points[..., 2]

    scale = depths.focal * depths.distance / (own.points[..., 2] ** 2 + theirs.points[..., 2] ** 2)
    slopes = (own.slopes @ motions[:, :3, :3].mT + theirs.slopes) / 2
    ways = np.stack([(normals + theirs.normals) * scale[..., None], slopes])
    misses = dots(ways, gaps)
    misses[1] += theirs.texture - own.texture
    return Compared(np.where(is_match, misses, np.nan), ways, middles, own.is_table & theirs.is_table)


class Overlaps:
    def __init__(self, depths: Depths, views: Sequence[int], poses: Poses) -> None:
        """`views` says which of the depths each of the estimate's views has."""
        self._depths, self._views, self._pairs = depths, np.array(views), _partners(poses)

    def __call__(self, estimate: Estimate) -> list[Misses]:
        depths, pairs, optics = self._depths, self._pairs, estimate.optics
        motions = np.linalg.inv(estimate.poses[pairs[:, 1]]) @ estimate.poses[pairs[:, 0]]
        velocities = estimate.velocities[pairs].astype(np.float32)
        misses, ways, middles, is_table = compared(
            depths, self._views[pairs], motions, optics, optics.readout * velocities
        )

        # With each point's own noise in the derivatives, a smaller world would always seem to fit better.
        rotations = motions[:, :3, :3].astype(np.float32)
        in_first = (middles - motions[:, None, :3, 3].astype(np.float32)) @ rotations
        sides = (in_first, ways @ rotations), (middles, -ways)
        turns = [np.cross(points, way) for points, way in sides]
        parts = zip(sides, turns, velocities.swapaxes(0, 1), strict=True)
        shared = np.add(*(self._by_optics(*side, turn, velocity) for side, turn, velocity in parts))
        by_turns, by_shifts = np.concatenate(turns, -1), np.concatenate([way for _, way in sides], -1)
        every = np.arange(len(estimate["optics"]))[None]

        def of(kind: int, chosen: Bool[np.ndarray, "pairs samples"], count: int) -> Misses:
            parts = {"turns": (pairs, by_turns), "shifts": (pairs, by_shifts), "optics": (every, shared)}
            by = {name: (rows, values[kind, :, :count]) for name, (rows, values) in parts.items()}
            values = np.where(chosen, misses[kind], np.nan)[:, :count]
            return Misses(values, pairs, by, LEAST_NOISE[kind], _REDUNDANCY[kind])

        return [of(0, ~is_table, SAMPLES), of(0, is_table, TABLE_SAMPLES), of(1, is_table, TABLE_SAMPLES)]

    def _by_optics(
        self,
        points: Float[np.ndarray, "pairs samples 3"],
        ways: Float[np.ndarray, "2 pairs samples 3"],
        by_turn: Float[np.ndarray, "2 pairs samples 3"],
        velocities: Float[np.ndarray, "pairs 6"],
    ) -> Float[np.ndarray, "2 pairs samples 10"]:
        baseline, depth = self._depths.baseline[:2].astype(np.float32), points[..., 2:]
        left, outwards = points[..., :2] / depth, dots(ways, points)
        by_right = (outwards[..., None] * depth) * (baseline / (baseline @ baseline))
        right = self._depths.in_right(left, 1 / depth)
        derivatives = by_optics(left, ways[..., :2] * depth - by_right, right, by_right)
        moving = dots(by_turn, velocities[:, None, :3]) + dots(ways, velocities[:, None, 3:])
        derivatives[..., -2], derivatives[..., -1] = left[..., 1] * moving, outwards
        return derivatives


def _partners(poses: Poses) -> Pairs:
    """The nearest, and others out to the widest angle: far ones close loops, and tell the optics."""
    ways = poses[:, :3, 2]
    angles = np.arccos((ways @ ways.T).clip(-1, 1)) + 9 * np.eye(len(ways))
    order, count = np.argsort(angles, kind="stable"), min(_PARTNERS, len(ways) - 1)
    within = np.maximum((angles < _WIDEST_ANGLE).sum(1), count)
    ranks = np.arange(count) + (within[:, None] - count) * np.linspace(0, 1, count) ** 2
    partners = np.take_along_axis(order, ranks.astype(int), 1)
    return np.column_stack([np.arange(len(ways)).repeat(count), partners.ravel()])
