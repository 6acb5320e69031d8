"""3MF and STEP, which state their units. Their libraries flatten an assembly into a format that we read."""

import locale
import logging
import subprocess
import sys
import zipfile
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from anerf.formats.meshes import read_glb, read_stl
from anerf.formats.parts import CUT_SHORT, METRES_PER_UNIT, check_count
from anerf.geometry.surface import Surface

logger = logging.getLogger(__name__)

# The tolerances are in millimetres and radians. The triangles then add little to any score.
_STEP_TO_GLB = "import cascadio, sys; cascadio.step_to_glb(*sys.argv[1:], tol_linear=0.005, tol_angular=0.2)"


def read_3mf(path: Path, max_points: int) -> tuple[Surface, str]:
    try:
        import lib3mf
    except ImportError as error:
        raise ValueError("3MF needs lib3mf; `pip install lib3mf`, or save it as STL") from error
    model = lib3mf.get_wrapper().CreateModel()
    try:
        with zipfile.ZipFile(path) as archive, TemporaryDirectory() as scratch:
            check_count(sum(part.file_size for part in archive.filelist) // 100, max_points, "points or so")
            model.QueryReader("3mf").ReadFromFile(str(path))
            write_model(model, "stl", Path(scratch, "flat.stl"))
            mesh = read_stl(Path(scratch, "flat.stl"), 6 * max_points)  # It repeats each vertex.
    except (zipfile.BadZipFile, lib3mf.ELib3MFException) as error:
        raise ValueError("it is cut short or not 3MF; export it again") from error
    return mesh, ("um", "mm", "cm", "in", "ft", "m")[model.GetUnit()]


def write_model(model: Any, kind: str, path: Path) -> None:
    """lib3mf's writers would leave the whole process in ASCII."""
    language = locale.setlocale(locale.LC_ALL)
    try:
        model.QueryWriter(kind).WriteToFile(str(path))
    finally:
        locale.setlocale(locale.LC_ALL, language)


def read_step(path: Path, max_points: int) -> tuple[Surface, str]:
    if not find_spec("cascadio"):
        raise ValueError("STEP needs the `step` extra; `pip install cascadio`, or save it as STL")
    text = path.read_text("latin-1").upper()
    if "END-ISO-10303-21" not in text:
        raise ValueError(CUT_SHORT if "ISO-10303-21" in text else "it is not STEP; export it again")
    with TemporaryDirectory() as scratch:
        flat = Path(scratch, "flat.glb")
        # Apart, since OpenCASCADE tells of damage only on standard output, where the scores go.
        done = subprocess.run([sys.executable, "-P", "-c", _STEP_TO_GLB, path, flat], capture_output=True)
        if done.returncode or not flat.exists():
            raise ValueError("it is damaged, or holds no surfaces; export it again")
        mesh = read_glb(flat, max_points)
    if b" ERR " in done.stdout:
        logger.warning("%s has entities that cannot be read, so faces may be missing: export it again", path)
    # The scene is in metres, whatever the units of its parts. This one is only held against the user's.
    names = {"in": "'INCH'", "ft": "'FOOT'", "mm": ".MILLI.", "cm": ".CENTI.", "um": ".MICRO."}
    unit = next((unit for unit, name in names.items() if name in text), "m")
    return Surface(mesh.points / METRES_PER_UNIT[unit], mesh.faces), unit
