"""Names for views that a layout knows only by their images' paths."""

from collections.abc import Sequence
from os.path import commonpath
from pathlib import Path


def view_names(images: Sequence[Path]) -> list[str]:
    """The shortest that tell the views apart: the files' names, their folders', or both."""
    for names in ([path.stem for path in images], [path.parent.name for path in images]):
        if len(set(names)) == len(names):
            return names
    root = commonpath([path.parent for path in images])
    return ["_".join(path.relative_to(root).with_suffix("").parts) for path in images]
