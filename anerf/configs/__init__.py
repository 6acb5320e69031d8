"""The YAML that holds every default, and the one place where Hydra turns it into typed configs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import dacite
from hydra import compose, initialize_config_module
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from anerf.errors import AnerfError

Config = TypeVar("Config")


def load_config(schema: type[Config], name: str, overrides: Sequence[str] = ()) -> Config:
    """Composes `name`.yaml with Hydra overrides, as the dataclass `schema`."""
    try:
        with initialize_config_module("anerf.configs", version_base="1.3"):
            values = OmegaConf.to_container(compose(name, list(overrides)), resolve=True)
    except OverrideParseException as error:
        raise AnerfError(f"cannot read the argument {error.override!r}: write key=value") from error
    except MissingConfigException as error:
        choices = f": choose from {', '.join(error.options)}" if error.options else ""
        raise AnerfError(f"there is no config {error.missing_cfg_file}{choices}") from error
    except (HydraException, OmegaConfBaseException) as error:
        reason = str(error).splitlines()[0].rstrip(".")
        raise AnerfError(f"{reason}: `anerf {name} --help` lists the keys") from error
    assert isinstance(values, dict)
    return typed_config(schema, values)


def typed_config(schema: type[Config], values: Mapping[Any, Any]) -> Config:
    """Plain values as the dataclass `schema`. Unknown keys and wrong types are refused."""
    hooks: dict[Any, Any] = {Path: _as_path, float: _as_float}
    try:
        return dacite.from_dict(schema, values, dacite.Config(type_hooks=hooks, strict=True))
    except dacite.UnexpectedDataError as error:
        raise AnerfError(f"unknown key {', '.join(sorted(error.keys))}: remove it") from error
    except dacite.DaciteError as error:
        raise AnerfError(f"bad setting: {error}") from error


def _as_path(value: object) -> object:
    return Path(value).expanduser().resolve() if isinstance(value, str) else value


def _as_float(value: object) -> object:
    return float(value) if type(value) is int else value
