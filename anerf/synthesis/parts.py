"""An object is a list of parts: meshes, each of one material."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Float

from anerf.geometry.surface import Surface


@dataclass(frozen=True)
class Material:
    albedo: float
    gloss: float
    roughness: float
    texture: float


@dataclass(frozen=True, eq=False)
class Finish:
    """A file's material, in glTF's terms and in linear grey. Each map is an image, or one number."""

    colour: Float[np.ndarray, "*rows_columns"]
    roughness: Float[np.ndarray, "..."] = field(default_factory=lambda: np.ones(()))
    metal: Float[np.ndarray, "..."] = field(default_factory=lambda: np.zeros(()))
    specular: float = 0.0  # Of what is not metal: 0.5 reflects 4% head-on, as plastic does.
    uv: Float[np.ndarray, "n 2"] | None = None  # At each vertex, from an image's top left corner.
    shade: Float[np.ndarray, "n"] | None = None  # Vertex colours, which multiply `colour`.
    wrap: str = "repeat"

    @property
    def is_painted(self) -> bool:
        return self.shade is not None and bool(np.ptp(self.shade) > 1e-3)


@dataclass(frozen=True, eq=False)
class Bsdf:
    """A Mitsuba scene's material, with what it may read at each vertex."""

    plugin: Any
    uv: Float[np.ndarray, "n 2"] | None
    shade: Float[np.ndarray, "n 3"] | None


@dataclass(frozen=True)
class Part:
    mesh: Surface
    material: Material | Finish | Bsdf | None = None  # None takes the recipe's.


def joined(parts: Sequence[Part]) -> Surface:
    """All their triangles, in order. Where parts meet they share vertices, so a closed object is closed."""
    if len(parts) == 1 and not isinstance(parts[0].material, Finish | Bsdf):  # Textures cut seams.
        return parts[0].mesh
    corners = np.concatenate([part.mesh.points[part.mesh.faces] for part in parts])
    points, faces = np.unique(corners.reshape(-1, 3), axis=0, return_inverse=True)
    return Surface(points, faces.reshape(-1, 3))
