"""A study's settings, and the points that they span. configs/sweep.yaml and configs/study/ explain them."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any, Literal

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from anerf.configs.arguments import last_value, split_off
from anerf.errors import AnerfError, require
from anerf.runs.settings import as_path

SYNTH_PREFIX = "synth."
POSE_NOISE = "pose_noise"
IN_SCENE = "=SCENE/"  # In an override, it begins a path within each run's capture.

Value = bool | int | float | str | None  # A name may be that of a config group's option.


@dataclass(frozen=True)
class Axis:
    name: str
    key: str  # Of `anerf train`; of `anerf synth`, after SYNTH_PREFIX; or POSE_NOISE.
    values: list[Value]
    quick_values: list[Value] | None = None
    train: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        require(self.values, f"the axis {self.name} has no values: list some")

    @property
    def needs_rendering(self) -> bool:
        return self.key.startswith(SYNTH_PREFIX)


@dataclass(frozen=True)
class Entrant:
    scenes: list[str] = field(default_factory=lambda: ["basins"])
    seeds: int = 1
    synth: list[str] = field(default_factory=list)  # What this model alone needs of its scenes.

    def __post_init__(self) -> None:
        require(self.seeds >= 1 and self.scenes, "each of study.models needs a scene, and 1 or more seeds")


@dataclass(frozen=True)
class Study:
    name: str
    models: dict[str, Entrant]
    question: str = ""
    synth: list[str] = field(default_factory=list)
    variants: dict[str, list[str]] = field(default_factory=lambda: {"default": []})
    axes: list[Axis] = field(default_factory=list)

    def __post_init__(self) -> None:
        require(
            self.name.isidentifier() and self.name not in ("runs", "logs"),
            f"study.name={self.name} cannot name the study's folder: use letters, digits and _",
        )
        require(self.models and self.variants, "study.models and study.variants need one entry or more each")


def own_study(arguments: Sequence[str]) -> dict[str, dict[str, Any]]:
    """For `study=FILE.yaml`, what stands in for a file in configs/study/."""
    typed = last_value(arguments, "study") or ""
    if not typed.lower().endswith((".yaml", ".yml")):
        return {}
    path = as_path(typed)
    require(path.is_file(), f"{path} is missing: give study= your YAML file, or a stock study's name")
    try:
        values = OmegaConf.to_container(OmegaConf.load(path))
    except (yaml.YAMLError, ValueError, OmegaConfBaseException) as error:
        raise AnerfError(f"{path} is not valid YAML in UTF-8: {' '.join(str(error).split())}") from error
    if not isinstance(values, dict) or "models" not in values:
        raise AnerfError(f"{path} is not a study: give it `models:`, as in `anerf sweep --help`")
    return {"study": {"study": {"name": re.sub(r"\W|^(?=\d)", "_", path.stem)} | values}}


@dataclass(frozen=True)
class Overrides:
    synth: list[str]
    train: list[str]


@dataclass(frozen=True)
class SweepConfig:
    study: Study
    out: Path | None
    quick: bool
    captures: Path | None
    assets: Path | None
    meshes: Path | None
    scenes: list[str] | None
    models: list[str] | None
    only: Literal["plan", "scenes", "report"] | None
    when_quick: Overrides

    def __post_init__(self) -> None:
        require(self.scenes != [] and self.models != [], "scenes and models need an entry each, or null")
        require(not (self.captures and self.assets), "captures and assets each give the scenes: choose one")

    @property
    def folder(self) -> Path:
        return self.out or Path("runs", "sweep-quick" if self.quick else "sweep").resolve()

    def entrants(self, found: Sequence[str]) -> dict[str, Entrant]:
        """The study's models and scenes, as this sweep changes them. `found` are the captures or assets."""
        own = self.study.models
        usual = Entrant(next(iter(own.values())).scenes, seeds=1)
        entrants = {}
        # Captures on disk may lack what a model needs rendered, so there it runs only if it is asked for.
        suited = [model for model, entrant in own.items() if not (self.captures and entrant.synth)]
        for model in self.models or suited or own:
            entrant = own.get(model, usual)
            scenes = self.scenes or list(found) or entrant.scenes[: 1 if self.quick else None]
            entrants[model] = replace(
                entrant, scenes=list(dict.fromkeys(scenes)), seeds=1 if self.quick else entrant.seeds
            )
        return entrants

    def axes(self) -> list[Axis]:
        """Captures on disk cannot be rendered again, so they take only the other axes."""
        axes = [axis for axis in self.study.axes if self.captures is None or not axis.needs_rendering]
        require(
            axes or len(self.study.variants) > 1 or not self.study.axes,
            f"study={self.study.name} renders its scenes anew for each value: leave out captures=",
        )
        return [
            replace(axis, values=axis.quick_values or axis.values) if self.quick else axis for axis in axes
        ]


@dataclass(frozen=True)
class Point:
    """One run, as overrides."""

    scene: str
    labels: dict[str, Any]  # Its other cells in the table.
    synth: list[str]
    train: list[str]
    capture: Path | None = None  # None for a scene that `synth` renders.
    pose_noise: float = 0.0


def variations(default: Point, variants: dict[str, list[str]], axes: Sequence[Axis]) -> Iterator[Point]:
    """Each variant of `default`, at each value of one axis at a time."""
    stops: list[tuple[Axis | None, Value]] = [(axis, value) for axis in axes for value in axis.values]
    for (axis, value), (variant, overrides) in product(stops or [(None, 0)], variants.items()):
        labels = default.labels | ({"variant": variant} if len(variants) > 1 else {})
        point = _with(replace(default, labels=labels), overrides)
        yield point if axis is None else _at(point, axis, value)


def _at(point: Point, axis: Axis, value: Value) -> Point:
    if value is None or isinstance(value, bool):
        value = json.dumps(value)
    point = _with(replace(point, labels=point.labels | {axis.name: value}), axis.train)
    if axis.key == POSE_NOISE:
        require(not isinstance(value, str), f"{POSE_NOISE} takes degrees, not {value}")
        return replace(point, pose_noise=float(value))
    return _with(point, [f"{axis.key}={value}"])


def _with(point: Point, overrides: Sequence[str]) -> Point:
    synth, train = split_off(overrides, ["synth"])
    require(not (synth and point.capture), f"{', '.join(synth)} needs rendered scenes: leave out captures=")
    synth = [word.replace(SYNTH_PREFIX, "", 1) for word in synth]
    return replace(point, synth=[*point.synth, *synth], train=[*point.train, *train])
