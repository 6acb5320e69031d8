"""From what the user typed to Hydra overrides."""

import re
from collections.abc import Collection, Sequence

from hydra.core.override_parser.types import Quote, QuotedString


def key_of(argument: str) -> str:
    return argument.partition("=")[0].lstrip("+~")


def is_quoted(value: str) -> bool:
    return len(value) > 1 and value[0] == value[-1] and value[0] in "'\""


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
