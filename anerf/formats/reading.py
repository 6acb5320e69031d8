"""Any cloud or mesh file to a `Surface` in metres, or to an error that names the file."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float

from anerf.errors import AnerfError, require
from anerf.formats.arrays import read_npy
from anerf.formats.cad import read_3mf, read_step
from anerf.formats.columns import Columns, UnclearColumns, stated_unit
from anerf.formats.las import read_las
from anerf.formats.meshes import read_glb, read_obj, read_off, read_stl
from anerf.formats.parts import METRES_PER_UNIT
from anerf.formats.pcd import read_pcd
from anerf.formats.ply import read_ply
from anerf.formats.polygons import check_corners
from anerf.formats.tables import read_table
from anerf.formats.writing import SIGNATURE, Y_UP_FROM_Z_UP
from anerf.geometry.surface import Surface

logger = logging.getLogger(__name__)

MAX_POINTS = 25_000_000

# Each takes the path and the most points to allow.
_READERS: dict[str, Callable[[Path, int], Surface]] = {
    ".ply": read_ply,
    ".pcd": read_pcd,
    ".obj": read_obj,
    ".off": read_off,
    ".stl": read_stl,
    ".glb": read_glb,
    ".las": read_las,
    ".laz": read_las,
}
_CAD_READERS = {".3mf": read_3mf, ".step": read_step, ".stp": read_step}  # They give the units too.
SUFFIXES = (
    *_READERS,
    *_CAD_READERS,
    ".npy",
    ".xyz",
    ".xyzn",
    ".xyzrgb",
    ".asc",
    ".pts",
    ".csv",
    ".tsv",
    ".txt",
)


@dataclass(frozen=True, eq=False)
class SurfaceFile:
    surface: Surface
    units: str  # That the file was in.
    units_from: str  # The "file", an "option" or the "default".
    dropped: dict[str, int]


def read_surface(path: Path | str, units: str | None = None, max_points: int = MAX_POINTS) -> Surface:
    """The cloud or mesh in `path`, without its holes. Its `units` are those it states, or else metres."""
    return read_surface_file(Path(path), units, max_points).surface


def read_surface_file(
    path: Path,
    units: str | None = None,
    max_points: int = MAX_POINTS,
    columns: Columns | None = None,
    role: str | None = None,
) -> SurfaceFile:
    """With a `role`, such as "pred", messages offer its keys."""
    suffix, stated, known = path.suffix.lower(), None, ", ".join(METRES_PER_UNIT)
    require(units is None or units in METRES_PER_UNIT, f"{path}: units {units!r} must be one of {known}")
    require(path.exists(), f"{path}: there is no such file")
    require(path.is_file(), f"{path} is a folder: name a cloud or mesh file")
    require(suffix in SUFFIXES, f"{path}: unknown format; save it as {', '.join(SUFFIXES)}")
    require(path.stat().st_size > 0, f"{path} is empty: export it again")
    try:
        with np.errstate(all="ignore"):  # What is not finite is dropped.
            if suffix in _READERS:
                found, stated = _with_stated_units(_READERS[suffix](path, max_points), path)
            elif suffix in _CAD_READERS:
                found, stated = _CAD_READERS[suffix](path, max_points)
            elif suffix == ".npy":
                found = read_npy(path, max_points, columns)
            else:
                found, stated = read_table(path, max_points, columns)
            surface, dropped = without_holes(found, str(path))
    except UnclearColumns as error:
        key = f"say which are x, y and z, by number from 1 or by name, as in {role}_columns=[2,3,4]; or "
        cure = f"{key if role else ''}save one point a row, under a header that names every column"
        raise AnerfError(f"cannot read {path}: {error}; {cure}") from error
    except ValueError as error:
        raise AnerfError(f"cannot read {path}: {error}") from error
    option = f"{role}_units" if role else "units"
    require(
        not units or stated in (None, units) or stated not in METRES_PER_UNIT,
        f"{path} says that it is in {stated}, but {option} is {units}: leave that out, or correct the file",
    )
    source = "file" if stated in METRES_PER_UNIT else "option" if units else "default"
    units = units or stated or "m"
    require(units in METRES_PER_UNIT, f"{path} says that it is in {units}: save it in one of {known}")
    np.multiply(surface.points, METRES_PER_UNIT[units], out=surface.points)
    return SurfaceFile(surface, units, source, dropped)


def _with_stated_units(found: Surface, path: Path) -> tuple[Surface, str | None]:
    """Our own GLB is also turned back to z up. Another's is left, as many keep their source's axes."""
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        head = file.read(80 if suffix == ".stl" else 1 << 12).decode("latin-1")
    if ours := re.search(rf"{SIGNATURE}, in (milli)?metres", head):
        turned = replace(found, points=found.points @ Y_UP_FROM_Z_UP) if suffix == ".glb" else found
        return turned, "mm" if ours[1] else "m"
    return found, stated_unit([], [head]) if suffix == ".stl" else None


def without_holes(found: Surface, name: str) -> tuple[Surface, dict[str, int]]:
    """Without the points that stand for none, or their faces; and how many of each kind there were."""
    points, faces, normals = found.points, found.faces, found.normals
    if faces is not None:
        check_corners(faces, len(points))
    finite = np.ones(len(points), bool) if np.isfinite(points).all() else np.isfinite(points).all(1)
    no_depth = _without_depth(points) if faces is None else np.zeros_like(finite)
    counts = (int(np.count_nonzero(marks)) for marks in (~finite, no_depth))
    dropped = dict(zip(("dropped_non_finite", "dropped_no_depth"), counts, strict=True))
    if any(dropped.values()):
        kept = finite & ~no_depth
        points, normals = points[kept], None if normals is None else normals[kept]
        faces = None if faces is None else (np.cumsum(kept) - 1)[faces[kept[faces].all(1)]]
    if not len(points) or (faces is not None and not len(faces)):
        what = "faces" if faces is not None else "points but (0, 0, 0)" if no_depth.any() else "points"
        raise ValueError(f"it holds no finite {what}; export it again")
    for count, kind in zip(dropped.values(), ("not finite", "(0, 0, 0), for no depth"), strict=True):
        if count:
            logger.warning("%s: dropped %d points that are %s", name, count, kind)
    return Surface(points, faces, normals), dropped


def _without_depth(points: Float[np.ndarray, "n 3"]) -> Bool[np.ndarray, "n"]:
    """Exact zeros, if they far outnumber the copies of any true point, as rounding makes."""
    zeros = points[:, 2] == 0
    zeros[zeros] = ~points[zeros].any(1)
    if np.count_nonzero(zeros) < 2:
        return np.zeros_like(zeros)
    _, copies = np.unique(points[np.flatnonzero(~zeros)[:1000]], axis=0, return_counts=True)
    return zeros & (zeros.sum() >= 2 * copies.max(initial=1))
