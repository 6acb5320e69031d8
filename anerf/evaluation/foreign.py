"""Other libraries' meshes and clouds as surfaces. They are known by their attributes, so none is imported."""

from typing import Any

import numpy as np

from anerf.geometry.surface import Surface

Scorable = Surface | Any  # An (n, 3) array of points, or a mesh, cloud or scene of trimesh or Open3D.


def as_surface(given: Any) -> Surface:
    if isinstance(given, Surface):
        return given
    for whole in ("to_legacy", "to_geometry"):  # Open3D's tensor objects; a trimesh scene.
        given = getattr(given, whole)() if hasattr(given, whole) else given
    points = np.asarray(getattr(given, "vertices", getattr(given, "points", given)))
    faces = np.asarray(given.faces if hasattr(given, "faces") else getattr(given, "triangles", []))
    normals = np.asarray(getattr(given, "normals", []))
    return Surface(points, faces if len(faces) else None, normals if len(normals) else None)
