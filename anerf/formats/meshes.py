"""OBJ, STL and GLB."""

from array import array
from pathlib import Path

import numpy as np

from anerf.formats.parts import CUT_SHORT, check_count, count_lines, triangulate
from anerf.geometry.surface import Surface

STL_BYTES_PER_FACE = 50
GLB_BYTES_PER_POINT = 12


def read_obj(path: Path, max_points: int) -> Surface:
    """Read here because trimesh passes over a broken line, where a score needs an error."""
    check_count(count_lines(path), max_points, "lines")
    coordinates, polygons = array("d"), []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            try:
                match line.partition("#")[0].split():
                    case ["v", x, y, z, *_]:
                        coordinates.extend((float(x), float(y), float(z)))
                    case ["f", *corners] if len(corners) >= 3:
                        # Indices count from 1, or backwards from the latest vertex.
                        indices = (int(corner.partition("/")[0]) for corner in corners)
                        polygons.append([i + len(coordinates) // 3 if i < 0 else i - 1 for i in indices])
                    case ["v" | "f", *_]:
                        raise ValueError(line)
            except ValueError as error:
                raise ValueError(f"line {number} is cut short or damaged: {line.strip()[:60]!r}") from error
    return Surface(np.frombuffer(coordinates).reshape(-1, 3), triangulate(polygons) if polygons else None)


def read_stl(path: Path, max_points: int) -> Surface:
    check_count(3 * (path.stat().st_size // STL_BYTES_PER_FACE), max_points, "corners, by its size")
    return _read_scene(path, "stl")


def read_glb(path: Path, max_points: int) -> Surface:
    check_count(path.stat().st_size // GLB_BYTES_PER_POINT, max_points, "points, by its size")
    with path.open("rb") as file:
        header = file.read(12)
    if header.startswith(b"glTF") and int.from_bytes(header[8:], "little") > path.stat().st_size:
        raise ValueError(CUT_SHORT)
    return _read_scene(path, "glb")


def _read_scene(path: Path, file_type: str) -> Surface:
    """Every mesh of the scene, each in its place; or, if there is none, every cloud."""
    import trimesh  # It takes a second to load, which the other formats need not pay.

    try:
        with path.open("rb") as file:
            parts = trimesh.load_scene(file, file_type, process=False, skip_materials=True).dump()
    except Exception as error:  # Its parsers fail with whatever the damage happens to cause.
        raise ValueError(f"it is cut short or not {file_type.upper()}; export it again") from error
    meshes = [part for part in parts if isinstance(part, trimesh.Trimesh) and len(part.faces)]
    clouds = [part.vertices for part in parts if isinstance(part, trimesh.PointCloud)]
    if meshes:
        points, faces = trimesh.util.append_faces([m.vertices for m in meshes], [m.faces for m in meshes])
        if not points.any():
            raise ValueError("its geometry is compressed or blank; export it without compression")
        return Surface(np.array(points, np.float64), np.array(faces, np.int64))
    if not clouds:
        raise ValueError("it is cut short or holds no geometry; export it again")
    return Surface(np.concatenate(clouds, dtype=np.float64))
