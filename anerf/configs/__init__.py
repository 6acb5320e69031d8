"""The YAML that holds every default, and the one place where Hydra turns it into typed configs."""

from collections.abc import Mapping, Sequence
from functools import partial
from importlib.resources import files
from typing import Any, cast

from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from anerf.configs.arguments import key_of
from anerf.errors import AnerfError, require
from anerf.runs.settings import Config, typed_config

# For a config group, the user's own option: what its YAML would hold under `# @package _global_`.
OwnOptions = Mapping[str, dict[str, Any]]


def load_config(
    schema: type[Config], name: str, overrides: Sequence[str] = (), own: OwnOptions | None = None
) -> Config:
    """Composes `name`.yaml with Hydra overrides, as `schema`: by its `from_plain`, if it has one."""
    return getattr(schema, "from_plain", partial(typed_config, schema))(composed(name, overrides, own or {}))


def composed(name: str, overrides: Sequence[str], own: OwnOptions) -> dict[str, Any]:
    """The plain values, not yet checked."""
    store = ConfigStore.instance()
    usual, store.repo = store.repo, store.repo | {group: {} for group in own}
    try:
        for group, option in own.items():
            store.store("own", option, group, package="_global_")
        chosen = [word for word in overrides if key_of(word) not in own] + [f"{group}=own" for group in own]
        with initialize_config_module("anerf.configs", version_base="1.3"):
            values = OmegaConf.to_container(compose(name, chosen), resolve=True)
    except OverrideParseException as error:
        raise AnerfError(f"cannot read the argument {error.override!r}: write key=value") from error
    except MissingConfigException as error:
        choices = f": choose from {', '.join(error.options)}" if error.options else ""
        raise AnerfError(f"there is no config {error.missing_cfg_file}{choices}") from error
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        reason = str(error).splitlines()[0].rstrip(".")
        if reason.startswith("Ambiguous"):
            cure = "write a list in brackets, as [0,2,4], or sweep with `anerf train -m`"
            raise AnerfError(f"{reason}: {cure}") from error
        model = [override for override in overrides if override.startswith("model=")]
        command = " ".join(["anerf", name, *["plugin=FILE"] * ("model" in own), *model])
        raise AnerfError(f"{reason}: `{command} --help` lists the keys") from error
    finally:
        store.repo = usual
    return cast(dict[str, Any], values)


def stock_option(group: str, name: str) -> str | None:
    """The YAML of `group=name`, if the package has it."""
    file = files("anerf.configs") / group / f"{name}.yaml"
    return file.read_text(encoding="utf-8") if file.is_file() else None


def check_overrides(name: str, overrides: Sequence[str]) -> None:
    """For Hydra's own keys, which have no dataclass here."""
    try:
        with initialize_config_module("anerf.configs", version_base="1.3"):
            compose(name, list(overrides), return_hydra_config=True)
    except (HydraException, OmegaConfBaseException) as error:
        raise AnerfError(f"{str(error).splitlines()[0].rstrip('.')}: check the hydra keys") from error


def swept_values(override: str) -> list[str]:
    """One override for each value of a sweep such as `seed=0,1`, `seed=range(3)` or `model=glob(*)`."""
    try:
        with initialize_config_module("anerf.configs", version_base="1.3"):
            parsed = OverridesParser.create(GlobalHydra.instance().config_loader()).parse_override(override)
            if not parsed.is_sweep_override():
                return [override]
            require(parsed.is_discrete_sweep(), f"{override} has no end: list the values")
            values = [f"{parsed.get_key_element()}={value}" for value in parsed.sweep_string_iterator()]
    except HydraException as error:
        raise AnerfError(f"cannot read the argument {override!r}: write key=value,value") from error
    require(values, f"{override} has no values: list some")
    return values
