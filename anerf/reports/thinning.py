"""Makes a surface small enough for a web page, with a value at each of its points."""

import numpy as np
from jaxtyping import Float

from anerf.evaluation.voxels import voxel_keys
from anerf.geometry.sampling import surface_area
from anerf.geometry.surface import Surface

MAX_FACES = 150_000
MAX_POINTS = 120_000


def thin_for_page(
    surface: Surface, values: Float[np.ndarray, "n"], share: float = 1.0
) -> tuple[Surface, Float[np.ndarray, "m"]]:
    """A mesh keeps at most that `share` of the faces that a page can take."""
    if surface.faces is None:
        count = len(values)
        kept = np.random.default_rng(0).choice(count, min(count, MAX_POINTS), replace=False)
        return Surface(surface.points[kept]), values[kept]
    mesh, merged_values, most = surface, values, share * MAX_FACES
    cell = 1.15 * np.sqrt(2 * surface_area(surface) / most)  # A cell leaves two faces, more on a slope.
    while mesh.faces is not None and max(len(mesh.faces), len(mesh.points)) > most:
        mesh, merged_values = _merge_vertices(surface, values, cell)
        cell *= 1.2
    return mesh, merged_values


def _merge_vertices(
    mesh: Surface, values: Float[np.ndarray, "n"], cell: float
) -> tuple[Surface, Float[np.ndarray, "m"]]:
    """Each cell's vertices become their mean, and the faces that collapse are dropped."""
    _, merged, sizes = np.unique(voxel_keys(mesh.points, cell), return_inverse=True, return_counts=True)
    *axes, means = (np.bincount(merged, column) / sizes for column in (*mesh.points.T, values))
    faces = merged[mesh.faces]
    return Surface(np.stack(axes, 1), faces[(faces != np.roll(faces, 1, axis=1)).all(1)]), means
