"""A user's assets as files: which ones a folder holds, and which other files each one reads."""

import json
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

from anerf.errors import AnerfError, first_few, require
from anerf.formats.parts import CUT_SHORT

DRESSED = (".glb", ".gltf", ".obj", ".xml")  # These can hold materials.
BARE = (".ply", ".stl", ".off", ".3mf", ".step", ".stp")


def assets_in(folder: Path) -> dict[str, Path]:
    """Each asset in `folder` by its stem, and the one asset of each sub-folder by that folder's name."""
    require(folder.is_dir(), f"there is no folder {folder}: name one that holds assets")
    named = [(path.stem, path) for path in _files(folder, DRESSED + BARE)]
    for inner in sorted(path for path in folder.glob("[!.]*") if path.is_dir()):
        # Meshes beside a Mitsuba scene are its parts, and a PLY beside an OBJ is a bare copy.
        files = _files(inner, (".xml",)) or _files(inner, DRESSED) or _files(inner, BARE)
        names = first_few([path.name for path in files])
        require(len(files) < 2, f"{inner} holds several assets ({names}): give each a folder of its own")
        named += [(inner.name, path) for path in files]
    require(named, f"{folder} holds no assets: put {', '.join(DRESSED + BARE)} files in it or its folders")
    assets: dict[str, Path] = {}
    for name, path in sorted(named):
        require(name not in assets, f"{assets.get(name)} and {path} are both named {name}: rename one")
        assets[name] = path
    return assets


def _files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.is_file() and path.suffix.lower() in suffixes)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Parsers fail with whatever the damage happens to cause. Our own plain ValueError states its cure."""
    try:
        yield
    except AnerfError:
        raise
    except Exception as error:
        ours = type(error) is ValueError and "; " in str(error)
        reason = str(error) if ours else f"it is damaged ({error!r:.100}); export it again"
        raise AnerfError(f"cannot read {path}: {reason}") from error


def side_files(path: Path) -> list[Path]:
    """Those that the asset names, whether or not they exist."""
    with reading(path):
        match path.suffix.lower():
            case ".glb" | ".gltf":
                tree = gltf_chunks(path)[0]
                uris = [
                    one["uri"] for key in ("buffers", "images") for one in tree.get(key, ()) if "uri" in one
                ]
                return [file for uri in uris if (file := gltf_file(path, uri))]
            case ".obj":
                files = mtl_files(path)
                materials = [(file, keys) for file in files for keys in mtl_materials(file).values()]
                return files + [
                    map_file(file, keys[key]) for file, keys in materials for key in keys if "map_" in key
                ]
            case ".xml":
                return list(_scene_files(path, [path.parent], {}))
    return []


def gltf_chunks(path: Path) -> tuple[dict[str, Any], bytes]:
    """The JSON, and a GLB's own buffer."""
    data = path.read_bytes()
    if not data.startswith(b"glTF"):
        return json.loads(data), b""
    size, length = struct.unpack_from("<II", data, 8)
    if size > len(data):
        raise ValueError(CUT_SHORT)
    return json.loads(data[20 : 20 + length]), data[28 + length :]


def gltf_file(path: Path, uri: str) -> Path | None:
    """None if the URI holds the data itself."""
    return None if uri.startswith("data:") else path.parent / unquote(uri)


def mtl_files(path: Path) -> list[Path]:
    lines = re.findall(r"^[ \t]*mtllib[ \t]+(.*\S)", path.read_text("utf-8-sig", "replace"), re.MULTILINE)
    # Spaces part several names, but are also found inside one.
    return [_beside(path, name) for line in lines for name in re.split(r"(?i)(?<=\.mtl)\s+", line)]


def mtl_materials(library: Path) -> dict[str, dict[str, list[str]]]:
    """For each name, the words that follow each key, which is in lower case."""
    materials: dict[str, dict[str, list[str]]] = {}
    keys: dict[str, list[str]] = {}
    for line in library.read_text("utf-8-sig", "replace").splitlines() if library.is_file() else ():
        match line.partition("#")[0].split():
            case ["newmtl", *name]:
                keys = materials[" ".join(name)] = {}
            case [key, *words] if words:
                keys[key.lower()] = words
    return materials


def map_file(library: Path, words: list[str]) -> Path:
    """Options, such as `-s 2 2 1`, come before the name."""
    return _beside(library, re.sub(r"^(-[a-z]+( (on|off|[-+.\d]+)(?= ))* )+", "", " ".join(words)))


def _beside(path: Path, name: str) -> Path:
    """Exporters often write a path of their own machine: the file is then looked for by its name alone."""
    stated = path.parent / name.replace("\\", "/")
    return stated if stated.is_file() else path.parent / stated.name


def _scene_files(path: Path, folders: list[Path], defaults: dict[str, str]) -> Iterator[Path]:
    """Of a Mitsuba scene, and of those that it includes, which share its `folders` and `defaults`."""
    for element in ElementTree.parse(path).iter():
        value = element.get("filename") or element.get("value", "")
        for name in sorted(defaults, key=len, reverse=True):
            value = value.replace(f"${name}", defaults[name])
        if element.tag == "default":
            defaults.setdefault(element.get("name", ""), value)
        elif element.tag == "path":
            folders.insert(0, path.parent / value)
        elif element.tag == "include" or element.get("name") == "filename":
            places = [folder / value for folder in (*folders, path.parent)]
            yield (file := next((place for place in places if place.is_file()), places[-1]))
            if element.tag == "include" and file.is_file():
                yield from _scene_files(file, folders, defaults)
