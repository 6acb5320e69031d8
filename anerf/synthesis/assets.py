"""A user's assets as files: which ones a folder holds."""

from pathlib import Path

from anerf.errors import first_few, require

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
