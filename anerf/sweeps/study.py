"""A study's settings, and the points that they span. configs/sweep.yaml and configs/study/ explain them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, Literal

from anerf.errors import require

SYNTH_PREFIX = "synth."
POSE_NOISE = "pose_noise"


@dataclass(frozen=True)
class Axis:
    name: str
    key: str  # Of `anerf train`; of `anerf synth`, after SYNTH_PREFIX; or POSE_NOISE.
    values: list[int | float]
    quick_values: list[int | float]
    train: list[str]

    @property
    def needs_rendering(self) -> bool:
        return self.key.startswith(SYNTH_PREFIX)


@dataclass(frozen=True)
class Entrant:
    scenes: list[str]
    seeds: int

    def __post_init__(self) -> None:
        require(self.seeds >= 1 and self.scenes, "each of study.models needs a scene, and 1 or more seeds")


@dataclass(frozen=True)
class Study:
    name: str
    question: str
    synth: list[str]
    models: dict[str, Entrant]
    variants: dict[str, list[str]]
    axes: list[Axis]

    def __post_init__(self) -> None:
        require(
            self.name.isidentifier() and self.name not in ("runs", "logs"),
            f"study.name={self.name} cannot name the study's folder: use letters, digits and _",
        )
        require(self.variants, "study.variants needs one entry or more")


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
    scenes: list[str] | None
    models: list[str] | None
    only: Literal["plan", "scenes", "report"] | None
    when_quick: Overrides

    def __post_init__(self) -> None:
        require(self.scenes != [] and self.models != [], "scenes and models need an entry each, or null")

    @property
    def folder(self) -> Path:
        return self.out or Path("runs", "sweep-quick" if self.quick else "sweep").resolve()

    def entrants(self, found: Sequence[str]) -> dict[str, Entrant]:
        """The study's models and scenes, as this sweep changes them. `found` are those in `captures`."""
        own = self.study.models
        usual = Entrant(next(iter(own.values())).scenes, seeds=1)
        entrants = {}
        for model in self.models or own:
            entrant = own.get(model, usual)
            scenes = self.scenes or list(found) or entrant.scenes[: 1 if self.quick else None]
            entrants[model] = Entrant(list(dict.fromkeys(scenes)), 1 if self.quick else entrant.seeds)
        return entrants

    def axes(self) -> list[Axis]:
        """Captures on disk cannot be rendered again, so they take only the other axes."""
        axes = [axis for axis in self.study.axes if self.captures is None or not axis.needs_rendering]
        require(
            axes or len(self.study.variants) > 1 or not self.study.axes,
            f"study={self.study.name} renders its scenes anew for each value: leave out captures=",
        )
        return [replace(axis, values=axis.quick_values) if self.quick else axis for axis in axes]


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
    stops: list[tuple[Axis | None, float]] = [(axis, value) for axis in axes for value in axis.values]
    for (axis, value), (variant, overrides) in product(stops or [(None, 0)], variants.items()):
        labels = default.labels | ({"variant": variant} if len(variants) > 1 else {})
        point = replace(default, labels=labels, train=default.train + overrides)
        yield point if axis is None else _at(point, axis, value)


def _at(point: Point, axis: Axis, value: float) -> Point:
    point = replace(point, labels=point.labels | {axis.name: value}, train=point.train + axis.train)
    if axis.key == POSE_NOISE:
        return replace(point, pose_noise=value)
    if axis.needs_rendering:
        return replace(point, synth=[*point.synth, f"{axis.key.removeprefix(SYNTH_PREFIX)}={value}"])
    return replace(point, train=[*point.train, f"{axis.key}={value}"])
