"""What is measured from a capture once, before training, and that every model is built around."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from jaxtyping import Float

from anerf.capture.types import View
from anerf.fields.grid import GridLayout
from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera, Flaws, Intrinsics
from anerf.geometry.solid import Solid

_SOME_AND_ALL = 0.1, 0.4  # Shares of the first shape's surface that are measured.


@dataclass(frozen=True, eq=False)
class Scene:
    bounds: Bounds
    view_names: list[str]
    cameras: list[Camera]  # Of the training views, at the training resolution.
    projectors: list[Camera]
    pattern_window: Intrinsics
    ambient_level: float  # The mean of off, over the object.
    active_level: float  # The mean of on − off.
    solid: Solid | None = None  # The first shape. Some runs of formats 1 to 3 have none.
    grid: GridLayout | None = None  # Of the model's shape, if the capture decided it.
    right_cameras: list[Camera] = field(default_factory=list)  # One for each view, or none.
    has_off: bool = True
    unmasked: float = 0.0  # The share of the views that have no mask.
    intricacy: float = 0.0  # From 0 to 1: how far the object is covered in detail of a few pixels.
    is_tracked: bool = False  # The poses are from matched depth alone, which training measures better.

    @property
    def imagers(self) -> list[Camera]:
        return [*self.cameras, *self.right_cameras]

    @property
    def sources(self) -> list[int]:
        """Of the imagers, as `Rays` has them."""
        return [*range(0, 2 * len(self.cameras), 2), *range(1, 2 * len(self.right_cameras), 2)]

    @cached_property
    def measured(self) -> float:
        """From 0 to 1: how far the first shape is trusted, by its weight. Its underside never has any."""
        return float(np.interp(self.solid.measured_share, _SOME_AND_ALL, (0, 1))) if self.solid else 0.0

    @property
    def unbounded(self) -> float:
        """From 0 to 1: how far a measured first shape, solid wherever in doubt, lacks masks to bound it."""
        return self.unmasked * self.measured

    def by_intricacy(self, factor: float) -> float:
        """1 for a smooth object, and `factor` for one that is all fine detail."""
        return 1 + (factor - 1) * self.intricacy

    @cached_property
    def table(self) -> Float[np.ndarray, "4"] | None:
        """The plane that the object stands on, in the normalised frame."""
        if self.solid is None or (plane := self.solid.table) is None:
            return None
        return np.append(plane[:3], (plane[:3] @ self.bounds.centre + plane[3]) / self.bounds.scale)

    def silhouette(self, view: View) -> Float[np.ndarray, "height width"]:
        """The view's mask, or else that of the first shape."""
        if view.mask is not None:
            return view.mask
        assert self.solid is not None
        return self.solid.silhouette(view.camera).astype(np.float32)

    @cached_property
    def camera_distance(self) -> float:
        """The typical distance from a camera to the centre, in normalised units."""
        positions = np.array([camera.position for camera in self.cameras])
        return float(np.median(np.linalg.norm(self.bounds.to_normalised(positions), axis=1)))

    @cached_property
    def pixel_size(self) -> float:
        """The typical width of a training pixel at the centre, in normalised units."""
        return self.camera_distance / float(np.median([camera.intrinsics.focal for camera in self.cameras]))

    def to_plain(self) -> dict[str, Any]:
        """Lists, numbers and tensors only, for checkpoints."""
        return {
            "bounds": _plain_bounds(self.bounds),
            "view_names": self.view_names,
            "cameras": [_plain_camera(camera) for camera in self.cameras],
            "projectors": [_plain_camera(projector) for projector in self.projectors],
            "pattern_window": asdict(self.pattern_window),
            "ambient_level": self.ambient_level,
            "active_level": self.active_level,
            "solid": self.solid and _plain_solid(self.solid),
            "grid": self.grid and asdict(self.grid),
            "right_cameras": [_plain_camera(camera) for camera in self.right_cameras],
            "has_off": self.has_off,
            "unmasked": self.unmasked,
            "intricacy": self.intricacy,
            "is_tracked": self.is_tracked,
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        return cls(
            _bounds(plain["bounds"]),
            plain["view_names"],
            [_camera(camera) for camera in plain["cameras"]],
            [_camera(projector) for projector in plain["projectors"]],
            Intrinsics(**plain["pattern_window"]),
            plain["ambient_level"],
            plain["active_level"],
            plain["solid"] and _solid(plain["solid"]),
            plain["grid"] and GridLayout(tuple(plain["grid"]["shape"]), plain["grid"]["cell"]),
            [_camera(camera) for camera in plain["right_cameras"]],
            plain["has_off"],
            plain["unmasked"],
            plain["intricacy"],
            plain["is_tracked"],
        )


def _plain_bounds(bounds: Bounds) -> dict[str, Any]:
    return {"centre": bounds.centre.tolist(), "half_size": bounds.half_size.tolist()}


def _bounds(plain: dict[str, Any]) -> Bounds:
    return Bounds(np.array(plain["centre"]), np.array(plain["half_size"]))


def _plain_solid(solid: Solid) -> dict[str, Any]:
    return {
        "bounds": _plain_bounds(solid.bounds),
        "filled": torch.from_numpy(solid.filled),
        "table": None if solid.table is None else solid.table.tolist(),
        "distances": None if solid.distances is None else torch.from_numpy(solid.distances),
        "weight": None if solid.weight is None else torch.from_numpy(solid.weight),
    }


def _solid(plain: dict[str, Any]) -> Solid:
    return Solid(
        _bounds(plain["bounds"]),
        plain["filled"].numpy(),
        plain["table"] and np.array(plain["table"]),
        *(None if plain.get(name) is None else plain[name].numpy() for name in ("distances", "weight")),
    )


def _plain_camera(camera: Camera) -> dict[str, Any]:
    return asdict(camera) | {"world_from_camera": camera.world_from_camera.tolist()}


def _camera(plain: dict[str, Any]) -> Camera:
    flaws = Flaws(**plain["flaws"]) if plain.get("flaws") else None
    return Camera(
        Intrinsics(**plain["intrinsics"]),
        np.array(plain["world_from_camera"]),
        flaws,
        plain.get("further_emitters", []),
    )
