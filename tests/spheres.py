"""A dotted sphere, small enough to train on in a second, that needs no renderer."""

import numpy as np

from anerf.capture.types import View
from anerf.geometry.camera import Camera, Intrinsics, look_at
from anerf.preflight.shape.sources import first_shape
from anerf.training.survey import survey_scene

RADIUS = 0.05
LENS = Intrinsics(90.0, 96.0, 24.3, 19.1, 50, 40)


def sphere_view(name, position, baseline, masked):
    camera = Camera(LENS, look_at(position, np.zeros(3)))
    world_from_projector = camera.world_from_camera.copy()
    world_from_projector[:3, 3] += baseline * camera.rotation[:, 0]
    return sphere_seen(name, camera, Camera(LENS, world_from_projector), masked)


def sphere_seen(name, camera, projector, masked):
    position = camera.position
    rays = LENS.unproject(LENS.pixel_grid()) @ camera.rotation.T
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    along = -rays @ position
    inside = RADIUS**2 - (position @ position - along**2)
    points = position + rays * (along - np.sqrt(inside.clip(0)))[..., None]
    dots = np.sin(0.9 * projector.project(points)[0]).prod(-1) ** 2
    mask = (inside > 0).astype(np.float32)
    off = (0.3 + 2 * points[..., 2]) * mask
    on = off + (0.05 + 0.3 * dots) * mask
    return View(name, camera, projector, on, off, np.zeros(on.shape, bool), mask if masked else None)


def sphere_views(count=6, baseline=0.06, masked=True):
    turns, heights = np.arange(count) * 2 * np.pi / count, 0.1 * (-1) ** np.arange(count)
    positions = np.stack([0.28 * np.cos(turns), 0.28 * np.sin(turns), heights], 1)
    return [sphere_view(str(i), position, baseline, masked) for i, position in enumerate(positions)]


def scene_of(views, method=None):
    scene = survey_scene(views, first_shape(views, None, True))
    return method.sized(scene, views) if method else scene
