"""JSON files, with errors that name the file and the key."""

import json
from pathlib import Path, PureWindowsPath
from typing import Any

from anerf.capture.calibration import as_array
from anerf.errors import AnerfError, require


class Record:
    """One JSON object. A key whose value is null counts as absent."""

    def __init__(self, values: object, source: str) -> None:
        if not isinstance(values, dict):
            raise AnerfError(f"{source} must be a JSON object: {{...}}")
        self.values = {key: value for key, value in values.items() if value is not None}
        self.source = source

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def __getitem__(self, key: str) -> Any:
        require(key in self, f"{self.source} has no {key}: add it")
        return self.values[key]

    def at(self, key: str) -> str:
        return f"{key} in {self.source}"

    def number(self, key: str, default: float | None = None) -> float:
        if default is not None and key not in self:
            return default
        return float(as_array(self[key], (), self.at(key)))

    def text(self, key: str) -> str:
        require(isinstance(self[key], str) and self[key], f"{self.at(key)} must be a name, in quotes")
        return self[key]

    def path(self, key: str, folder: Path) -> Path:
        return relative_path(folder, self.text(key))

    def records(self, key: str, noun: str) -> list["Record"]:
        require(isinstance(self[key], list), f"{self.at(key)} must be a list")
        return [Record(values, f"{noun} {i} of {self.source}") for i, values in enumerate(self[key])]


def read_record(path: Path) -> Record:
    def without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        values = dict(pairs)
        for key, value in pairs:
            require(values[key] is value or values[key] == value, f"{path} gives {key} twice: remove one")
        return values

    require(path.is_file(), f"{path} is missing: restore it")
    try:
        return Record(json.loads(path.read_bytes(), object_pairs_hook=without_conflicts), str(path))
    except ValueError as error:
        raise AnerfError(f"{path} is not valid JSON ({error}): correct it there") from error


def relative_path(folder: Path, name: str) -> Path:
    return folder / PureWindowsPath(name).as_posix()  # A Windows path splits at either kind of slash.
