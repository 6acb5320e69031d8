"""Boxes and balls on a table under nearly periodic dots, ray cast in a moment, with their true distances."""

from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from anerf.capture.types import View
from anerf.geometry.camera import Camera, Intrinsics, look_at

LENS = Intrinsics(300.0, 310.0, 131.2, 93.4, 256, 192)  # A pixel covers 1 mm.
SLIDE = Intrinsics(600.0, 600.0, 399.5, 299.5, 800, 600)
# The views' poses are in a world in which the table is neither level nor at the origin.
WORLD_FROM_DESK = np.eye(4)
WORLD_FROM_DESK[:3] = np.c_[Rotation.from_rotvec([0.5, -0.3, 0.2]).as_matrix(), [3, -2, 1]]


def to_world(points):
    return np.asarray(points) @ WORLD_FROM_DESK[:3, :3].T + WORLD_FROM_DESK[:3, 3]


def to_desk(points):
    return (points - WORLD_FROM_DESK[:3, 3]) @ WORLD_FROM_DESK[:3, :3]


@dataclass(frozen=True)
class Box:
    low: tuple
    high: tuple
    albedo: float = 0.8

    def hit(self, origin, rays):
        ends = [(np.float32(corner) - origin)[:, None, None] / rays for corner in (self.low, self.high)]
        enter, leave = np.minimum(*ends).max(0), np.maximum(*ends).min(0)
        return np.where((enter < leave) & (enter > 0), enter, np.inf)

    def distance(self, points):
        beyond = np.maximum(self.low - points, points - self.high)
        return np.linalg.norm(beyond.clip(min=0), axis=-1) + beyond.max(-1).clip(max=0)


@dataclass(frozen=True)
class Ball:
    centre: tuple
    radius: float
    albedo: float = 0.8

    def hit(self, origin, rays):
        offset, square = np.float32(self.centre) - origin, (rays * rays).sum(0)
        along = np.tensordot(offset, rays, 1) / square
        inside = along**2 - (offset @ offset - self.radius**2) / square
        return np.where(inside > 0, along - np.sqrt(inside.clip(0)), np.inf)

    def distance(self, points):
        return np.linalg.norm(points - self.centre, axis=-1) - self.radius


TABLE = Box((-0.6, -0.6, -0.02), (0.6, 0.6, 0), 0.5)


@cache
def _dots():
    generator, steps = np.random.default_rng(0), np.arange(-70, 70)
    lattice = np.add.outer(steps, steps * np.exp(1j * np.pi / 3)).ravel()
    places = (lattice + generator.normal(0, 0.08, (len(lattice), 2)) @ [1, 1j]) * 11 * np.exp(0.3j)
    image = np.histogram2d(places.imag, places.real, (600, 800), [(-300, 300), (-400, 400)])[0]
    return cv2.GaussianBlur(np.float32(image * generator.uniform(10, 15, image.shape)), (0, 0), 1.7)


def _cast(parts, camera, origin=None, towards=None):
    """Each pixel's depth and the part that it shows; or the same along rays from `origin`."""
    if origin is None:
        lens, origin = camera.intrinsics, camera.position
        towards = np.moveaxis(lens.unproject(lens.pixel_grid()) @ camera.rotation.T, -1, 0)
    towards = np.ascontiguousarray(towards, np.float32) + np.float32(1e-9)
    depths = np.array([part.hit(np.float32(origin), towards) for part in parts])
    return depths.min(0), depths.argmin(0), towards


def true_depth(parts, view):
    return _cast(parts, view.camera.moved(np.linalg.inv(WORLD_FROM_DESK)))[0]


def _photograph(parts, camera, projector, paint, generator):
    depth, shown, rays = _cast(parts, camera)
    points = np.float32(camera.position)[:, None, None] + rays * np.minimum(depth, 9)
    from_projector = points - np.float32(projector.position)[:, None, None]
    is_lit = _cast(parts, None, projector.position, from_projector)[0] > 0.999
    texels = projector.project(np.moveaxis(points, 0, -1))[0].astype(np.float32)
    blotches = cv2.resize(np.random.default_rng(1).random((200, 200), np.float32), (1200, 1200))
    texture = cv2.remap(blotches, 1000 * (points[0] + points[2]) + 600, 1000 * points[1] + 600, 1)
    albedo = np.float32([part.albedo for part in parts])[shown] * (1 - paint * texture) * (depth < 9)
    off = 0.3 * albedo
    on = off + albedo * is_lit * cv2.remap(_dots(), texels, None, 1) * 0.05 / (from_projector**2).sum(0)
    on, off = (
        cv2.GaussianBlur(image, (3, 3), 0.5) + 0.002 * generator.standard_normal(image.shape, np.float32)
        for image in (on, off)
    )
    mask = (depth < 9) & np.array([part != TABLE for part in parts])[shown]
    in_world = (device.moved(WORLD_FROM_DESK) for device in (camera, projector))
    return View("", *in_world, on, off, on > 1, mask.astype(np.float32))


@cache
def desk_views(parts, count=14, right=(0.055, 0, 0), projector=(0.03, 0, 0), paint=0.5):
    """Two turns of a rising spiral, by an unsteady hand. The views have masks."""
    generator, views = np.random.default_rng(0), []
    for index, rise in enumerate(np.radians(np.linspace(25, 65, count))):
        turn = 4.3 * np.pi * index / count
        position = 0.3 * np.array([np.cos(turn) * np.cos(rise), np.sin(turn) * np.cos(rise), np.sin(rise)])
        aim, up = generator.normal([0, 0, 0.02], 0.008), generator.normal([0, 0, 1], 0.03)
        camera = Camera(LENS, look_at(position, aim, up))

        def beside(lens, offset, camera=camera):
            pose = camera.world_from_camera.copy()
            pose[:3, 3] += camera.rotation @ offset
            return Camera(lens, pose)

        lamp = beside(SLIDE, projector)
        second = right and _photograph(parts, beside(LENS, right), lamp, paint, generator)
        view = _photograph(parts, camera, lamp, paint, generator)
        views.append(replace(view, name=str(index), right=second and replace(second, mask=None)))
    return views
