"""Pinhole cameras. OpenCV axes (x right, y down, z forward), pixel centres at integers, metres."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from jaxtyping import Bool, Float

# Its own inverse: multiply a camera-to-world pose from the right to change convention.
OPENGL_FROM_OPENCV = np.diag([1.0, -1.0, -1.0, 1.0])
BORDER = 4  # Pixels. A rough mask of what the frame cuts may end so far short of it.


@dataclass(frozen=True)
class Intrinsics:
    fx: float
    fy: float
    cx: float
    cy: float
    width: int
    height: int

    @classmethod
    def from_matrix(cls, matrix: Float[np.ndarray, "3 3"], width: int, height: int) -> Self:
        (fx, _, cx), (_, fy, cy), _ = matrix.tolist()
        return cls(fx, fy, cx, cy, width, height)

    @classmethod
    def from_fov(cls, horizontal_radians: float, width: int, height: int) -> Self:
        focal = float(width / 2 / np.tan(horizontal_radians / 2))
        return cls(focal, focal, (width - 1) / 2, (height - 1) / 2, width, height)

    @property
    def matrix(self) -> Float[np.ndarray, "3 3"]:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1.0]])

    @property
    def focal(self) -> float:
        """One focal length, for the size of a pixel where its shape does not matter."""
        return float(np.sqrt(self.fx * self.fy))

    def downscaled(self, factor: int) -> "Intrinsics":
        """The camera whose pixels average `factor` × `factor` of these. Leftover edges are cut."""
        cx, cy = ((centre + 0.5) / factor - 0.5 for centre in (self.cx, self.cy))
        return Intrinsics(
            self.fx / factor, self.fy / factor, cx, cy, self.width // factor, self.height // factor
        )

    def resized(self, factor: float) -> "Intrinsics":
        """The same field of view, with `factor` times as many pixels across."""
        cx, cy = ((centre + 0.5) * factor - 0.5 for centre in (self.cx, self.cy))
        width, height = (round(size * factor) for size in (self.width, self.height))
        return Intrinsics(self.fx * factor, self.fy * factor, cx, cy, width, height)

    def zoomed(self, factor: float) -> "Intrinsics":
        """The same image, through a lens whose focal length is `factor` times this one's."""
        return Intrinsics(self.fx * factor, self.fy * factor, self.cx, self.cy, self.width, self.height)

    def pixel_grid(self) -> Float[np.ndarray, "height width 2"]:
        """The (u, v) of every pixel."""
        return np.stack(np.meshgrid(np.arange(self.width), np.arange(self.height)), -1).astype(float)

    def unproject(self, pixels: Float[np.ndarray, "*batch 2"]) -> Float[np.ndarray, "*batch 3"]:
        """The point at z = 1 that each pixel sees, in the camera's frame."""
        xy = (pixels - [self.cx, self.cy]) / [self.fx, self.fy]
        return np.concatenate([xy, np.ones_like(xy[..., :1])], -1)

    def contains(self, pixels: Float[np.ndarray, "*batch 2"]) -> Bool[np.ndarray, "*batch"]:
        u, v = pixels[..., 0], pixels[..., 1]
        return (u >= 0) & (u <= self.width - 1) & (v >= 0) & (v <= self.height - 1)


@dataclass(frozen=True)
class Flaws:
    """What a real imager adds to a pinhole at rest. It is a pixel or two, so `project` leaves it out."""

    bend: float = 0.0  # A ray's (x / z, y / z) grow by this times their square.
    # Under a rolling shutter, a row's camera turns and shifts by these times its y / z, in its own frame.
    spin: list[float] = field(default_factory=lambda: [0.0] * 3)
    drift: list[float] = field(default_factory=lambda: [0.0] * 3)


@dataclass(frozen=True, eq=False)
class Camera:
    intrinsics: Intrinsics
    world_from_camera: Float[np.ndarray, "4 4"]
    flaws: Flaws | None = None
    # Of a projector that has several, each with its own pattern: their offsets from the first, in its frame.
    further_emitters: list[list[float]] = field(default_factory=list)

    @property
    def position(self) -> Float[np.ndarray, "3"]:
        return self.world_from_camera[:3, 3]

    @property
    def rotation(self) -> Float[np.ndarray, "3 3"]:
        return self.world_from_camera[:3, :3]

    @property
    def emitters(self) -> list["Camera"]:
        """Each as a projector by itself."""
        poses = np.tile(self.world_from_camera, (1 + len(self.further_emitters), 1, 1))
        poses[1:, :3, 3] += np.reshape(self.further_emitters, (-1, 3)) @ self.rotation.T
        return [Camera(self.intrinsics, pose) for pose in poses]

    def downscaled(self, factor: int) -> "Camera":
        return replace(self, intrinsics=self.intrinsics.downscaled(factor))

    def moved(self, world_from_world: Float[np.ndarray, "4 4"]) -> "Camera":
        return replace(self, world_from_camera=world_from_world @ self.world_from_camera)

    def as_if_flawless(self, points: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n 3"]:
        """Where world points would have to be, for `project` to give the pixels at which they really show."""
        flaws, own = self.flaws or Flaws(), (points - self.position) @ self.rotation
        tangents = own[:, :2] / own[:, 2:].clip(min=1e-9)
        own -= tangents[:, 1:] * (np.cross(flaws.spin, own) + flaws.drift)
        own[:, :2] /= 1 + flaws.bend * np.square(tangents).sum(1, keepdims=True)
        return own @ self.rotation.T + self.position

    def project(
        self, points: Float[np.ndarray, "*batch 3"]
    ) -> tuple[Float[np.ndarray, "*batch 2"], Float[np.ndarray, "*batch"]]:
        """Pixels and z-depths of world points. Points behind the camera land far outside the image."""
        homogeneous = (points - self.position) @ (self.rotation @ self.intrinsics.matrix.T)
        depth = homogeneous[..., 2:]
        in_front = depth > 1e-12
        return np.where(in_front, homogeneous[..., :2] / np.where(in_front, depth, 1), -1e9), depth[..., 0]


def look_at(
    position: Float[np.ndarray, "3"], target: Float[np.ndarray, "3"], up: tuple[float, ...] = (0, 0, 1)
) -> Float[np.ndarray, "4 4"]:
    """The `world_from_camera` of an upright camera at `position` that faces `target`."""
    forward = (target - position) / np.linalg.norm(target - position)
    right = np.cross(forward, up)
    right /= np.linalg.norm(right)
    world_from_camera = np.eye(4)
    world_from_camera[:3] = np.stack([right, np.cross(forward, right), forward, position], 1)
    return world_from_camera
