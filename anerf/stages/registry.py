"""Every `model=`: the stock ones, and those of a user's plugin. A model is imported when it is asked for."""

import re
import sys
import traceback
from dataclasses import MISSING, dataclass, fields, make_dataclass
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from anerf.errors import AnerfError, require
from anerf.runs.files import short_hash
from anerf.runs.origin import Origin
from anerf.runs.source import Source, anerf_code

# Each has its defaults in configs/model/NAME.yaml.
STOCK_MODELS = {
    "surface": "anerf.training.surface.SurfaceConfig",
    "activenerf": "anerf.models.activenerf.config.ActiveNerfConfig",
    "neus": "anerf.models.baselines.neus.NeusConfig",
    "paper": "anerf.models.paper.config.PaperConfig",
    "stereo": "anerf.models.baselines.stereo.StereoConfig",
}


def model_class(name: str, plugin: Path | None) -> type:
    """The plugin is imported only for a name that is not stock, so it cannot change a stock model."""
    if name in STOCK_MODELS:
        return resolve_name(STOCK_MODELS[name])
    own = plugin_models(plugin) if plugin else {}
    cure = f"choose from {', '.join([*own, *STOCK_MODELS])}, or give plugin= the file that defines it"
    require(name in own, f"there is no model={name}: {cure}")
    return own[name]


def stock_parent(model: type) -> str | None:
    """The name of the stock model that this one is, or else extends."""
    names = (name for parent in model.__mro__ for name, path in STOCK_MODELS.items() if path == _path(parent))
    return next(names, None)


def own_defaults(model: type) -> dict[str, Any]:
    """What a plugin's model sets, by dotted keys: its attributes, and then its `defaults`."""
    parent = stock_parent(model)
    stock = resolve_name(STOCK_MODELS[parent]) if parent else None
    values: dict[str, Any] = {} if stock else {"model.active": True}
    for field in fields(model):
        value = (
            getattr(model, field.name, MISSING)
            if field.default_factory is MISSING
            else field.default_factory()
        )
        if value is not getattr(stock, field.name, MISSING):
            values[f"model.{field.name}"] = value
        elif not stock or field.name not in stock.__dataclass_fields__:
            values.setdefault(f"model.{field.name}", "???")  # The user must give it.
    return values | {
        key: value
        for parent in model.__mro__[::-1]
        for key, value in vars(parent).get("defaults", {}).items()
    }


@cache
def source_of(model: type) -> Source | None:
    """None for a stock model. Empty for one that no file defines, as in a notebook."""
    if _path(model) in STOCK_MODELS.values():
        return None
    file = getattr(sys.modules.get(model.__module__), "__file__", None)
    return Source.read(Path(file).resolve()) if file else Source({})


def source_digest(model: type) -> str | None:
    source = source_of(model)
    return short_hash([model.__qualname__, source.digest]) if source else None


def origin_of(model: type, capture: str) -> Origin:
    source = source_of(model)
    place = f" in {next(iter(source.files))}" if source and source.files else ""
    return Origin(
        model=model.__qualname__ + place, source=source_digest(model), anerf=[anerf_code()], capture=capture
    )


def plugin_models(path: Path) -> dict[str, type]:
    """Runs the file, and gives each model in it that has a name of its own."""
    require(path.is_file(), f"{path} is missing: give plugin= a Python file")
    try:
        models = _load(path, Source.read(path).digest)
    except Exception as error:  # Whatever the user's code raises.
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        line = f", line {frames[-1].lineno}" if frames else ""
        reason = str(error) if isinstance(error, AnerfError) else f"{type(error).__name__}: {error}"
        raise AnerfError(f"cannot load {path}{line}: {reason}") from error
    require(models, f'{path} defines no model: subclass a model\'s config, and give it `name = "mine"`')
    return models


@cache
def _load(path: Path, digest: str) -> dict[str, type]:
    module = ModuleType(f"anerf_plugin_{short_hash([str(path), digest])}")
    require(
        module.__name__ not in sys.modules, 'it trains on import: put that under `if __name__ == "__main__":`'
    )
    (_, text), *imported = Source.read(path).files.items()
    for name, _ in imported:  # This process may hold them as they were before an edit.
        sys.modules.pop(".".join(name.with_suffix("").parts).removesuffix(".__init__"), None)
    sys.path.insert(0, str(path.parent))  # As for a script.
    module.__file__, sys.modules[module.__name__] = str(path), module
    try:
        exec(compile(text, path, "exec"), vars(module))
        models: dict[str, type] = {}
        for found in filter(_is_named_model, vars(module).values()):
            require(
                re.fullmatch(r"[A-Za-z]\w*", found.name) and found.name not in {*models, *STOCK_MODELS},
                f"{found.__name__} needs a name of letters, digits and _ that no other model has",
            )
            models[found.name] = _as_config(found, module.__name__)
            source_of(models[found.name])  # Now, before the file can change.
    except BaseException:
        del sys.modules[module.__name__]
        raise
    return models


def _is_named_model(value: object) -> bool:
    is_model = isinstance(value, type) and hasattr(value, "build") and hasattr(value, "objective")
    return is_model and isinstance(vars(value).get("name"), str) and _path(value) not in STOCK_MODELS.values()


def _as_config(model: type, module: str) -> type:
    """A dataclass, whether or not the user made it one, with a `name` that is not its parent's."""
    if "__dataclass_fields__" not in vars(model):
        dataclass(frozen=True, kw_only=True)(model)
    common = [("name", str), ("active", bool)]
    config = make_dataclass(model.__name__, common, bases=(model,), frozen=True, kw_only=True)
    config.__module__ = module
    return config


def _path(model: Any) -> str:
    return f"{model.__module__}.{model.__qualname__}"
