"""Typed configs from plain values, and back."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar, cast, get_args, get_origin, get_type_hints

import dacite

from anerf.errors import AnerfError, require

Config = TypeVar("Config")


class UnknownKeyError(AnerfError):
    pass


def typed_config(schema: type[Config], values: Mapping[Any, Any], prefix: str = "") -> Config:
    """Plain values as the dataclass `schema`. Unknown keys and wrong types are refused."""
    hooks: dict[Any, Any] = {
        Path: lambda value: as_path(value) if isinstance(value, str) else value,
        float: _as_float,
    }
    try:
        return dacite.from_dict(schema, values, dacite.Config(type_hooks=hooks, strict=True))
    except dacite.UnexpectedDataError as error:
        keys = [prefix + key for key in flattened(values) if error.keys & set(key.split("."))]
        raise UnknownKeyError(f"unknown key {', '.join(keys or sorted(error.keys))}: remove it") from error
    except dacite.WrongTypeError as error:
        key = f"{prefix}{error.field_path}"
        if isinstance(error, dacite.UnionMatchError) and isinstance(error.value, Mapping):
            # All that dacite knows is that no member fits. The one that is named can say why.
            for member in filter(is_dataclass, get_args(error.field_type)):
                if error.value.get("name") in get_args(get_type_hints(member).get("name")):
                    typed_config(cast(type, member), error.value, f"{key}.")
        given = flattened(values).get(str(error.field_path), error.value)
        raise AnerfError(f"{key}={given}: give {_described(error.field_type)}") from error
    except dacite.DaciteError as error:
        raise AnerfError(f"bad setting: {error}") from error


def plain_config(config: Any) -> dict[str, Any]:
    """A dataclass, or a dict, as dicts, lists, numbers and strings."""

    def plain(value: Any) -> Any:
        return asdict(cast(Any, value)) if is_dataclass(value) else str(value)

    return json.loads(json.dumps(config, default=plain))


def with_changes(config: Config, changes: Mapping[str, Any]) -> Config:
    """`config` with the values in the nested `changes` that are not None."""

    def merged(values: Any, changed: Any) -> Any:
        if isinstance(changed, Mapping) and isinstance(values, Mapping):
            return {**values, **{key: merged(values.get(key), value) for key, value in changed.items()}}
        return values if changed is None else changed

    return typed_config(type(config), merged(plain_config(config), changes))


def require_all(group: Any, holds: Callable[[Any], bool], message: str) -> None:
    """Of every field of a dataclass. `message` has {} for the field's name."""
    for name, value in vars(group).items():
        require(holds(value), message.format(name))


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys joined by dots, as overrides are typed."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= (
            flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
        )
    return flat


def overlaid(
    values: Mapping[str, Any], stored: Mapping[str, Any], keeps: Callable[[str], bool], prefix: str = ""
) -> dict[str, Any]:
    """`values`, with those of `stored` for each dotted key that it `keeps`. No key is added or lost."""
    result = dict(values)
    for name in values.keys() & stored.keys():
        value, own = values[name], stored[name]
        if value and isinstance(value, Mapping) and isinstance(own, Mapping):
            result[name] = overlaid(value, own, keeps, f"{prefix}{name}.")
        elif keeps(prefix + name):
            result[name] = own
    return result


def differences(
    stored: Mapping[str, Any], asked: Mapping[str, Any], may_differ: Callable[[str], bool]
) -> list[str]:
    """In the keys that both have, as releases add and remove some. The model's name comes first."""
    old, new = flattened(stored), flattened(asked)
    return [
        f"{key} was {old[key]}, not {new[key]}"
        for key in sorted(new, key=lambda key: key != "model.name")
        if key in old and old[key] != new[key] and not may_differ(key)
    ]


def is_within(key: str, groups: Iterable[str]) -> bool:
    return any(f"{key}.".startswith(f"{group}.") for group in groups)


def is_circumstance(key: str) -> bool:
    """Whether a key says only where and how a run is carried out, so that it may change on resuming."""
    places = ("out", "data.path")  # A capture may move: its digest says whether it is the same one.
    means = ("device", "backend", "threads", "model.cuda", "logger", "score", "train.checkpoints")
    return is_within(key, places + means)


def as_path(text: str) -> Path:
    # Path.expanduser would raise on a folder named ~data.
    return Path(os.path.expanduser(text)).resolve()  # noqa: PTH111


def _described(wanted: Any) -> str:
    parts = get_args(wanted)
    if get_origin(wanted) is Literal:
        return f"one of {', '.join(map(str, parts))}"
    if get_origin(wanted) is list:
        return f"a list in [brackets], each {_described(parts[0])}"
    words = {
        int: "a whole number",
        float: "a number",
        bool: "true or false",
        Path: "a path",
        str: "text",
        type(None): "null",
    }
    return ", or ".join(map(_described, parts)) or words.get(wanted, "what --help shows")


def _as_float(value: object) -> object:
    return float(value) if type(value) is int else value
