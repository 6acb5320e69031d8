"""Typed configs from plain values, and back."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

import dacite

from anerf.errors import AnerfError

Config = TypeVar("Config")


def typed_config(schema: type[Config], values: Mapping[Any, Any]) -> Config:
    """Plain values as the dataclass `schema`. Unknown keys and wrong types are refused."""
    hooks: dict[Any, Any] = {Path: _as_path, float: _as_float}
    try:
        return dacite.from_dict(schema, values, dacite.Config(type_hooks=hooks, strict=True))
    except dacite.UnexpectedDataError as error:
        raise AnerfError(f"unknown key {', '.join(sorted(error.keys))}: remove it") from error
    except dacite.DaciteError as error:
        if isinstance(error, dacite.UnionMatchError) and isinstance(error.value, Mapping):
            # All that dacite knows is that no member fits. The one that is named can say why.
            for member in get_args(error.field_type):
                if error.value.get("name") in get_args(get_type_hints(member).get("name")):
                    typed_config(member, error.value)
        raise AnerfError(f"bad setting: {error}") from error


def plain_config(config: Any) -> dict[str, Any]:
    """A dataclass as dicts, lists, numbers and strings."""
    return json.loads(json.dumps(asdict(config), default=str))


def with_changes(config: Config, changes: Mapping[str, Any]) -> Config:
    """`config` with the values in the nested `changes` that are not None."""

    def merged(values: Any, changed: Any) -> Any:
        if isinstance(changed, Mapping) and isinstance(values, Mapping):
            return {**values, **{key: merged(values.get(key), value) for key, value in changed.items()}}
        return values if changed is None else changed

    return typed_config(type(config), merged(plain_config(config), changes))


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A plain config by dotted keys, as they are typed."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= (
            flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
        )
    return flat


def _as_path(value: object) -> object:
    return Path(value).expanduser().resolve() if isinstance(value, str) else value


def _as_float(value: object) -> object:
    return float(value) if type(value) is int else value
