"""Clouds and meshes in memory."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int


@dataclass(frozen=True, eq=False)
class Surface:
    """A point cloud or, with `faces`, a triangle mesh. Metres."""

    points: Float[np.ndarray, "n 3"]
    faces: Int[np.ndarray, "m 3"] | None = None
    normals: Float[np.ndarray, "n 3"] | None = None

    def with_faces(self, keep: Bool[np.ndarray, "m"]) -> "Surface":
        """The mesh of the kept faces, without the vertices that only the others used."""
        assert self.faces is not None
        faces = self.faces[keep]
        used = np.zeros(len(self.points), bool)
        used[faces] = True
        normals = None if self.normals is None else self.normals[used]
        return Surface(self.points[used], (np.cumsum(used, dtype=faces.dtype) - 1)[faces], normals)
