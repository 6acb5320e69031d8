"""A command's help is its YAML, comments included, so the two cannot drift apart."""

from collections import ChainMap
from collections.abc import Sequence
from importlib.resources import files
from textwrap import indent

import yaml
from omegaconf import MISSING

from anerf.configs import stock_option
from anerf.configs.arguments import last_value
from anerf.runs.settings import flattened
from anerf.stages.request import own_model, with_own_quality
from anerf.sweeps.study import own_study

_AT_TOP_LEVEL = "# @package _global_"
_OWN_OPTIONS = {"model": own_model, "study": own_study}


def command_help(command: str, summary: str, overrides: Sequence[str]) -> str:
    """The command's own keys, then those of each config group, as chosen by `overrides` or by default."""
    text = (files("anerf.configs") / f"{command}.yaml").read_text(encoding="utf-8")
    overrides = with_own_quality(overrides) if command == "train" else overrides
    sections = [f"usage: anerf {command} [key=value ...]\n\n{summary}\n", text]
    groups = [entry for entry in yaml.safe_load(text).get("defaults", []) if isinstance(entry, dict)]
    for group, default in (item for entry in groups for item in entry.items()):
        name = last_value(overrides, group) or default
        own = _OWN_OPTIONS[group](overrides).get(group, {}) if group in _OWN_OPTIONS else {}
        for option in own.pop("defaults", [name]):
            if body := stock_option(group, str(option)):
                at_top = body.startswith(_AT_TOP_LEVEL)
                body = body.removeprefix(_AT_TOP_LEVEL) if at_top else f"\n{group}:\n{indent(body, '  ')}"
                sections.append(f"# {group}={option}{body}")
        if own:
            sections.append(f"# {group}={name}\n{yaml.safe_dump(own, sort_keys=False, allow_unicode=True)}")
    chosen = ChainMap(*(flattened(yaml.safe_load(section) or {}) for section in reversed(sections[1:])))
    for key, value in flattened(yaml.safe_load(text)).items():
        if value == MISSING:  # It is left to a group.
            name = key.rpartition(".")[2]
            sections[1] = sections[1].replace(f"{name}: {MISSING}", f"{name}: {chosen[key]}")
    return "\n".join(sections)
