"""Refuses a run whose grids cannot fit in memory, before any is made."""

from math import prod

import torch

from anerf.errors import require
from anerf.rendering.scene import Scene
from anerf.runs.process import usable_memory
from anerf.stages.surfaces import ExtractConfig

# The least that was measured, so that no run that would fit is refused.
_BYTES_A_CELL = 40  # The pyramid, its gradients, Adam's moments, and their copy in a checkpoint.
_BYTES_A_VERTEX = 300  # With its faces.
_VERTICES_A_SQUARED_SIDE = 2  # A ball that fills the grid has over 4.


def require_room(scene: Scene, extract: ExtractConfig, device: torch.device) -> None:
    if scene.grid is None:  # The other grids' settings are bounded to well under a gigabyte.
        return
    cells, grid = prod(scene.grid.shape), f"a grid of {' × '.join(map(str, scene.grid.shape))} cells"
    memory = usable_memory()
    on_device = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else memory
    _require(f"training {grid}", _BYTES_A_CELL * cells, on_device, "model.size.resolution")
    if extract.method != "fusion":
        vertices = _VERTICES_A_SQUARED_SIDE * cells ** (2 / 3) * 4**extract.subdivisions
        _require(f"the mesh of {grid}", _BYTES_A_VERTEX * vertices, memory, "extract.subdivisions")


def _require(what: str, needed: float, available: float, key: str) -> None:
    require(
        needed <= available,
        f"{what} needs over {needed / 1e9:.1f} GB, and {available / 1e9:.1f} GB are free: lower {key}",
    )
