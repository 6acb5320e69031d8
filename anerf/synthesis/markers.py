"""Printed markers, scattered on the table around the object."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from scipy.spatial.transform import Rotation

from anerf.errors import require
from anerf.synthesis.recipe import Markers, random_stream
from anerf.synthesis.truth import box_centre

_PAPER_THICKNESS = 0.002  # Of the black square's side.
_CORNERS = np.array([[-1, 1, 0], [1, 1, 0], [1, -1, 0], [-1, -1, 0]])  # OpenCV's order.


@dataclass(frozen=True, eq=False)
class Marker:
    """Its frame has x to the right of the print, y to its top, and z out of the paper."""

    cells: UInt8[np.ndarray, "side side"]  # With a white margin of one.
    size: float
    world_from_marker: Float[np.ndarray, "4 4"]

    @property
    def paper_size(self) -> float:
        return self.size * len(self.cells) / (len(self.cells) - 2)

    @property
    def corners(self) -> Float[np.ndarray, "4 3"]:
        """Of the black square, in the world."""
        return self.size / 2 * _CORNERS @ self.world_from_marker[:3, :3].T + self.world_from_marker[:3, 3]


def scattered_markers(markers: Markers, points: Float[np.ndarray, "n 3"], seed: int) -> list[Marker]:
    """In a rough ring around `points`, touching neither them nor each other. A marker's id is its index."""
    name = f"DICT_{markers.dictionary.upper()}"
    require(
        hasattr(cv2.aruco, name),
        f"there is no markers.dictionary={markers.dictionary}: give OpenCV's name, such as 6x6_250",
    )
    dictionary = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, name))
    require(
        markers.count <= len(dictionary.bytesList),
        f"{markers.dictionary} has {len(dictionary.bytesList)} markers: lower markers.count",
    )
    random, side = random_stream(seed, "markers"), dictionary.markerSize + 2
    centre = np.array([*box_centre(points)[:2], points[:, 2].min() + _PAPER_THICKNESS * markers.size])
    reach = markers.size * (side + 2) / side / np.sqrt(2)  # From a paper's middle to its corner.
    footprint = np.linalg.norm((points - centre)[:, :2], axis=1).max()
    radius = max(footprint + 1.3 * reach, reach / np.sin(np.pi / max(markers.count, 2)))
    found = []
    for index in range(markers.count):
        bearing, pose = 2 * np.pi * index / markers.count, np.eye(4)
        outwards = np.array([np.cos(bearing), np.sin(bearing), 0])
        pose[:3, :3] = Rotation.from_euler("z", random.uniform(0, 2 * np.pi)).as_matrix()
        pose[:3, 3] = centre + (radius + random.uniform(0, 0.4) * reach) * outwards
        cells = np.pad(dictionary.generateImageMarker(index, side), 1, constant_values=255)
        found.append(Marker(cells, markers.size, pose))
    return found
