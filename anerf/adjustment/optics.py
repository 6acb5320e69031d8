"""How a real camera departs from its calibration, in all its views alike.

Places in a picture are given as tangents: (x / z, y / z), by the calibration as it was stated.
"""

from dataclasses import astuple, dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from anerf.geometry.camera import Camera, Flaws

Tangents = Float[np.ndarray, "*batch 2"]
Velocity = Float[np.ndarray, "6"]  # Radians and metres a second, in the left imager's frame.


@dataclass(frozen=True)
class Optics:
    """Zeros change nothing."""

    focal: float = 0.0  # The logarithm of a factor on both imagers' focal length,
    right_focal: float = 0.0  # and of a further one on the right imager's.
    left_bend: float = 0.0  # Tangents grow by this times their square.
    right_bend: float = 0.0
    offset: float = 0.0  # The tangent by which the right picture is shifted to the right.
    pitch: float = 0.0  # The right imager's turn about x, y and z, in radians.
    yaw: float = 0.0
    roll: float = 0.0
    readout: float = 0.0  # Seconds between two rows that are a tangent of 1 apart.
    depths: float = 0.0  # The logarithm of a factor on matched depths, against the scale of given poses.

    def __add__(self, other: "Optics") -> Self:
        return type(self)(*np.add(astuple(self), astuple(other)).tolist())

    def __sub__(self, other: "Optics") -> Self:
        return type(self)(*np.subtract(astuple(self), astuple(other)).tolist())

    @property
    def turn(self) -> Float[np.ndarray, "3 3"]:
        return Rotation.from_rotvec([self.pitch, self.yaw, self.roll]).as_matrix()

    def left_rays(self, tangents: Tangents) -> Tangents:
        return _through_lens(tangents, self.focal, self.left_bend)

    def right_rays(self, tangents: Tangents) -> Tangents:
        """In the left imager's axes."""
        shifted, turn = (
            tangents - np.array([self.offset, 0], tangents.dtype),
            self.turn.astype(tangents.dtype),
        )
        rays = _through_lens(shifted, self.focal + self.right_focal, self.right_bend) @ turn.T[:2] + turn.T[2]
        return rays[..., :2] / rays[..., 2:]

    def imager(self, camera: Camera, left: Camera | None = None, velocity: Velocity | None = None) -> Camera:
        """The left imager as it really is or, given that one as `left`, the right one."""
        lens, pose, flaws = camera.intrinsics, camera.world_from_camera.copy(), camera.flaws or Flaws()
        focal, bend, arm = self.focal, self.left_bend, np.zeros(3)
        if left is not None:
            focal, bend = focal + self.right_focal, self.right_bend
            arm = (camera.position - left.position) @ left.rotation
            lens, pose[:3, :3] = replace(lens, cx=lens.cx + self.offset * lens.fx), pose[:3, :3] @ self.turn
        flaws = replace(flaws, bend=flaws.bend + bend)
        if velocity is not None:
            spin, drift = self.readout * velocity.reshape(2, 3)
            flaws = replace(flaws, spin=spin.tolist(), drift=(drift + np.cross(spin, arm)).tolist())
        return Camera(lens.zoomed(float(np.exp(focal))), pose, None if flaws == Flaws() else flaws)


def by_optics(
    left: Tangents, by_left: Tangents, right: Tangents, by_right: Tangents
) -> Float[np.ndarray, "*batch 10"]:
    """The derivatives of something by each field of `Optics`, from those by a left and a right ray.

    The last two move no ray, and are left at 0.
    """
    (x, y), (by_x, by_y) = np.moveaxis(right, -1, 0), np.moveaxis(by_right, -1, 0)
    left_out = left[..., 0] * by_left[..., 0] + left[..., 1] * by_left[..., 1]
    right_out, nothing = x * by_x + y * by_y, np.zeros_like(left_out)
    lenses = -left_out - right_out, -right_out, left_out * _squared(left), right_out * _squared(right)
    turns = -by_y - y * right_out, by_x + x * right_out, x * by_y - y * by_x
    return np.stack(np.broadcast_arrays(*lenses, -by_x, *turns, nothing, nothing), -1)


def _through_lens(tangents: Tangents, focal: float, bend: float) -> Tangents:
    tangents = tangents * float(np.exp(-focal))
    return tangents * (1 + bend * _squared(tangents))[..., None]


def _squared(tangents: Tangents) -> Float[np.ndarray, "*batch"]:
    return tangents[..., 0] ** 2 + tangents[..., 1] ** 2
