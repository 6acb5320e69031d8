"""Which views of a capture a run uses."""

from collections.abc import Sequence

import numpy as np

from anerf.capture.types import ViewFiles
from anerf.errors import require
from anerf.geometry.camera import Camera


def select_views(views: Sequence[ViewFiles], choice: int | list[int] | None) -> list[ViewFiles]:
    """All views, those at the listed positions, or that many well-spread ones."""
    if choice is None:
        positions = list(range(len(views)))
    elif isinstance(choice, int):
        require(0 < choice <= len(views), f"data.views={choice}: choose from 2 to {len(views)} views")
        positions = spread_order([view.camera for view in views])[:choice]
    else:
        positions = choice
        require(
            len(set(choice)) == len(choice) and all(0 <= i < len(views) for i in choice),
            f"data.views={choice}: list different positions from 0 to {len(views) - 1}",
        )
    require(len(positions) >= 2, "training needs two views or more: add views, or raise data.views")
    return [views[i] for i in sorted(positions)]


def spread_order(cameras: Sequence[Camera]) -> list[int]:
    """Farthest-point order of the cameras' positions: every prefix is well spread."""
    positions = np.array([camera.position for camera in cameras])
    order = [0]
    gap = np.full(len(cameras), np.inf)
    while len(order) < len(cameras):
        gap = np.minimum(gap, np.linalg.norm(positions - positions[order[-1]], axis=1))
        gap[order[-1]] = -1
        order.append(int(gap.argmax()))
    return order
