"""PLY: ASCII, or binary of either endianness."""

import codecs
import struct
from array import array
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from jaxtyping import Int, Shaped

from anerf.formats.parts import (
    CUT_SHORT,
    TOO_LONG,
    check_count,
    cloud_from_fields,
    remaining_bytes,
    remaining_numbers,
)
from anerf.formats.polygons import triangulate
from anerf.geometry.surface import Surface

BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
TYPES = {"char": "b", "uchar": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I", "float": "f"}
TYPES |= {"double": "d"} | {np.dtype(code).name: code for code in "bBhHiIqQefd"}


class Property(NamedTuple):
    name: str
    kind: str  # As `struct` and numpy both spell it.
    length_kind: str = ""  # Lists only.


class Element(NamedTuple):
    name: str
    rows: int
    properties: list[Property]


def read_ply(path: Path, max_points: int) -> Surface:
    with path.open("rb") as file:
        is_text, elements = _read_header(file)
        for name, rows, _ in elements:
            # A closed mesh has twice as many faces as vertices.
            check_count(rows, *((max_points, "points") if name == "vertex" else (2 * max_points, "faces")))
        # Text becomes a binary file of doubles.
        data = remaining_numbers(file).view(np.uint8) if is_text else remaining_bytes(file)
    fields, lengths = {}, {}
    for element in (element for element in elements if element.rows and element.properties):
        fields[element.name], lengths[element.name], size = _read_element(data, element)
        data = data[size:]
    if len(data) if is_text else data[:4096].tobytes().strip():
        raise ValueError(TOO_LONG)
    if "tristrips" in fields:
        raise ValueError("it holds triangle strips; export it with plain faces")
    if "vertex" not in fields:
        return Surface(np.empty((0, 3)))
    plain = {name: values for name, values in fields["vertex"].items() if name not in lengths["vertex"]}
    cloud = cloud_from_fields(plain, ("nx", "ny", "nz"))
    if "face" not in fields:
        return cloud
    for name in lengths["face"].keys() & {"vertex_indices", "vertex_index"}:
        return replace(cloud, faces=triangulate(cloud.points, fields["face"][name], lengths["face"][name]))
    raise ValueError("its faces have no vertex_indices; export it again")


def _read_header(file: BinaryIO) -> tuple[bool, list[Element]]:
    if file.readline(80).removeprefix(codecs.BOM_UTF8).strip().lower() != b"ply":
        raise ValueError("it does not start with 'ply'; export it again as PLY, in ASCII or binary")
    encoding = ""
    elements: list[Element] = []

    def kind(name: str) -> str:
        return BYTE_ORDERS[encoding] + ("d" if TYPES[name] and encoding == "ascii" else TYPES[name])

    for line in file:
        try:
            match line.decode("latin-1").split():
                case ["end_header"]:
                    return encoding == "ascii", elements
                case ["format", name, _]:
                    encoding = name
                case ["element", name, count] if count.isdecimal():
                    elements.append(Element(name, int(count), []))
                case ["property", *_, name] if any(name == entry.name for entry in elements[-1].properties):
                    raise KeyError(name)
                case ["property", "list", length_type, item_type, name]:
                    elements[-1].properties.append(Property(name, kind(item_type), kind(length_type)))
                case ["property", item_type, name]:
                    elements[-1].properties.append(Property(name, kind(item_type)))
                case ["format" | "element" | "property", *_]:
                    raise KeyError(line)
        except LookupError as error:
            shown = line.decode(errors="replace").strip()[:60]
            raise ValueError(f"its header is damaged at {shown!r}; export it again") from error
    raise ValueError(CUT_SHORT)


def _read_element(
    data: Shaped[np.ndarray, "bytes"], element: Element
) -> tuple[dict[str, Shaped[np.ndarray, "_"]], dict[str, Int[np.ndarray, "rows"]], int]:
    """Each property's values end to end, the lengths of those that are lists, and the bytes used."""
    first, _, _ = _walk(data, element._replace(rows=1))
    layout: list[tuple[str, str, tuple[int, ...]]] = []
    for name, kind, length_kind in element.properties:
        layout += [(f"{name} length", length_kind, ())] if length_kind else []
        layout += [(name, kind, (len(first[name]),))]
    # Usually every row is as long as the first, and nothing need be copied.
    if (size := element.rows * np.dtype(layout).itemsize) <= len(data):
        rows = np.frombuffer(data, layout, element.rows)
        lists = {name: rows[f"{name} length"] for name, _, length_kind in element.properties if length_kind}
        if all((lengths == len(first[name])).all() for name, lengths in lists.items()):
            values = {name: rows[name].reshape(-1) for name in first}
            return values, {name: lengths.astype(np.int64) for name, lengths in lists.items()}, size
    if not any(length_kind for *_, length_kind in element.properties):
        raise ValueError(CUT_SHORT)
    return _walk(data, element)


def _walk(
    data: Shaped[np.ndarray, "bytes"], element: Element
) -> tuple[dict[str, Shaped[np.ndarray, "_"]], dict[str, Int[np.ndarray, "rows"]], int]:
    """The same, row by row, since each list states its own length."""
    view, at = data.data, 0
    columns = [
        (bytearray(), array("q"), struct.calcsize(kind), struct.Struct(length_kind) if length_kind else None)
        for _, kind, length_kind in element.properties
    ]
    for _ in range(element.rows):
        for values, lengths, size, length_field in columns:
            if length_field:
                has_length = at + length_field.size <= len(view)
                if not has_length or not 0 <= (length := length_field.unpack_from(view, at)[0]) <= len(view):
                    raise ValueError(CUT_SHORT)
                lengths.append(int(length))
                at, size = at + length_field.size, size * int(length)
            values += view[at : at + size]
            at += size
    if at > len(view):
        raise ValueError(CUT_SHORT)
    pairs = list(zip(element.properties, columns, strict=True))
    fields = {entry.name: np.frombuffer(column[0], entry.kind) for entry, column in pairs}
    return fields, {entry.name: np.array(column[1]) for entry, column in pairs if entry.length_kind}, at
