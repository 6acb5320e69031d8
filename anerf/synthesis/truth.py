"""The mesh that is both rendered and saved as the truth."""

import numpy as np
from jaxtyping import Float
from skimage.measure import marching_cubes

from anerf.errors import require
from anerf.geometry.surface import Surface
from anerf.synthesis.parts import Part
from anerf.synthesis.readers import file_parts, has_y_up
from anerf.synthesis.recipe import Shape, random_stream
from anerf.synthesis.sdf import Solid
from anerf.synthesis.shapes import ASSEMBLIES, SHAPES

Z_UP_FROM_Y_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
_BLOCK = 4  # Cells each way that one coarse sample stands for.
_NEAR = 6  # Cells. A block's own reach, one for its neighbours, and a margin for inexact distances.


def true_parts(shape: Shape, seed: int, variant: str = "scalar") -> list[Part]:
    """The shape at its size and place in the world."""
    parts = file_parts(shape, variant) if shape.path else _built_parts(shape, random_stream(seed, "shape"))
    y_up = has_y_up(shape.path) if shape.up == "auto" and shape.path else shape.up == "y"
    turned = [part.mesh.points @ Z_UP_FROM_Y_UP.T if y_up else part.mesh.points for part in parts]
    every = np.concatenate(turned)
    require(np.isfinite(every).all(), f"some vertices of {shape.path} are not finite: export it again")
    centre, longest_side = box_centre(every), np.ptp(every, axis=0).max()
    require(longest_side > 0, f"every vertex of {shape.path} is at one point: shape.path needs a surface")
    scale = 1 if shape.size is None else shape.size / longest_side
    placed = (
        (points - centre) * scale + (centre if shape.centre is None else shape.centre) for points in turned
    )
    # Rounded now to what the PLY file will hold, so that the two are the same surface.
    return [
        Part(Surface(points.astype(np.float32).astype(float), part.mesh.faces), part.material)
        for part, points in zip(parts, placed, strict=True)
    ]


def _built_parts(shape: Shape, random: np.random.Generator) -> list[Part]:
    if shape.kind in ASSEMBLIES:
        return ASSEMBLIES[shape.kind](random)
    assert shape.cells is not None
    return [Part(meshed(SHAPES[shape.kind](random), shape.cells))]


def meshed(solid: Solid, cells: int) -> Surface:
    """The outward-facing surface of a solid within [-1, 1]³."""
    step = 2 / cells
    # Half a cell off, or the flat faces at ±1 would run through grid points and give empty triangles.
    axis = (np.arange(cells + 2) - 0.5) * step - 1
    blocks = np.arange(len(axis)) // _BLOCK
    centres = axis[::_BLOCK] + (_BLOCK - 1) / 2 * step
    coarse = solid(np.stack(np.meshgrid(centres, centres, centres, indexing="ij"), -1))
    volume = coarse.astype(np.float32)[np.ix_(blocks, blocks, blocks)]
    for x, plane in zip(axis, volume, strict=True):
        rows, columns = np.nonzero(np.abs(plane) < _NEAR * step)
        plane[rows, columns] = solid(np.column_stack([np.full(len(rows), x), axis[rows], axis[columns]]))
    points, faces, _, _ = marching_cubes(volume, 0)
    return Surface(points.astype(float) * step + axis[0], faces)


def box_centre(points: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "3"]:
    return (points.min(0) + points.max(0)) / 2
