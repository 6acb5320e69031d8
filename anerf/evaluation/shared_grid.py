"""The paper's Chamfer distance with both clouds on one voxel grid, where equal surfaces have equal voxels."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree

from anerf.evaluation.voxels import voxel_keys

Points = Float[np.ndarray, "_ 3"]

# Where each grid starts, in voxels from the world's origin: no point of either cloud can move it.
OFFSETS = np.array([[1, 1, 1], [1, 3, 3], [3, 1, 3], [3, 3, 1]]) / 4

_FEW_VOXELS = 2000
_BLOCK, _MOST_BLOCKS = 32, 100  # Voxels along a side; and how many such blocks are measured.
_SCATTER = 1.2207440846 ** -np.arange(1, 4)  # Roberts's sequence, which spreads a choice of cells evenly.


def shared_chamfer(predicted: Points, true: Points, voxel: float, chamfer: float) -> float:
    """In metres, as is `chamfer`, the figure on each cloud's own grid."""
    clouds, block = (predicted, true), _BLOCK * voxel
    share = _MOST_BLOCKS / len(np.unique(voxel_keys(true[:: len(true) // 10_000 + 1], block)))
    if share >= 1:
        return _on_shared_grids(clouds, voxel)
    # A grid moves no distance by much more than a voxel, so some blocks of a large scene tell that change
    # well. They would not tell the figure itself, which a few far points can decide.
    parts = [cloud[np.floor(cloud / block) @ _SCATTER % 1 < share] for cloud in clouds]
    if not all(map(len, parts)):
        return chamfer
    corners = [np.array([axis.min() for axis in cloud.T]) - voxel / 2 for cloud in clouds]
    own = [_Cells(part.T).merged(voxel, corner) for part, corner in zip(parts, corners, strict=True)]
    return max(0.0, chamfer + _on_shared_grids(parts, voxel) - _chamfer(own))


@dataclass(frozen=True, eq=False)
class _Cells:
    means: Float[np.ndarray, "3 n"]
    counts: Float[np.ndarray, "n"] | None = None  # None for single points.

    def merged(self, size: float, corner: Float[np.ndarray, "3"]) -> Self:
        keys = voxel_keys(self.means.T, size, corner)
        order = keys.argsort()
        keys = keys[order]
        cell = np.empty(len(keys), np.intp)
        cell[order] = np.cumsum(np.diff(keys, prepend=keys[0]) > 0)
        counts = np.bincount(cell, self.counts)
        weighted = (axis if self.counts is None else axis * self.counts for axis in self.means)
        return type(self)(np.stack([np.bincount(cell, axis) / counts for axis in weighted]), counts)


def _on_shared_grids(clouds: Sequence[Points], voxel: float) -> float:
    # Every grid's voxels are made of the same eighths, so the points themselves are sorted only once.
    eighths = [_Cells(cloud.T).merged(voxel / 2, voxel * OFFSETS[0]) for cloud in clouds]
    return fmean(
        _chamfer([cells.merged(voxel, voxel * offset) for cells in eighths], turn, len(OFFSETS))
        for turn, offset in enumerate(OFFSETS)
    )


def _chamfer(clouds: Sequence[_Cells], turn: int = 0, turns: int = 1) -> float:
    """Of a cloud of many voxels, each of the `turns` measures only its share."""
    means = []
    for own, other in (clouds, clouds[::-1]):
        stride = turns if own.means.shape[1] > _FEW_VOXELS else 1
        tree = KDTree(other.means.T, leafsize=32, balanced_tree=False, compact_nodes=False)
        means.append(tree.query(own.means.T[turn % stride :: stride])[0].mean())
    return fmean(means)
