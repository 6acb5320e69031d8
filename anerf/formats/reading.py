"""Any cloud or mesh file to a `Surface` in metres, or to an error that names the file.

Open3D's readers are not used: they return an empty cloud, or garbage, where they should fail.
"""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np

from anerf.errors import AnerfError, require
from anerf.formats.meshes import read_glb, read_obj, read_stl
from anerf.formats.pcd import read_pcd
from anerf.formats.ply import read_ply
from anerf.formats.tables import read_npy, read_table
from anerf.geometry.surface import Surface

logger = logging.getLogger(__name__)

MAX_POINTS = 25_000_000
METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "um": 1e-6, "in": 0.0254, "ft": 0.3048}

# Each takes the path and the most points to allow, and raises ValueError with what is wrong.
READERS: dict[str, Callable[[Path, int], Surface]] = {
    ".ply": read_ply,
    ".pcd": read_pcd,
    ".obj": read_obj,
    ".stl": read_stl,
    ".glb": read_glb,
    ".npy": read_npy,
    ".xyz": read_table,
    ".csv": read_table,
    ".tsv": read_table,
    ".txt": read_table,
}


def read_surface(path: Path | str, units: str = "m", max_points: int = MAX_POINTS) -> Surface:
    """The cloud or mesh in `path`, whose lengths are in `units`. Non-finite points are dropped."""
    return read_surface_counting_holes(Path(path), units, max_points)[0]


def read_surface_counting_holes(path: Path, units: str, max_points: int) -> tuple[Surface, int]:
    """As `read_surface`, with the number of points that were dropped."""
    require(units in METRES_PER_UNIT, f"{path}: units {units!r} must be one of {', '.join(METRES_PER_UNIT)}")
    require(path.exists(), f"{path}: there is no such file")
    require(path.is_file(), f"{path} is a folder: name a cloud or mesh file")
    require(path.suffix.lower() in READERS, f"{path}: unknown format; save it as {', '.join(READERS)}")
    require(path.stat().st_size > 0, f"{path} is empty: export it again")
    try:
        found = READERS[path.suffix.lower()](path, max_points)
        surface = without_holes(found)
    except ValueError as error:
        raise AnerfError(f"cannot read {path}: {error}") from error
    if holes := len(found.points) - len(surface.points):
        logger.warning("%s: dropped %d points that are not finite", path, holes)
    np.multiply(surface.points, METRES_PER_UNIT[units], out=surface.points)
    return surface, holes


def without_holes(found: Surface) -> Surface:
    """Without non-finite points, or the faces that used them. A ValueError if nothing sound is left."""
    points, faces, normals = found.points, found.faces, found.normals
    if faces is not None and ((faces < 0) | (faces >= len(points))).any():
        raise ValueError(f"a face uses a vertex beyond the {len(points)} that it has; export it again")
    if not np.isfinite(points).all():
        finite = np.isfinite(points).all(1)
        points = points[finite]
        normals = None if normals is None else normals[finite]
        faces = None if faces is None else (np.cumsum(finite) - 1)[faces[finite[faces].all(1)]]
    if not len(points) or (faces is not None and not len(faces)):
        raise ValueError(f"it holds no finite {'points' if faces is None else 'faces'}; export it again")
    return Surface(points, faces, normals)
