"""What every model offers to the rest of the code."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from jaxtyping import Bool, Float
from torch import Tensor, nn

from anerf.fields.distance import DistanceField
from anerf.geometry.camera import Camera, Intrinsics
from anerf.geometry.rays import Rays
from anerf.light.pattern import Pattern
from anerf.rendering.scene import Scene

DepthMode = Literal["heaviest", "expected", "threshold"]  # Ways to read one depth from a volume.


@dataclass(frozen=True)
class Rendering:
    """What some rays see. Intensities are in the images' units, before the sensor clips them."""

    off: Float[Tensor, "n"]
    on: Float[Tensor, "n"]
    distance: Float[Tensor, "n"]  # Along the ray, in normalised units.
    normal: Float[Tensor, "n 3"]  # In the world's axes.
    opacity: Float[Tensor, "n"]  # Distance and normal mean nothing where this is under a half.


class Model(nn.Module, ABC):
    """Its `state_dict` holds all that training changes, and is the same for every device and back end."""

    scene: Scene
    pattern: Pattern | None  # Of the first emitter. None in a passive model.
    rays_at_once: int  # How many rays it renders in little memory.

    @property
    def patterns(self) -> list[Pattern]:
        """Of each emitter that it models."""
        return [] if self.pattern is None else [self.pattern, *getattr(self, "further_patterns", ())]

    def pattern_image(self, lens: Intrinsics, emitter: int = 0) -> Float[np.ndarray, "height width"]:
        """The pattern as a projector with these intrinsics would hold it; NaN where no view saw it."""
        return self.patterns[emitter].image(lens)

    def calibrated(self, name: str | None, camera: Camera, projector: Camera) -> tuple[Camera, Camera]:
        """A view's camera and projector as training refined them. `name` is None for a held-out view."""
        return camera, projector

    def level_set(self) -> DistanceField | None:
        """The field whose zero set is the surface, if the model has one."""
        return None

    def albedo(self, points: Float[Tensor, "n 3"], normals: Float[Tensor, "n 3"]) -> Float[Tensor, "n"]:
        """How light the surface is, up to a factor. A model that cannot say is all one shade."""
        return points.new_ones(len(points))

    def mask(self, view: int) -> Bool[np.ndarray, "height width"] | None:
        """The pixels of a training view whose depth is fused, if the model keeps them."""
        return None

    def measured_depth(self, view: int) -> tuple[Camera, Float[np.ndarray, "height width"]] | None:
        """A training view's depth map as `depth_maps` gives it, if the model holds one."""
        return None

    def depth_reader(
        self, mode: DepthMode, density: float
    ) -> Callable[[Rays], tuple[Float[Tensor, "n"], Float[Tensor, "n"]]]:
        """From rays to distances and opacities. A sharp surface has one depth, whatever the mode."""
        render = self.renderer()
        return lambda rays: ((seen := render(rays)).distance, seen.opacity)

    @abstractmethod
    def renderer(self) -> Callable[[Rays], Rendering]:
        """A function that renders with the present parameters. The same rays always give the same result."""
