"""Refuses a grid or a mesh that cannot fit in memory, before it is made.

Only a scene's own grid matters: the settings of the others are bounded to under a gigabyte.
"""

from math import prod

import torch

from anerf.errors import require
from anerf.rendering.scene import Scene
from anerf.runs.process import usable_memory
from anerf.stages.surfaces import ExtractConfig

_BYTES_A_CELL, _BYTES_A_VERTEX = 100, 700  # At their peaks, 111 and 740 were measured.
_GPU_BYTES_A_CELL = 24  # The pyramid, its sum, their gradients, and Adam's two moments.
_VERTICES_A_SQUARED_SIDE = 2  # A ball that fills the grid has 3.5, and a slim figure about half of that.


def require_room_to_train(scene: Scene, device: torch.device) -> None:
    if scene.grid is None:
        return
    cells, grid = prod(scene.grid.shape), f"a grid of {' × '.join(map(str, scene.grid.shape))} cells"
    _require(grid, _BYTES_A_CELL * cells, usable_memory(), "model.size.resolution")
    if device.type == "cuda":
        free = torch.cuda.mem_get_info(device)[0]
        _require(f"on the GPU, {grid}", _GPU_BYTES_A_CELL * cells, free, "model.size.resolution")


def require_room_to_extract(scene: Scene, extract: ExtractConfig) -> None:
    if scene.grid is not None and extract.method != "fusion":
        vertices = _VERTICES_A_SQUARED_SIDE * prod(scene.grid.shape) ** (2 / 3) * 4**extract.subdivisions
        _require("the mesh", _BYTES_A_VERTEX * vertices, usable_memory(), "extract.subdivisions")


def _require(what: str, needed: float, free: float, key: str) -> None:
    require(
        needed <= free, f"{what} needs {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free: lower {key}"
    )
