"""From the arguments of `anerf train` to its config. Until a model is needed, this loads no torch."""

import glob
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import yaml
from omegaconf import OmegaConf

from anerf.capture.config import DataConfig
from anerf.capture.fingerprint import fingerprint
from anerf.capture.of_run import capture_location, capture_to_train_on
from anerf.configs import composed, stock_option
from anerf.configs.arguments import key_of, last_value, quote_paths, split_off
from anerf.errors import AnerfError, require
from anerf.runs.folder import RunFolder
from anerf.runs.origin import UNRECORDED
from anerf.runs.process import lasting_imports
from anerf.runs.settings import (
    UnknownKeyError,
    as_path,
    differences,
    flattened,
    is_circumstance,
    is_within,
    overlaid,
    plain_config,
    typed_config,
)
from anerf.runs.source import anerf_code
from anerf.stages.registry import STOCK_MODELS, model_class, own_defaults, source_digest, stock_parent
from anerf.version import __version__

if TYPE_CHECKING:
    from anerf.stages.config import TrainConfig

logger = logging.getLogger(__name__)

PATH_KEYS = ("data.path", "data.calibration", "model.pattern.path", "train.start_from", "out", "plugin")
_MOST_NAMED = 6  # Settings in one line of the log.


@dataclass(frozen=True)
class Request:
    arguments: Sequence[str]
    values: dict[str, Any]  # Composed, and not yet checked.
    plugin: Path | None  # It is no setting, so that no stored config can name code to import.

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> Self:
        # Hydra shows an unset group as null, but does not take that back.
        arguments = [word for word in arguments if word not in ("experiment=null", "quality=null")]
        arguments = with_own_quality(arguments)
        overrides = quote_paths(split_off(arguments, ["plugin"])[1], PATH_KEYS)
        values = composed("train", overrides, own_model(arguments))
        require(
            {"out", "data", "model", "train"} <= values.keys(), "a key cannot be removed: leave out the ~"
        )
        return cls(arguments, _with_absolute_paths(values), _plugin(arguments))

    @classmethod
    def resuming(cls, arguments: Sequence[str]) -> Self:
        """As `parse`, but a run in `out=`, or else the one to start from, gives what was not typed."""
        out, parent = last_value(arguments, "out"), last_value(arguments, "train.start_from")
        if parent and not (out and _model_name(RunFolder(as_path(out)))):
            out, checkpoint = parent, RunFolder(as_path(parent)).checkpoint
            require(checkpoint.exists(), f"{checkpoint} is missing: give train.start_from a run's folder")
        name = _model_name(RunFolder(as_path(out))) if out else None
        if name and not last_value(arguments, "model"):
            logger.info("%s holds a run of model=%s", out, name)
            arguments = [*arguments, f"model={name}"]
        request = cls.parse(arguments)
        if parent and out == parent:
            require(
                request.values["out"] != str(as_path(parent)),
                "train.start_from trains into a new folder: give another out=",
            )
            return request._with_settings_of(RunFolder(as_path(parent)), is_parent=True)
        for folder in request._folders():
            if request.values["out"]:
                return request._with_settings_of(folder)
            # An upgrade changes the hash in a default folder's name.
            if folder.release() != __version__ and not folder.stored_metrics():
                return replace(request, values=request.values | {"out": str(folder.path)})
        return request

    def finished_metrics(self) -> dict[str, Any] | None:
        name = self.values["model"]["name"]
        source = None if name in STOCK_MODELS else source_digest(model_class(name, self.plugin))
        folders = self._folders() if self.values["data"]["path"] else []
        return next(filter(None, (finished_metrics(folder, self.values, source) for folder in folders)), None)

    def config(self) -> "TrainConfig":
        with lasting_imports():
            from anerf.stages.config import TrainConfig
        try:
            return TrainConfig.from_plain(self.values, self.plugin)
        except UnknownKeyError as error:
            presets, others = split_off(self.arguments, ["quality", "experiment"])
            if not presets:
                raise
            name = self.parse(others).config().model.name  # This raises if the key is not a preset's.
            cure = "leave that out, and set the model's own keys or train.steps"
            raise AnerfError(f"{' with '.join(presets)} sets keys that model={name} lacks: {cure}") from error

    def _folders(self) -> list[RunFolder]:
        """That of `out=`, or else each default folder of this capture and these settings."""
        out, capture = self.values["out"], self.values["data"]["path"]
        if out or not capture:
            return [RunFolder(Path(str(out)))] if out else []

        def is_asked_for(folder: RunFolder) -> bool:
            stored = folder.stored_config()
            return (
                flattened(stored).get("data.path") == capture
                and not differences(stored, self.values, is_circumstance)
                and not differences(completed(stored, self.plugin), self.values, is_circumstance)
            )

        name = glob.escape(Path(str(capture)).name)
        return list(filter(is_asked_for, map(RunFolder, Path("runs").resolve().glob(f"{name}-{'?' * 8}/"))))

    def _with_settings_of(self, folder: RunFolder, is_parent: bool = False) -> Self:
        """What was typed stays as it is, so that the folder can refuse it."""
        stored, release = folder.stored_config(), folder.release()
        if _model_name(folder) != self.values["model"]["name"]:
            if not is_parent:
                return self
            stored = {"data": stored["data"]}
        typed = {key_of(word) for word in self.arguments} - {"model"} | self._preset_keys("experiment")
        if release == __version__:
            typed |= self._preset_keys("quality")
        elif self._preset_keys("quality"):
            logger.info("anerf %s began %s, so its settings stand in for quality=", release, folder.path)
        values = overlaid(
            self.values, stored, lambda key: not (is_circumstance(key) or is_within(key, typed))
        )
        asked = flattened(self.values)
        kept = [f"{key}={value}" for key, value in flattened(values).items() if value != asked.get(key)]
        if kept:
            more = f" and {len(kept) - _MOST_NAMED} more" * (len(kept) > _MOST_NAMED)
            logger.info("%s keeps its own %s%s", folder.path, ", ".join(kept[:_MOST_NAMED]), more)
        if "data.path" not in typed and (recorded := stored["data"].get("path")):
            try:
                location = capture_location(folder.path, Path(str(recorded)), None)
                values["data"] = values["data"] | {"path": str(location)}
            except AnerfError as error:  # It may be the demo scene, which is rendered again.
                logger.warning("%s", error)
        return replace(self, values=values)

    def _preset_keys(self, group: str) -> set[str]:
        text = stock_option(group, str(last_value(self.arguments, group)))
        return set(flattened(yaml.safe_load(text))) if text else set()


def completed(stored: dict[str, Any], plugin: Path | None) -> dict[str, Any]:
    """A run's settings in today's keys: those that it lacks have their defaults, and others are dropped."""
    defaults = Request.parse([f"model={stored['model']['name']}", f"plugin={plugin or 'null'}"]).values
    return overlaid(defaults, stored, lambda key: not is_within(key, ["logger"]))


def _model_name(folder: RunFolder) -> str | None:
    return flattened(folder.stored_config()).get("model.name")


def own_model(arguments: Sequence[str]) -> dict[str, dict[str, Any]]:
    """For a plugin's model, what stands in for its file in configs/model/."""
    name, plugin = last_value(arguments, "model"), _plugin(arguments)
    require(name or not plugin, f"say which model of {plugin} to train, with model=NAME")
    if name is None or stock_option("model", name):
        return {}
    with lasting_imports():
        model = model_class(name, plugin)
    option = OmegaConf.create({"defaults": list(filter(None, [stock_parent(model), "_self_"]))})
    for key, value in plain_config(own_defaults(model)).items():
        OmegaConf.update(option, key, value)
    return {"model": plain_config(OmegaConf.to_container(option))}


def with_own_quality(arguments: Sequence[str]) -> Sequence[str]:
    """A stock model may have its own file for a `quality=`, in a folder of its name."""
    own = own_model(arguments)
    parent = own["model"]["defaults"][0] if own else last_value(arguments, "model")
    preset = f"{parent}/{last_value(arguments, 'quality')}"
    if not stock_option("quality", preset):
        return arguments
    return [*split_off(arguments, ["quality"])[1], f"quality={preset}"]


def _with_absolute_paths(value: Any, key: str = "") -> Any:
    """As a run stores them."""
    if isinstance(value, dict):
        return {name: _with_absolute_paths(inner, f"{key}.{name}") for name, inner in value.items()}
    return str(as_path(value)) if key[1:] in PATH_KEYS and isinstance(value, str) else value


def _plugin(arguments: Sequence[str]) -> Path | None:
    typed = last_value(arguments, "plugin")
    path = None if typed is None else as_path(typed)
    require(path is None or path.is_file(), f"{path} is missing: give plugin= a Python file")
    return path


def finished_metrics(folder: RunFolder, config: dict[str, Any], source: str | None) -> dict[str, Any] | None:
    """The results in `folder`, if they are of this config, model and capture. If not, training says why."""
    metrics = folder.stored_metrics()
    origin = metrics.get("origin")
    if not origin or origin["source"] != source or not folder.is_finished(config["train"]["steps"]):
        return None
    if differences(folder.stored_config(), config, is_circumstance):
        return None
    data = typed_config(DataConfig, config["data"], "data.")
    assert data.path is not None
    capture = capture_to_train_on(folder.path, data.path, data, needs_on=config["model"]["active"])
    if fingerprint(capture) != origin["capture"]:
        return None
    with folder.locked():
        return announced(folder)


def announced(folder: RunFolder) -> dict[str, Any]:
    """A finished run's metrics, with a line that says that they are not new."""
    metrics = folder.stored_metrics()
    versions = metrics["origin"]["anerf"] if metrics.get("origin") else [UNRECORDED]
    logger.info("%s is finished; `anerf eval run=` scores it again", folder.path)
    if versions != [anerf_code()]:
        logger.warning(
            "anerf %s made it, and this is %s: give another out= to train with this code",
            " and ".join(versions),
            anerf_code(),
        )
    return metrics
