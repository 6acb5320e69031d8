"""What the images show of the markers, and where markers and views are thought to be."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from anerf.capture.markers.edges import Outline
from anerf.geometry.camera import Camera


@dataclass(frozen=True, eq=False)
class Sighting:
    view: int
    imager: Camera  # In the frame of the view's left imager.
    marker: int
    outline: Outline

    @property
    def rays(self) -> Float[np.ndarray, "4 2"]:
        """The corners at z = 1."""
        return self.imager.intrinsics.unproject(self.outline.corners)[:, :2]


@dataclass(frozen=True, eq=False)
class Bundle:
    world_from_view: dict[int, Float[np.ndarray, "4 4"]]
    corners: dict[int, Float[np.ndarray, "4 3"]]  # By marker.
    size: float  # The markers' common side.

    def knows(self, sighting: Sighting) -> bool:
        return sighting.view in self.world_from_view and sighting.marker in self.corners

    def moved(self, world_from_world: Float[np.ndarray, "4 4"]) -> "Bundle":
        rotation, shift = world_from_world[:3, :3], world_from_world[:3, 3]
        return Bundle(
            {view: world_from_world @ pose for view, pose in self.world_from_view.items()},
            {marker: corners @ rotation.T + shift for marker, corners in self.corners.items()},
            self.size,
        )
