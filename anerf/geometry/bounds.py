"""The box around the object, and the normalised frame that models work in."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from jaxtyping import Float

from anerf.errors import require
from anerf.geometry.camera import Camera


@dataclass(frozen=True, eq=False)
class Bounds:
    """An axis-aligned box in world metres.

    In the normalised frame its centre is the origin and its longest side runs from -1 to 1.
    """

    centre: Float[np.ndarray, "3"]
    half_size: Float[np.ndarray, "3"]

    @classmethod
    def between(cls, low: Float[np.ndarray, "3"], high: Float[np.ndarray, "3"]) -> Self:
        return cls((low + high) / 2, (high - low) / 2)

    @property
    def scale(self) -> float:
        """Metres in one normalised unit."""
        return float(self.half_size.max())

    @property
    def normalised_half_size(self) -> Float[np.ndarray, "3"]:
        return self.half_size / self.scale

    @property
    def corners(self) -> Float[np.ndarray, "8 3"]:
        return self.centre + self.half_size * np.array(list(product((-1, 1), repeat=3)))

    def to_normalised(self, points: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3"]:
        return (points - self.centre) / self.scale

    def to_world(self, points: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3"]:
        return points.astype(np.float64) * self.scale + self.centre

    def cell_centres(self, shape: Sequence[int]) -> Float[np.ndarray, "x y z 3"]:
        """World positions of the cells of a grid that fills the box."""
        axes = [(np.arange(size) + 0.5) / size * 2 - 1 for size in shape]
        return self.centre + self.half_size * np.stack(np.meshgrid(*axes, indexing="ij"), -1)


def nearest_point_to_lines(
    origins: Float[np.ndarray, "n 3"], directions: Float[np.ndarray, "n 3"]
) -> Float[np.ndarray, "3"]:
    unit = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    across = np.eye(3) - unit[:, :, None] * unit[:, None, :]
    return np.linalg.lstsq(across.sum(0), np.einsum("nij,nj->i", across, origins), rcond=None)[0]


def bounds_from_cameras(cameras: Sequence[Camera], box: Bounds | None = None) -> Bounds:
    """A cube about the point that the cameras face, or about `box`, as tall as the typical picture there."""
    positions = np.array([camera.position for camera in cameras])
    forwards = np.array([camera.rotation[:, 2] for camera in cameras])
    centre = box.centre if box else nearest_point_to_lines(positions, forwards)
    depths = np.array([camera.project(centre)[1] for camera in cameras])
    require(
        np.median(depths) > 0,
        "no camera sees data.box: give it in metres, in the poses' world frame"
        if box
        else "the cameras face no common point: poses must be camera-to-world",
    )
    lenses = [camera.intrinsics for camera in cameras]
    tangents = [min(lens.width / lens.fx, lens.height / lens.fy) / 2 for lens in lenses]
    return Bounds(centre, np.full(3, np.median(depths * tangents)))
