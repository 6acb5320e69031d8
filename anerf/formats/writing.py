"""Clouds and meshes to binary PLY."""

from pathlib import Path

import numpy as np
from jaxtyping import Float, UInt8

from anerf.geometry.sampling import face_vectors, unit
from anerf.geometry.surface import Surface
from anerf.runs.files import atomic_path

# Within this many metres of the origin, float32 (which every viewer reads) is good to a quarter micron.
FLOAT32_REACH = 8.0
SIGNATURE = "anerf export"  # With the units, in each solid that it writes.
Y_UP_FROM_Z_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
PLY_TYPES = {"<f4": "float", "<f8": "double", "u1": "uchar"}


def write_ply(
    path: Path,
    surface: Surface,
    colours: UInt8[np.ndarray, "n 3"] | None = None,
    **properties: Float[np.ndarray, "n"],
) -> None:
    """Writes atomically, with any more `properties` of vertices. A mesh without normals gets its faces'."""
    normals = surface.normals
    if normals is None and surface.faces is not None:
        normals = vertex_normals(surface)
    reach = max(surface.points.max(initial=0), -surface.points.min(initial=0))
    candidates = [
        (("x", "y", "z"), "<f4" if reach < FLOAT32_REACH else "<f8", surface.points),
        (("nx", "ny", "nz"), "<f4", normals),
        (("red", "green", "blue"), "u1", colours),
        *(((name,), "<f4", values[:, None]) for name, values in properties.items()),
    ]
    groups = [(names, kind, values) for names, kind, values in candidates if values is not None]
    vertices = np.empty(len(surface.points), [(names[0], kind, (len(names),)) for names, kind, _ in groups])
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(vertices)}"]
    for names, kind, values in groups:
        vertices[names[0]] = values
        header += [f"property {PLY_TYPES[kind]} {name}" for name in names]
    elements = [vertices]
    if surface.faces is not None:
        faces = np.empty(len(surface.faces), [("count", "u1"), ("corners", "<i4", 3)])
        faces["count"], faces["corners"] = 3, surface.faces
        header += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
        elements.append(faces)
    with atomic_path(path) as partial, partial.open("wb") as file:
        file.write("\n".join([*header, "end_header\n"]).encode("ascii"))
        for element in elements:
            file.write(element.data)


def vertex_normals(mesh: Surface) -> Float[np.ndarray, "n 3"]:
    """The area-weighted mean of the normals of the faces around each vertex."""
    assert mesh.faces is not None
    corners = mesh.faces.ravel()
    sums = [np.bincount(corners, axis.repeat(3), len(mesh.points)) for axis in face_vectors(mesh).T]
    return unit(np.stack(sums, 1))
