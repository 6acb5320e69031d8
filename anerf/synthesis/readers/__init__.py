"""A user's file as parts with their own materials. Each reader also gives the names of what it left out."""

import logging
from pathlib import Path

from anerf.errors import first_few, require
from anerf.formats.reading import read_surface
from anerf.synthesis.assets import DRESSED, reading
from anerf.synthesis.parts import Finish, Part, joined
from anerf.synthesis.readers.gltf import is_ours, read_gltf
from anerf.synthesis.readers.obj import read_obj
from anerf.synthesis.recipe import Shape

logger = logging.getLogger(__name__)


def file_parts(shape: Shape, variant: str) -> list[Part]:
    """In the file's own axes. `variant` is the one that will trace them."""
    assert shape.path is not None
    path, suffix = shape.path, shape.path.suffix.lower()
    if suffix not in DRESSED:
        parts, lost = [Part(read_surface(path))], set[str]()
        with path.open("rb") as file:
            if shape.own_materials and suffix == ".ply" and b" red" in file.read(1 << 10):
                lost.add("colours (save it as GLB to keep them)")
    elif suffix == ".xml":
        from anerf.synthesis.readers.mitsuba_scene import read_scene

        with reading(path):
            parts, lost = read_scene(path, variant)
    else:
        with reading(path):
            parts, lost = read_obj(path) if suffix == ".obj" else read_gltf(path)
    finishes = [part.material for part in parts if isinstance(part.material, Finish)]
    if any(finish.colour.ndim and finish.is_painted for finish in finishes):
        lost.add("vertex colours under a texture (their mean is kept)")
    if lost:
        logger.warning("%s is rendered without its %s", path, first_few(sorted(lost)))
    require(parts and parts[0].mesh.faces is not None, f"{path} has no triangles: shape.path needs a mesh")
    return parts if shape.own_materials else [Part(joined(parts))]


def has_y_up(path: Path) -> bool:
    """As `file_parts` gives it. glTF says so, and it is Mitsuba's custom; other formats have no rule."""
    suffix = path.suffix.lower()
    return suffix == ".xml" or (suffix in (".glb", ".gltf") and not is_ours(path))
