"""A command's help is its YAML, comments included, so the two cannot drift apart."""

from collections.abc import Sequence
from importlib.resources import files

import yaml


def command_help(command: str, summary: str, overrides: Sequence[str]) -> str:
    """The command's own keys, then those of each config group, as chosen by `overrides` or by default."""
    configs = files("anerf.configs")
    chosen = dict(override.split("=", 1) for override in overrides if "=" in override)
    text = (configs / f"{command}.yaml").read_text(encoding="utf-8")
    sections = [f"usage: anerf {command} [key=value ...]\n\n{summary}\n", text]
    groups = [entry for entry in yaml.safe_load(text).get("defaults", []) if isinstance(entry, dict)]
    for group, default in (item for entry in groups for item in entry.items()):
        name = chosen.get(group, default)
        if (option := configs / group / f"{name}.yaml").is_file():
            sections.append(f"# {group}={name}: set these as {group}.KEY=VALUE\n{option.read_text('utf-8')}")
    return "\n".join(sections)
