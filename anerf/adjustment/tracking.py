"""First poses from matched depth and texture, for the solver to start from.

Each frame is aligned to the one before. Where that fails, the frames that follow are a piece by themselves,
which is stood on the table and tried against the frames that are placed.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
from jaxtyping import Bool, Float
from scipy.ndimage import median_filter
from scipy.spatial.transform import Rotation

from anerf.adjustment.depths import Depths, spread_over
from anerf.adjustment.estimate import Poses, motions
from anerf.adjustment.optics import Optics
from anerf.adjustment.overlaps import LEAST_NOISE, Pairs, compared
from anerf.adjustment.solver import CAUCHY
from anerf.geometry.camera import look_at
from anerf.geometry.planes import commonest_plane, heights

Pose = Float[np.ndarray, "4 4"]

_LENIENCE = np.geomspace(8, 1, 12)  # Times the noise, at each step: what has yet to come in is no outlier.
_ALIKE = 0.8  # A cosine. Normals are as far apart as the first guess is off.
_REACH = 0.2  # Radians, or of the distance: how far a step may go where nothing holds it.
_CLOSE = 1.2  # Pixels.
_FITS, _LEAST_FIT = 0.4, 0.15  # Of the usual share of close samples, off the table; and that share at least.
_FEWEST = 50  # Samples off the table, of which the share is taken.
_TRIED, _WITNESSES = 3, 10  # Frames of a lost piece, and of those that are placed.
_HEADINGS = 0.35 * np.arange(-2, 3)  # Radians. Views that are farther apart share too little.
_FOUND = 0.55  # Of the usual fit. Among so many trials, a wrong one reaches nearly half.
_RETRIES, _NEIGHBOURS = 2, 15
_SURE = 0.4  # A fit that wrongly matched dots do not reach.
_SLIP = 2.0  # Times more samples fit than where the markers put the frame.


@dataclass(frozen=True, eq=False)
class Track:
    poses: dict[int, Pose]
    slips: list[int]  # The first frame after each time that the object moved against the markers.


def track(depths: Depths, optics: Optics, by_markers: Mapping[int, Pose]) -> Track:
    """In the markers' world as it was at first; or else in the frame of some view."""
    count = len(depths.cells)
    pairs = np.column_stack([np.arange(1, count), np.arange(count - 1)])
    marked = sorted(by_markers)
    # Each frame with markers follows the last one that had them.
    pairs[np.array(marked[1:], int) - 1, 1] = marked[:-1]
    is_marked = np.isin(pairs[:, 0], marked) & np.isin(pairs[:, 1], marked)
    guesses = np.tile(np.eye(4), (len(pairs), 1, 1))
    for index in np.flatnonzero(is_marked):
        guesses[index] = np.linalg.inv(by_markers[pairs[index, 1]]) @ by_markers[pairs[index, 0]]
    steps, fits = _aligned(
        depths, optics, pairs, guesses, ~is_marked
    )  # The markers' own texture would hide a slip.
    for _ in range(_RETRIES):  # A thin or a round thing may stick at no motion, where its neighbours did not.
        others, their_fits = _aligned(depths, optics, pairs, _usual(steps))
        is_better = ~is_marked & (their_fits > 0.9 * fits)
        steps[is_better], fits[is_better] = others[is_better], their_fits[is_better]
    least = np.maximum(_FITS * median_filter(fits, _NEIGHBOURS), _LEAST_FIT)
    has_slipped = is_marked & (fits > np.maximum(_SURE, _SLIP * _fits(depths, optics, pairs, guesses)))
    steps[is_marked & ~has_slipped] = guesses[is_marked & ~has_slipped]

    pieces, piece_of = [{0: np.eye(4)}], [0]
    for (frame, before), step, is_linked in zip(
        pairs.tolist(), steps, is_marked | (fits > least), strict=True
    ):
        piece_of.append(piece_of[before] if is_linked else len(pieces))
        if is_linked:
            pieces[piece_of[before]][frame] = pieces[piece_of[before]][before] @ step
        else:
            pieces.append({frame: np.eye(4)})
    placed = pieces[piece_of[marked[0]]] if marked else max(pieces, key=len)
    for piece in sorted(pieces, key=lambda piece: min(abs(a - b) for a, b in product(piece, placed))):
        if (
            piece is not placed
            and (
                motion := _relocated(
                    depths, optics, piece, placed, max(_FOUND * float(np.median(fits)), _LEAST_FIT)
                )
            )
            is not None
        ):
            placed |= {frame: motion @ pose for frame, pose in piece.items()}
    world = by_markers[marked[0]] @ np.linalg.inv(placed[marked[0]]) if marked else np.eye(4)
    return Track({frame: world @ placed[frame] for frame in sorted(placed)}, pairs[has_slipped, 0].tolist())


def standing(depths: Depths, optics: Optics, poses: Mapping[int, Pose]) -> Pose | None:
    """A frame on the table, under what stands on it, with z up and the first view towards −y."""
    views, stacked = list(poses), np.array(list(poses.values()))
    lifted = depths.lifted(depths.cells[views, ::4, ::4].reshape(len(views), -1, 9), optics, None)
    points, relief = (
        (own @ stacked[:, :3, :3].mT + stacked[:, None, :3, 3]).reshape(-1, 3)
        for own in (lifted.points, depths.lifted(depths.samples[views], optics, None).points)
    )
    is_near = lifted.points[..., 2].ravel() < 2 * depths.distance
    pixel = depths.distance / depths.focal
    table, _ = commonest_plane(points[is_near], stacked[:, :3, 3], 2 * _CLOSE * pixel)
    if table is None or not (relief := relief[heights(table, relief) > 4 * _CLOSE * pixel]).size:
        return None
    foot = np.median(relief, 0)
    foot -= heights(table, foot) * table[:3]
    return look_at(foot, foot + table[:3], tuple(stacked[0, :3, 3] - foot))


def _usual(steps: Poses) -> Poses:
    """For each step, the median of those around it."""
    twists = np.hstack([Rotation.from_matrix(steps[:, :3, :3]).as_rotvec(), steps[:, :3, 3]])
    return motions(median_filter(twists, _NEIGHBOURS, axes=0))


def _relocated(
    depths: Depths, optics: Optics, piece: dict[int, Pose], placed: dict[int, Pose], least: float
) -> Pose | None:
    """What takes the piece to where it belongs."""
    frame, before = min(product(piece, placed), key=lambda pair: abs(pair[0] - pair[1]))
    own, witnesses = (
        list(dict.fromkeys([nearest, *np.array(list(views))[spread_over(len(views), most)].tolist()]))
        for nearest, views, most in ((frame, piece, _TRIED), (before, placed, _WITNESSES))
    )
    stands = {view: standing(depths, optics, {view: np.eye(4)}) for view in (*own, *witnesses)}
    turns = motions(np.outer(_HEADINGS, np.eye(6)[2]))
    pairs, guesses = [(frame, before)], [np.eye(4)]
    for first, second in product(own, witnesses):
        if (mine := stands[first]) is not None and (theirs := stands[second]) is not None:
            pairs += [(first, second)] * len(turns)
            guesses += list(theirs @ turns @ np.linalg.inv(mine))
    steps, fits = _aligned(depths, optics, np.array(pairs), np.array(guesses))
    moves = np.array(
        [placed[b] @ step @ np.linalg.inv(piece[a]) for (a, b), step in zip(pairs, steps, strict=True)]
    )
    # A thing may look the same from two sides, but the camera has probably not gone far.
    travel = np.linalg.norm((moves @ piece[frame] - placed[before])[:, :3, 3], axis=1) / depths.distance
    best = (fits / (1 + travel / 8)).argmax()
    return moves[best] if fits[best] > least else None


def _aligned(
    depths: Depths,
    optics: Optics,
    pairs: Pairs,
    guesses: Poses,
    by_texture: Bool[np.ndarray, "pairs"] | bool = True,
) -> tuple[Poses, Float[np.ndarray, "pairs"]]:
    """Each pair by itself: from the first view's frame to the second's, and how well they then fit."""
    damping = np.diag(1 / (_REACH * np.repeat([1, depths.distance], 3)) ** 2)
    for lenience in _LENIENCE:
        misses, ways, middles, _ = compared(depths, pairs, guesses, optics, alike=_ALIKE)
        misses[1, np.logical_not(by_texture)] = np.nan
        is_known, sizes = np.isfinite(misses), np.sort(np.abs(misses))
        medians = np.nan_to_num(np.take_along_axis(sizes, is_known.sum(-1, keepdims=True) * 2 // 3, -1))
        noise, misses = (
            lenience * np.maximum(medians, np.reshape(LEAST_NOISE, (2, 1, 1))),
            np.nan_to_num(misses),
        )
        jacobian = np.nan_to_num(np.concatenate([np.cross(middles, ways), ways], -1, dtype=float))
        weighted = jacobian.mT * (is_known / (noise**2 + (misses / CAUCHY) ** 2))[..., None, :]
        steps = np.linalg.solve(
            (weighted @ jacobian).sum(0) + damping, -(weighted @ misses[..., None]).sum(0)
        )
        guesses = motions(steps[..., 0]) @ guesses
    return guesses, _fits(depths, optics, pairs, guesses)


def _fits(depths: Depths, optics: Optics, pairs: Pairs, steps: Poses) -> Float[np.ndarray, "pairs"]:
    """A table fits itself wherever it slides, so only what stands on it counts."""
    misses = compared(depths, pairs, steps, optics, alike=_ALIKE).misses[0]
    closeness = np.nan_to_num(np.exp(-((misses / _CLOSE) ** 2)))
    is_relief = depths.samples[pairs[:, 0], :, 8] == 0
    return (closeness * is_relief).sum(1) / is_relief.sum(1).clip(min=_FEWEST)
