"""A command's help is its YAML, comments included, so the two cannot drift apart."""

from collections.abc import Sequence
from importlib.resources import files
from textwrap import indent

import yaml

_AT_TOP_LEVEL = "# @package _global_"


def command_help(command: str, summary: str, overrides: Sequence[str]) -> str:
    """The command's own keys, then those of each config group, as chosen by `overrides` or by default."""
    configs = files("anerf.configs")
    chosen = dict(override.split("=", 1) for override in overrides if "=" in override)
    text = (configs / f"{command}.yaml").read_text(encoding="utf-8")
    sections = [f"usage: anerf {command} [key=value ...]\n\n{summary}\n", text]
    groups = [entry for entry in yaml.safe_load(text).get("defaults", []) if isinstance(entry, dict)]
    for group, default in (item for entry in groups for item in entry.items()):
        name = chosen.get(group, default)
        if name and (option := configs / group / f"{name}.yaml").is_file():
            body = option.read_text(encoding="utf-8")
            if body.startswith(_AT_TOP_LEVEL):
                sections.append(f"# {group}={name}{body.removeprefix(_AT_TOP_LEVEL)}")
            else:
                sections.append(f"# {group}={name}\n{group}:\n{indent(body, '  ')}")
    return "\n".join(sections)
