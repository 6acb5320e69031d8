"""The code that makes a run: anerf's own, and a user's."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Self

from anerf.runs.files import content_hash, short_hash
from anerf.version import __version__


@cache
def anerf_code() -> str:
    """The release, and a hash that any edit to the package changes."""
    modules = sorted(Path(__file__).parents[1].rglob("*.py"))
    return f"{__version__}+{short_hash(list(map(content_hash, modules)))}"


@dataclass(frozen=True)
class Source:
    """A user's file, and then the modules beside it that it imports, by their paths from its folder."""

    files: dict[Path, bytes]

    @classmethod
    def read(cls, path: Path) -> Self:
        files, found = {}, [path]
        for file in found:
            if file.is_file() and file.is_relative_to(path.parent) and file not in files:
                files[file] = file.read_bytes()
                found += _imported_by(file, ast.parse(files[file], file), path.parent)
        return cls({file.relative_to(path.parent): text for file, text in files.items()})

    @cached_property
    def digest(self) -> str:
        """Comments, layout and line endings do not count."""
        return short_hash([ast.unparse(ast.parse(text)) for text in self.files.values()])

    def save(self, folder: Path) -> None:
        for name, text in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text)


def _imported_by(file: Path, tree: ast.Module, root: Path) -> Iterator[Path]:
    """Every place under `root` where one of its imports could lie."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            start, names = root, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = file.joinpath(*[".."] * node.level).resolve() if node.level else root
            names = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
        else:
            continue
        for parts in (name.split(".") for name in names if name.partition(".")[0] != "anerf"):
            for end in range(1, len(parts) + 1):
                module = start.joinpath(*parts[:end])
                yield from (module / "__init__.py", module.with_suffix(".py"))
