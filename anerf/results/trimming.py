"""Cuts from a mesh the table, the clutter and the specks that were rebuilt with the object."""

import numpy as np

from anerf.errors import require
from anerf.geometry.pieces import pieces_of, supported
from anerf.geometry.planes import heights
from anerf.geometry.solid import Solid
from anerf.geometry.surface import Surface

_LEVEL, _WALL = 0.9, 0.3  # Cosines between a normal and the table's.
_LEAST_OUTSIDE = 0.05  # The share of a low piece that must lie under the table, or far out on it.


def trimmed(mesh: Surface, first_shape: Solid | None, least_vertices: int) -> Surface:
    """What is above the table, in those pieces that have `least_vertices` within the first shape."""
    assert mesh.faces is not None and mesh.normals is not None
    within, keep = np.ones(len(mesh.points), bool), np.ones(len(mesh.faces), bool)
    if first_shape is not None:
        cell, table = first_shape.cell, first_shape.table
        apart = first_shape.distance_at(mesh.points) / cell
        within = apart <= 0.5
        if table is not None:
            height, upwards = heights(table, mesh.points), mesh.normals @ table[:3]
            is_table = (height < 2 * cell) & (upwards > _LEVEL) & ~within
            # Matching cannot tell so low a ledge from the table, even at the object's foot. Walls stay.
            is_ledge = (height < cell) & (np.abs(upwards) > _WALL)
            # A bowl's floor is as low, but walled in. A pinhole leads only to the wall's underside.
            is_under = upwards < -_WALL
            is_low = (height < 2 * cell)[mesh.faces].all(1) & ~is_under[mesh.faces].all(1)
            low = pieces_of(mesh.faces[is_low], len(height))
            is_outside = (
                supported(low, ((height < 0) | (apart > 3) | is_under) - _LEAST_OUTSIDE, 1) | is_under
            )
            keep = ~((height < 0) | ((is_ledge | is_table) & is_outside))[mesh.faces].any(1)
    pieces = pieces_of(mesh.faces[keep], len(mesh.points))
    # If none reaches it, as in a fog, the largest is kept.
    keep &= supported(pieces, within + 1e-9, least_vertices)[mesh.faces[:, 0]]
    require(keep.any(), "no surface is left where the object was found: check the poses and masks")
    return mesh.with_faces(keep)
