"""All that decides a rendered capture. `configs/synth.yaml` explains the keys and holds defaults."""

import math
import zlib
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from anerf.capture.limits import MAX_EMITTERS
from anerf.errors import require
from anerf.geometry.camera import Intrinsics
from anerf.synthesis.parts import Material
from anerf.synthesis.shapes import ASSEMBLIES, SHAPES

MITSUBA_VARIANTS = {"scalar": "scalar_rgb", "llvm": "llvm_ad_mono"}
_OLDEST_LLVM = 19  # With 14 and 15, path tracing aborts the process.


@dataclass(frozen=True)
class Rig:
    layout: Literal["realsense", "blender"]
    width: int
    height: int
    fx: float
    fy: float
    cx: float | None
    cy: float | None
    baseline: float
    further_baselines: list[float]
    right: float | None
    distance: float
    object_size: float

    def __post_init__(self) -> None:
        _within("rig.", self, 8, 8192, "width", "height")
        _positive("rig.", self, "fx", "fy", "distance", "object_size")
        _within("rig.", self, -self.distance, self.distance, "baseline")
        require(
            len(self.further_baselines) < MAX_EMITTERS
            and all(abs(x) <= self.distance for x in self.further_baselines),
            f"rig.further_baselines must list under {MAX_EMITTERS} lengths, each at most rig.distance",
        )
        if self.right is not None:
            _positive("rig.", self, "right")
            _within("rig.", self, 0, self.distance, "right")
        lens = self.intrinsics
        require(
            0 <= lens.cx < self.width and 0 <= lens.cy < self.height,
            f"rig.cx={lens.cx} rig.cy={lens.cy} is outside the image: set them too, or null for its centre",
        )
        if self.layout == "blender":
            require(
                (lens.fy, 2 * lens.cx + 1, 2 * lens.cy + 1) == (self.fx, self.width, self.height),
                "rig.layout=blender needs rig.fx = rig.fy and rig.cx=null rig.cy=null: "
                "for another camera use rig.layout=realsense",
            )

    @property
    def emitters(self) -> list[list[float]]:
        """In the camera's frame."""
        return [[x, 0.0, 0.0] for x in (self.baseline, *self.further_baselines)]

    @property
    def intrinsics(self) -> Intrinsics:
        cx = (self.width - 1) / 2 if self.cx is None else self.cx
        cy = (self.height - 1) / 2 if self.cy is None else self.cy
        return Intrinsics(self.fx, self.fy, cx, cy, self.width, self.height)


@dataclass(frozen=True)
class Shape:
    kind: str
    size: float | None
    centre: list[float] | None
    cells: int | None
    path: Path | None
    up: Literal["auto", "y", "z"]
    own_materials: bool = False

    def __post_init__(self) -> None:
        kinds = [*SHAPES, *ASSEMBLIES, "mesh"]
        require(self.kind in kinds, f"there is no shape.kind={self.kind}: choose from {', '.join(kinds)}")
        _file_if_wanted("shape", "mesh", self.kind, self.path)
        if self.kind in SHAPES:
            _within("shape.", self, 8, 512, "cells")
        if self.kind != "mesh" or self.size is not None:
            _positive("shape.", self, "size")
        require(
            self.centre is None or (len(self.centre) == 3 and all(map(math.isfinite, self.centre))),
            "shape.centre must be three numbers, as in [0,0,0]",
        )


@dataclass(frozen=True)
class Pattern:
    kind: Literal["dots", "stripes", "image"]
    pitch: float
    width: float
    jitter: float
    angle: float
    floor: float
    path: Path | None

    def __post_init__(self) -> None:
        _file_if_wanted("pattern", "image", self.kind, self.path)
        _within("pattern.", self, 2, 1000, "pitch")
        _within("pattern.", self, 0.02, 0.5, "width")
        _within("pattern.", self, 0, 1, "jitter", "floor")
        _within("pattern.", self, -360, 360, "angle")


@dataclass(frozen=True)
class Views:
    train: int
    val: int
    test: int
    min_elevation: float
    max_elevation: float
    jitter: float

    def __post_init__(self) -> None:
        _positive("views.", self, "train")
        _not_negative("views.", self, "val", "test")
        _within("views.", self, -89, 89, "max_elevation")
        _within("views.", self, -89, self.max_elevation, "min_elevation")
        _within("views.", self, 0, 0.25, "jitter")


@dataclass(frozen=True)
class Markers:
    count: int
    size: float
    dictionary: str

    def __post_init__(self) -> None:
        _not_negative("markers.", self, "count")
        _positive("markers.", self, "size")


@dataclass(frozen=True)
class Files:
    off_images: bool
    poses: bool
    masks: bool


@dataclass(frozen=True)
class Sensor:
    blur: float
    shot_noise: float
    read_noise: float
    exposure: float
    speckle: float
    right_gain: float

    def __post_init__(self) -> None:
        _within("sensor.", self, 0, 20, "blur")
        _within("sensor.", self, 0, 1, "shot_noise", "read_noise", "speckle")
        _positive("sensor.", self, "exposure", "right_gain")


@dataclass(frozen=True)
class Tracing:
    samples: int
    bounces: int
    ambient_samples: int | None
    aim_at_sky: bool

    def __post_init__(self) -> None:
        _positive("tracing.", self, "samples")
        _not_negative("tracing.", self, "bounces")
        if self.ambient_samples is not None:
            _positive("tracing.", self, "ambient_samples")


@dataclass(frozen=True)
class Recipe:
    rig: Rig
    shape: Shape
    pattern: Pattern
    material: Material
    views: Views
    markers: Markers
    files: Files
    sensor: Sensor
    tracing: Tracing
    seed: int
    room: bool
    ambient: float
    threads: int | None
    variant: Literal["scalar", "llvm", "auto"]
    out: Path | None

    def __post_init__(self) -> None:
        _not_negative("", self, "seed", "ambient")
        _within("material.", self.material, 0.01, 1, "albedo", "roughness")
        _within("material.", self.material, 0, 1, "gloss", "texture")
        if self.threads is not None:
            _positive("", self, "threads")
        require(
            not self.room or self.views.min_elevation >= 0,
            "with room=true the table would hide the object: set views.min_elevation to 0 or more",
        )
        require(self.room or not self.markers.count, "markers lie on the table: add room=true")
        require(
            self.rig.layout == "realsense" or (self.rig.right is None and all(astuple(self.files))),
            "rig.right and files.* need rig.layout=realsense",
        )


def _within(prefix: str, section: object, low: float, high: float, *keys: str) -> None:
    for key in keys:
        value = getattr(section, key)
        require(
            value is not None and low <= value <= high,
            f"{prefix}{key} must be from {low:g} to {high:g}, not {value}",
        )


def _positive(prefix: str, section: object, *keys: str) -> None:
    for key in keys:
        value = getattr(section, key)
        require(value is not None and 0 < value < math.inf, f"{prefix}{key} must be above 0, not {value}")


def _not_negative(prefix: str, section: object, *keys: str) -> None:
    for key in keys:
        value = getattr(section, key)
        require(0 <= value < math.inf, f"{prefix}{key} must be 0 or more, not {value}")


def _file_if_wanted(group: str, file_kind: str, kind: str, path: Path | None) -> None:
    if path is None:
        require(kind != file_kind, f"{group}={file_kind} needs a file: add {group}.path=FILE")
    else:
        require(kind == file_kind, f"{group}.path is read only with {group}={file_kind}: add that")
        require(path.is_file(), f"{group}.path: there is no file {path}")


def with_variant_chosen(recipe: Recipe) -> Recipe:
    if recipe.variant == "scalar":
        return recipe
    import drjit

    works = drjit.has_backend(drjit.JitBackend.LLVM) and drjit.detail.llvm_version()[0] >= _OLDEST_LLVM
    require(
        works or recipe.variant == "auto",
        f"variant=llvm needs LLVM {_OLDEST_LLVM} or later: install it (libllvm19), or use variant=scalar",
    )
    return replace(recipe, variant="llvm" if works else "scalar")


def random_stream(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])
