"""A lopsided cluster of painted balls under dots, traced with numpy, and mistakes to put into its views."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from anerf.capture.projector import projector_beside
from anerf.capture.types import View
from anerf.geometry.camera import Camera, Intrinsics, look_at

LENS = Intrinsics(300.0, 310.0, 101.3, 77.6, 200, 160)
PROJECTOR, RIGHT = np.array([0.03, 0.0, 0.0]), np.array([0.04, 0.0, 0.0])
BALLS = (
    np.array([[0, 0, 0, 40], [42, 8, 12, 19], [-28, 34, -8, 21], [-14, -30, 30, 16], [8, -36, -22, 14]]) / 1e3
)
DOTS = cv2.GaussianBlur(np.random.default_rng(0).random((300, 300), np.float32), (0, 0), 0.9)
DENSE = ((DOTS - DOTS.mean()) / DOTS.std()).clip(0, 2) / 2
DOTS, STRIPES = 2 * DENSE**2, np.tile(DENSE[:1], (300, 1))


def seen(name, camera, projector, pattern):
    """The mask is traced at twice the resolution."""
    fine = camera.intrinsics.resized(2)
    rays = (fine.unproject(fine.pixel_grid()) @ camera.rotation.T).astype(np.float32)
    rays /= np.sqrt(np.square(rays) @ np.ones((3, 1), np.float32))
    offsets = (BALLS[:, :3] - camera.position).astype(np.float32)
    along = np.tensordot(offsets, rays, (1, 2))
    inside = (BALLS[:, 3] ** 2 - np.square(offsets).sum(1)).astype(np.float32)[:, None, None] + along**2
    distance = np.where(inside > 0, along - np.sqrt(inside.clip(0)), 9).min(0)
    mask = cv2.resize((distance < 9).astype(np.float32), None, None, 0.5, 0.5, cv2.INTER_AREA)
    points = camera.position + cv2.resize(rays * distance[..., None], None, None, 0.5, 0.5, cv2.INTER_AREA)
    paint = (0.3 + 0.1 * np.sin(points * 90 + [1, 2, 3]).sum(-1) / 2) * mask
    light = cv2.remap(pattern, (projector.project(points)[0] + 50).astype(np.float32), None, cv2.INTER_LINEAR)
    noise = np.random.default_rng(int(name)).normal(0, 0.002, (2, *mask.shape))
    off, on = (np.array([paint, paint * (1 + light)]) + noise).clip(0).astype(np.float32)
    return View(name, camera, projector, on, off, np.zeros(mask.shape, bool), mask)


@cache
def ball_views(count=16, baseline=1.0, pattern="dots", stereo=False):
    random, views = np.random.default_rng(1), []
    image = {"dots": DOTS, "stripes": STRIPES, "dense": DENSE, "floor": DOTS + 0.5}[pattern]
    for index in range(count):
        turn, lift = 2.4 * index, 0.1 + index / count
        way = np.array([np.cos(turn) * np.cos(lift), np.sin(turn) * np.cos(lift), np.sin(lift)])
        camera = Camera(LENS, look_at(random.uniform(0.29, 0.35) * way, random.normal(0, 0.008, 3)))
        projector = projector_beside(camera, baseline * PROJECTOR)
        right = seen(str(index), projector_beside(camera, RIGHT), projector, image) if stereo else None
        views.append(
            replace(seen(str(index), camera, projector, image), right=right and replace(right, mask=None))
        )
    return views


def changed(views, change, only=None):
    """`change` gives the fields to replace, in every view or in those whose positions are `only`."""
    return [
        replace(view, **change(view)) if only is None or i in only else view for i, view in enumerate(views)
    ]


def at(view, pose):
    motion = pose @ np.linalg.inv(view.camera.world_from_camera)
    right = view.right and replace(view.right, camera=view.right.camera.moved(motion))
    return {"camera": view.camera.moved(motion), "projector": view.projector.moved(motion), "right": right}


def roughly_posed(views, metres, degrees, only=None):
    random = np.random.default_rng(2)

    def rough(view):
        error, (turn, shift) = np.eye(4), random.normal(size=(2, 3))
        error[:3, :3] = Rotation.from_rotvec(degrees * turn / np.linalg.norm(turn), degrees=True).as_matrix()
        error[:3, 3] = metres * shift / np.linalg.norm(shift)
        return at(view, view.camera.world_from_camera @ error)

    return changed(views, rough, only)


def roughly_masked(views):
    random = np.random.default_rng(3)

    def rough(view):
        grow = random.choice([cv2.dilate, cv2.erode])
        mask = grow(
            view.mask, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)), iterations=random.integers(2)
        )
        return {"mask": np.roll(mask, random.integers(-1, 2, 2), (0, 1))}

    return changed(views, rough)


def cut_by_frame(views, width=120):
    def cut(view):
        images = {key: getattr(view, key)[:, :width].copy() for key in ("on", "off", "saturated", "mask")}
        return images | {"camera": Camera(replace(LENS, width=width), view.camera.world_from_camera)}

    return changed(views, cut)


def zoomed(views, factor):
    return changed(views, lambda view: {"camera": Camera(LENS.zoomed(factor), view.camera.world_from_camera)})


def with_projector(views, position, **fields):
    return changed(
        views, lambda view: {"projector": projector_beside(view.camera, np.array(position)), **fields}
    )


def with_half_mask(views, index):
    return changed(views, lambda view: {"mask": view.mask * (np.arange(LENS.width) < LENS.cx)}, [index])


def spread_of_points(views, true):
    """Root mean square metres by which the views disagree about where the balls are."""
    cameras = {view.name: view.camera for view in true}
    placed = np.array(
        [
            (BALLS[:, :3] - cameras[view.name].position)
            @ cameras[view.name].rotation
            @ view.camera.rotation.T
            + view.camera.position
            for view in views
        ]
    )
    return np.sqrt(np.square(placed - placed.mean(0)).sum(-1).mean())
