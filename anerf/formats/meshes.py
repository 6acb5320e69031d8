"""OBJ, OFF, STL and GLB. trimesh would fan out the polygons of the first two, and pass over a cut or a
broken line in the first three."""

import io
import json
import re
import struct
from array import array
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
from jaxtyping import Float

from anerf.formats.parts import CUT_SHORT, TOO_LONG, check_count, check_lines
from anerf.formats.polygons import triangulate
from anerf.formats.text import open_text
from anerf.geometry.surface import Surface

_STL_FACE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
GLB_BYTES_PER_POINT = 12
_GL_STRIP, _GL_FAN = 5, 6


def read_obj(path: Path, max_points: int) -> Surface:
    check_lines(path, max_points)
    coordinates, corners, sides = array("d"), array("q"), array("q")
    for number, words in statements(path):
        try:
            match words:
                case ["v", x, y, z, *_]:
                    coordinates.extend((float(x), float(y), float(z)))
                case ["f", *ring] if len(ring) >= 3:
                    # Indices count from 1, or backwards from the latest vertex.
                    indices = (int(corner.partition("/")[0]) for corner in ring)
                    corners.extend(i + len(coordinates) // 3 if i < 0 else i - 1 for i in indices)
                    sides.append(len(ring))
                case ["v" | "f", *_]:
                    raise ValueError(words)
        except (ValueError, OverflowError) as error:
            raise _damaged(number, words) from error
    return _mesh(coordinates, corners, sides)


def read_off(path: Path, max_points: int) -> Surface:
    lines = statements(path)
    # The counts may be on the keyword's line, and even touch it.
    start = " ".join(next(lines, (0, []))[1])
    start += " " + " ".join(next(lines, (0, []))[1]) if start.endswith("OFF") else ""
    if not (header := re.fullmatch(r"(?:(?:ST)?C?N?OFF ?)?(\d+) (\d+)(?: \d+)?", start)):
        raise ValueError("it does not start with OFF and its counts; export it again as text OFF")
    vertex_count, face_count = map(int, header.groups())
    check_count(vertex_count, max_points)
    check_count(face_count, 2 * max_points, "faces")
    coordinates, corners, sides = array("d"), array("q"), array("q")
    for index, (number, words) in enumerate(islice(lines, vertex_count + face_count)):
        try:
            if index < vertex_count:
                coordinates.extend([float(words[i]) for i in range(3)])
            else:
                ring = [int(words[1 + i]) for i in range(int(words[0]))]
                corners.extend(ring)
                sides.append(len(ring))
        except (ValueError, OverflowError, IndexError) as error:
            raise _damaged(number, words) from error
    if (is_cut := len(coordinates) // 3 + len(sides) < vertex_count + face_count) or next(lines, None):
        raise ValueError(CUT_SHORT if is_cut else TOO_LONG)
    return _mesh(coordinates, corners, sides)


def read_stl(path: Path, max_points: int) -> Surface:
    size = path.stat().st_size
    check_count(3 * (size // _STL_FACE.itemsize), max_points, "corners, by its size")
    with path.open("rb") as file:
        count = int.from_bytes(file.read(84)[80:], "little")
        # A binary file may start with "solid" too. Text in the count's place makes it far too large.
        if size >= 84 + count * _STL_FACE.itemsize:
            corners = np.fromfile(file, _STL_FACE, count)["corners"]
            if len(file.read().strip(b"\0\x1a\r\n ")) >= _STL_FACE.itemsize:
                raise ValueError(TOO_LONG)
        else:
            corners = _text_corners(path)
    points = corners.reshape(-1, 3).astype(np.float64)
    return Surface(points, np.arange(len(points)).reshape(-1, 3))


def _text_corners(path: Path) -> Float[np.ndarray, "n 3"]:
    with open_text(path) as file:
        text = file.read().lower().rstrip("\0\x1a \t\n")
    if not re.search(r"end ?solid", text.rpartition("\n")[2]):
        raise ValueError(CUT_SHORT)
    rows = re.findall(r"^[ \t]*vertex\s(.*)", text.replace(",", "."), re.MULTILINE)
    if not rows or len(rows) != 3 * len(re.findall(r"end ?loop", text)):
        raise ValueError("its facets are damaged, or not triangles; export it again")
    try:
        return np.loadtxt(rows, usecols=range(3))
    except ValueError as error:
        raise ValueError(f"it is damaged ({str(error).split(' at row')[0]}); export it again") from error


def read_glb(path: Path, max_points: int) -> Surface:
    check_count(path.stat().st_size // GLB_BYTES_PER_POINT, max_points, "points, by its size")
    with path.open("rb") as file:
        header = file.read(12)
    if header.startswith(b"glTF") and int.from_bytes(header[8:], "little") > path.stat().st_size:
        raise ValueError(CUT_SHORT)
    return _read_scene(path)


def statements(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and words, without comments. A backslash continues a line."""
    words: list[str] = []
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            text = line.partition("#")[0].rstrip()
            words += text.removesuffix("\\").split()
            if words and not text.endswith("\\"):
                yield number, words
                words = []
    if words:
        raise ValueError(CUT_SHORT)


def _damaged(number: int, words: list[str]) -> ValueError:
    return ValueError(f"line {number} is cut short or damaged: {' '.join(words)[:60]!r}; export it again")


def _mesh(coordinates: array, corners: array, sides: array) -> Surface:
    points = np.frombuffer(coordinates).reshape(-1, 3)
    return Surface(points, triangulate(points, np.asarray(corners), np.asarray(sides)) if sides else None)


def _with_fans_as_strips(file: BinaryIO) -> BinaryIO:
    """trimesh skips a GLB's fans. It reads them as strips, and keeps an attribute that marks them."""
    start, length, kind = struct.unpack("<8s4xI4s", file.read(20))
    scene = json.loads(file.read(length))
    for primitive in (primitive for mesh in scene.get("meshes", []) for primitive in mesh["primitives"]):
        if primitive.get("mode") == _GL_FAN:
            primitive["mode"], primitive["attributes"]["_FAN"] = (
                _GL_STRIP,
                primitive["attributes"]["POSITION"],
            )
    text, rest = json.dumps(scene).encode(), file.read()
    return io.BytesIO(
        struct.pack("<8sII4s", start, 20 + len(text) + len(rest), len(text), kind) + text + rest
    )


def _read_scene(path: Path) -> Surface:
    """Every mesh of the scene, each in its place; or, if there is none, every cloud."""
    import trimesh  # It takes a second to load, which the other formats need not pay.

    try:
        with path.open("rb") as file:
            scene = trimesh.load_scene(_with_fans_as_strips(file), "glb", process=False, skip_materials=True)
        for mesh in scene.geometry.values():
            if "_FAN" in getattr(mesh, "vertex_attributes", ()):
                strip = np.array(mesh.faces)
                strip[1::2] = strip[1::2, ::-1]
                mesh.faces = np.column_stack([np.full(len(strip), strip[0, 0]), strip[:, 1:]])
        parts = scene.dump()
    except Exception as error:  # Its parsers fail with whatever the damage happens to cause.
        raise ValueError("it is cut short or not GLB; export it again") from error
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
