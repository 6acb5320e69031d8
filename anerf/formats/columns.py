"""Which of a table's columns are x, y and z, and in what unit. Where that is in doubt, nothing is guessed."""

import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

Columns = Sequence[int | str]  # Of x, y and z: numbers from 1, or names.

MOST_COLUMNS = 16  # Without names. A wider table is a picture, or lies on its side.
_UNITS = {
    "m": "m|met(?:er|re)s?",
    "cm": "cm|[cz]entimet(?:er|re)s?",
    "mm": "mm|millimet(?:er|re)s?",
    "um": "[uµμ]m|microns?|micromet(?:er|re)s?",
    "in": "in|inch|inches",
    "ft": "ft|foot|feet",
    "other": "[kdn]m|(?:kilo|nano)met(?:er|re)s?|px|pixels?|mils?|thou|yd|deg|degrees",
}
_UNIT = "|".join(_UNITS.values())
# In the midst of a name, "in" and "m" are mere words.
_NAME_UNIT = re.compile(rf"(?<![^\W_])(?:in )?(?!(?:in|m)[\s_]+\w)({_UNIT})(?![^\W_])")
_TITLE_UNIT = re.compile(
    rf"\b(?:units?|einheit|(?:coordinates|lengths|values|dimensions)(?: are)? in)\W+({_UNIT})\b"
)
_POSITION = re.compile(r"(p|pt|pos|position|points?|coords?|coordinates?|loc|location|vertex|world)*")
_NORMAL = re.compile(r"n|norm|normals?")
_SYNONYMS = {"easting": "x", "east": "x", "northing": "y", "north": "y"}
_SYNONYMS |= dict.fromkeys(["elevation", "elev", "height", "altitude", "depth"], "z")
_NO_COORDINATE = re.compile(r"[xyz]|t|time(stamp)?|id|index|lat(itude)?|lon(gitude)?|theta|phi|range|azimuth")


class UnclearColumns(ValueError):
    """The user can cure it by naming them."""


def names_axes(header: Sequence[str]) -> bool:
    return bool(_triples(header))


def named_columns(header: Sequence[str]) -> list[int]:
    """Of x, y and z, and then of the normal if there is one. Empty if the names do not say."""
    triples = _triples(header)
    normals = [columns for stem, columns in triples if _NORMAL.fullmatch(stem)]
    others = [(stem, columns) for stem, columns in triples if columns not in normals]
    found = (
        [columns for stem, columns in others if not stem]
        or [columns for stem, columns in others if _POSITION.fullmatch(stem)]
        # Such as "Measured X". After three other columns, it may be only their errors.
        or [columns for _, columns in others if len(others) > 1 or min(columns) < 3]
    )
    if len(found) > 1:
        raise UnclearColumns("several sets of its columns are named like x, y and z")
    if not found and any(_NO_COORDINATE.fullmatch(_plain(name)) for name in header):
        raise UnclearColumns("its header does not name all of x, y and z")
    return [*found[0], *(normals[0] if len(normals) == 1 else [])] if found else []


def chosen_columns(columns: Columns, header: Sequence[str], width: int) -> list[int]:
    names = [name.strip().lower() for name in header]
    chosen = [
        column - 1 if isinstance(column, int) else [*names, column.lower()].index(column.lower())
        for column in columns
        if isinstance(column, int) or column.lower() in names
    ]
    if len(columns) != 3 or len(set(chosen)) != 3 or not all(0 <= index < width for index in chosen):
        raise UnclearColumns(f"{list(columns)} are not three of its {width} columns")
    return chosen


def stated_unit(names: Sequence[str], titles: Sequence[str]) -> str | None:
    """What the coordinates' names say, or else the lines above them. One that is not ours is as written."""
    names = names or re.findall(r"(?i)\b[xyz]\b[^(\[\n]{0,20}[(\[]\w+[)\]]", "".join(titles))
    words = [found[1] for name in names if (found := _NAME_UNIT.search(_spaced(name)))]
    words = words or [word for title in titles for word in _TITLE_UNIT.findall(title.lower())]
    ours = {word: unit for word in words for unit in _UNITS if re.fullmatch(_UNITS[unit], word)}
    units = {word if unit == "other" else unit for word, unit in ours.items()}
    if len(units) > 1:
        raise ValueError(f"its header gives x, y and z in {' and '.join(sorted(units))}; save them in one")
    return units.pop() if units else None


def check_first_three(rows: Float[np.ndarray, "n columns"]) -> None:
    """Without names, the first three columns are x, y and z, unless the numbers suggest otherwise."""
    rows = rows[np.isfinite(rows).all(1)]
    if rows.shape[1] <= 3 or len(rows) < 2:
        return
    is_whole, rest = (rows % 1 == 0).all(0), rows[:, 3:]
    has_colours = rest.shape[1] >= 3 and is_whole[3:6].all() and not is_whole[0]
    has_normals = rest.shape[1] >= 3 and np.allclose(np.linalg.norm(rest[:, :3], axis=1), 1, atol=0.01)
    if has_colours or has_normals or (not is_whole[0] and (rest == 1).all()):
        return
    if len(rows) == 3:
        raise UnclearColumns("its three rows may be points, or x, y and z, or start with a row number")
    steps = np.diff(rows[:, 0])
    if (len(rows) > 2 and (steps >= 0).all() != (steps <= 0).all()) or (is_whole[0] and not is_whole[3]):
        raise UnclearColumns("its first column looks like a row number or a time")


def _spaced(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\b[xyzXYZ])(?=[cmu]m$)", " ", name.strip()).lower()


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", _NAME_UNIT.sub("", _spaced(name)))


def _triples(header: Sequence[str]) -> list[tuple[str, list[int]]]:
    """Names that differ only in an x, y or z, with what they share."""
    plain = [_plain(name[:100]) for name in header]
    # As ParaView and pandas number them.
    plain = [re.sub(r"^(points|normals|)([012])$", lambda m: m[1] + "xyz"[int(m[2])], name) for name in plain]
    names = [_SYNONYMS[name] if _SYNONYMS.get(name, name) not in plain else name for name in plain]
    triples = []
    for index, name in enumerate(names):
        for before, after in ((name[: x.start()], name[x.end() :]) for x in re.finditer("x", name)):
            y, z = (before + axis + after for axis in "yz")
            if y in names and z in names:
                triples.append((before + after, [index, names.index(y), names.index(z)]))
    return triples
