"""PLY: ASCII, or binary of either endianness."""

import codecs
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from jaxtyping import Int

from anerf.formats.parts import (
    CUT_SHORT,
    binary_records,
    bytes_left,
    check_count,
    cloud_from_records,
    filled_lines,
    text_records,
    triangulate,
)
from anerf.geometry.surface import Surface

BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
# The other names, such as float32, are numpy's own.
TYPES = {"char": "i1", "uchar": "u1", "int": "i4", "uint": "u4", "float": "f4"}
CORNER_NAMES = ("vertex_indices", "vertex_index")


class Property(NamedTuple):
    name: str
    kind: np.dtype
    length_kind: np.dtype | None = None  # Lists only.


@dataclass
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)


def read_ply(path: Path, max_points: int) -> Surface:
    cloud, faces = Surface(np.empty((0, 3))), None
    with path.open("rb") as file:
        is_text, elements = _read_header(file)
        for element in elements:
            # A closed mesh has twice as many faces as vertices.
            limit, what = (max_points, "points") if element.name == "vertex" else (2 * max_points, "faces")
            check_count(element.count, limit, what)
        for element in (element for element in elements if element.count):
            if element.name == "vertex":
                cloud = _read_vertices(file, element, is_text)
            elif element.name == "face":
                faces = _read_faces(file, element, is_text)
            elif element.name == "tristrips":
                raise ValueError("it holds triangle strips; export it with plain faces")
            else:
                _read_rows(file, element, is_text)
        if file.read(4096).strip():
            raise ValueError("it holds more data than its header declares; export it again")
    return replace(cloud, faces=faces)


def _read_header(file: BinaryIO) -> tuple[bool, list[Element]]:
    if file.readline(80).removeprefix(codecs.BOM_UTF8).strip().lower() != b"ply":
        raise ValueError("it does not start with 'ply'; export it again as PLY")
    encoding = ""
    elements: list[Element] = []

    def kind(name: str) -> np.dtype:
        return np.dtype(BYTE_ORDERS[encoding] + np.dtype(TYPES.get(name, name)).str[1:])

    for line in file:
        try:
            match line.decode("latin-1").split():
                case ["end_header"]:
                    return encoding == "ascii", elements
                case ["format", name, _]:
                    encoding = name
                case ["element", name, count] if count.isdigit():
                    elements.append(Element(name, int(count)))
                case ["property", "list", length_type, item_type, name]:
                    elements[-1].properties.append(Property(name, kind(item_type), kind(length_type)))
                case ["property", item_type, name]:
                    elements[-1].properties.append(Property(name, kind(item_type)))
                case ["format" | "element" | "property", *_]:
                    raise KeyError(line)
        except (LookupError, TypeError) as error:
            raise ValueError(f"its header is damaged at {line.strip()[:60]!r}; export it again") from error
    raise ValueError(CUT_SHORT)


def _read_vertices(file: BinaryIO, element: Element, is_text: bool) -> Surface:
    if any(entry.length_kind is not None for entry in element.properties):
        raise ValueError("its vertices hold lists; export it without them")
    record = np.dtype([(entry.name, entry.kind) for entry in element.properties])
    records = (text_records if is_text else binary_records)(file, record, element.count)
    return cloud_from_records(records, ("nx", "ny", "nz"))


def _read_faces(file: BinaryIO, element: Element, is_text: bool) -> Int[np.ndarray, "m 3"]:
    names = [entry.name for entry in element.properties if entry.name in CORNER_NAMES]
    if not names:
        raise ValueError("its faces have no vertex_indices; export it again")
    if not is_text and (triangles := _read_if_all_triangles(file, element, names[0])) is not None:
        return triangles
    return triangulate(row[names[0]] for row in _read_rows(file, element, is_text))


def _read_if_all_triangles(file: BinaryIO, element: Element, name: str) -> Int[np.ndarray, "m 3"] | None:
    """The usual case, in one read. Otherwise the file is left where it was."""
    record = np.dtype(
        [
            (entry, kind if length_kind is None else [("length", length_kind), ("items", kind, 3)])
            for entry, kind, length_kind in element.properties
        ]
    )
    lists = [entry.name for entry in element.properties if entry.length_kind is not None]
    start = file.tell()
    if lists == [name] and bytes_left(file) >= element.count * record.itemsize:
        corners = binary_records(file, record, element.count)[name]
        if (corners["length"] == 3).all():
            return corners["items"].astype(np.int64)
    file.seek(start)
    return None


def _read_rows(file: BinaryIO, element: Element, is_text: bool) -> list[dict[str, list]]:
    """The general case, row by row, since each list states its own length."""
    words = (word for line in filled_lines(file, element.count) for word in line.split())

    def take(kind: np.dtype, count: int) -> list:
        if not is_text:
            return binary_records(file, kind, count).tolist()
        try:
            return [float(next(words)) for _ in range(count)]
        except StopIteration:
            raise ValueError(CUT_SHORT) from None

    return [
        {
            name: take(kind, 1 if length_kind is None else int(take(length_kind, 1)[0]))
            for name, kind, length_kind in element.properties
        }
        for _ in range(element.count)
    ]
