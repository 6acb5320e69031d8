"""From what the user typed to Hydra overrides."""

import re
from collections.abc import Collection, Sequence

from hydra.core.override_parser.types import Quote, QuotedString


def key_of(argument: str) -> str:
    return argument.partition("=")[0].lstrip("+~")


def is_quoted(value: str) -> bool:
    return len(value) > 1 and value[0] == value[-1] and value[0] in "'\""


def value_of(argument: str) -> str:
    value = argument.partition("=")[2]
    return value[1:-1] if is_quoted(value) else value


def last_value(arguments: Sequence[str], key: str) -> str | None:
    """None if `key` is not given, or is null."""
    given = [argument for argument in arguments if key_of(argument) == key]
    return value_of(given[-1]) if given and not given[-1].endswith("=null") else None


def split_off(arguments: Sequence[str], keys: Collection[str]) -> tuple[list[str], list[str]]:
    """The arguments that set one of `keys` or something inside it, and the others."""
    prefixes = tuple(key + separator for key in keys for separator in "./")
    chosen = [argument for argument in arguments if f"{key_of(argument)}.".startswith(prefixes)]
    return chosen, [argument for argument in arguments if argument not in chosen]


def quote_paths(arguments: Sequence[str], path_keys: Collection[str]) -> list[str]:
    """Keeps paths as typed. Unquoted, Hydra would split at commas and read `2024_01_05` as a number."""
    overrides = []
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if equals and key.lstrip("+") in path_keys and value != "null" and not is_quoted(value):
            literal = re.sub(r"(\\*)\$\{", r"\1\1\\${", value)  # Or OmegaConf would interpolate it.
            argument = f"{key}={QuotedString(literal, Quote.single).with_quotes()}"
        overrides.append(argument)
    return overrides
