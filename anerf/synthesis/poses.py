"""Where the rig stands for each view."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from anerf.capture.types import SPLITS, Split
from anerf.geometry.camera import Camera, look_at
from anerf.synthesis.recipe import Recipe, random_stream

GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


@dataclass(frozen=True, eq=False)
class Station:
    split: Split
    index: int
    camera: Camera
    world_from_projector: Float[np.ndarray, "4 4"]
    imager: str = ""  # Empty for the left one.

    @property
    def name(self) -> str:
        return f"{self.split}-{self.index}{self.imager}"

    def right(self, offset: float) -> "Station":
        """The same view, from an imager `offset` metres to the right."""
        pose = self.camera.world_from_camera.copy()
        pose[:3, 3] += offset * pose[:3, 0]
        return replace(self, camera=Camera(self.camera.intrinsics, pose), imager=f"-right-{offset}")

    def under(self, emitter: int, offset: float) -> "Station":
        """The same view, lit only by a further emitter, `offset` metres to the right of the first."""
        pose = self.world_from_projector.copy()
        pose[:3, 3] += offset * pose[:3, 0]
        return replace(self, world_from_projector=pose, imager=f"{self.imager}-emitter-{emitter}-{offset}")


def stations(recipe: Recipe, target: Float[np.ndarray, "3"]) -> list[Station]:
    """Each split is its own golden spiral around `target`, evenly spread by area, from low to high."""
    rig, views = recipe.rig, recipe.views
    low, high = np.sin(np.radians([views.min_elevation, views.max_elevation]))
    camera_from_projector = np.eye(4)
    camera_from_projector[0, 3] = rig.baseline
    found = []
    for split in SPLITS:
        random, count = random_stream(recipe.seed, f"poses {split}"), getattr(views, split)
        first_azimuth = random.uniform(0, 2 * np.pi)
        for index in range(count):
            height = low + (high - low) * (index + 0.5) / count
            azimuth, reach = first_azimuth + index * GOLDEN_ANGLE, np.sqrt(1 - height**2)
            direction = np.array([reach * np.cos(azimuth), reach * np.sin(azimuth), height])
            slips = rig.distance * random.uniform(-views.jitter, views.jitter, 4)
            pose = look_at(target + (rig.distance + slips[0]) * direction, target + slips[1:])
            found.append(Station(split, index, Camera(rig.intrinsics, pose), pose @ camera_from_projector))
    return found
