"""An object is a list of parts: meshes, each of one material."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anerf.geometry.surface import Surface


@dataclass(frozen=True)
class Material:
    albedo: float
    gloss: float
    roughness: float
    texture: float


@dataclass(frozen=True)
class Part:
    mesh: Surface
    material: Material | None = None  # None takes the recipe's.


def joined(parts: Sequence[Part]) -> Surface:
    """All their triangles, in order. Where parts meet they share vertices, so a closed object is closed."""
    if len(parts) == 1:
        return parts[0].mesh
    corners = np.concatenate([part.mesh.points[part.mesh.faces] for part in parts])
    points, faces = np.unique(corners.reshape(-1, 3), axis=0, return_inverse=True)
    return Surface(points, faces.reshape(-1, 3))
