"""COLMAP's text models. pycolmap cuts a name at a space, and loses an image that lacks its second line."""

import re
from pathlib import Path
from urllib.parse import quote

from anerf.errors import require
from anerf.formats.text import open_text

_FIELDS_BEFORE_NAME = 9


def write_plain_copy(model: Path, copy: Path) -> None:
    """The cameras and poses, with names quoted as in a URL, and without the points, which go unused."""
    cameras, images = (_text(model / name) for name in ("cameras.txt", "images.txt"))
    poses, may_be_points = [], False
    for number, line in enumerate(images.splitlines(), 1):
        words = line.split()
        # An image's second line holds x, y and an integer for each of its points.
        if may_be_points and len(words) % 3 == 0 and all(re.fullmatch(r"-?\d+", word) for word in words[-1:]):
            may_be_points = False
        elif words and not words[0].startswith("#"):
            *numbers, name = line.strip().split(maxsplit=_FIELDS_BEFORE_NAME)
            require(
                len(numbers) == _FIELDS_BEFORE_NAME,
                f"line {number} of {model / 'images.txt'} is cut short: export the model again",
            )
            poses.append(f"{' '.join(numbers)} {quote(name)}\n\n")
            may_be_points = True
    if declared := re.search(r"^# Number of images: (\d+)", images, re.MULTILINE):
        require(
            len(poses) >= int(declared[1]),
            f"{model / 'images.txt'} lists {len(poses)} of its {declared[1]} images: export the model again, "
            "or, if you removed the others, correct its 'Number of images'",
        )
    for name, text in {"cameras.txt": cameras, "images.txt": "".join(poses), "points3D.txt": ""}.items():
        (copy / name).write_text(text, encoding="utf-8")


def _text(path: Path) -> str:
    require(path.is_file(), f"{path} is missing: export the model again")
    with open_text(path) as file:
        return file.read()
