"""A walk round things on a table, with a camera whose right imager is not as its calibration says."""

from dataclasses import replace
from functools import cache

import numpy as np

from anerf.adjustment.depths import Depths
from anerf.adjustment.optics import Optics
from anerf.capture.projector import projector_beside
from anerf.geometry.camera import Camera, look_at
from tests.preflight.desk import LENS, SLIDE, TABLE, Ball, Box, _photograph

RIGHT = np.array([0.04, 0, 0])
THINGS = (
    TABLE,
    Box((-0.04, -0.025, 0), (0.01, 0.025, 0.04)),
    Ball((0.03, 0.015, 0.022), 0.022),
    Ball((-0.02, -0.01, 0.048), 0.016),
)
LEFT = Camera(LENS, np.eye(4))


@cache
def walk(count=40, rise=(35, 50), sway=0.004):
    random, poses = np.random.default_rng(0), []
    for turn, lift in zip(
        np.linspace(0, 2 * np.pi, count), np.radians(np.linspace(*rise, count)), strict=True
    ):
        way = np.array([np.cos(turn) * np.cos(lift), np.sin(turn) * np.cos(lift), np.sin(lift)])
        poses.append(look_at(0.3 * way, random.normal([0, 0, 0.02], sway)))
    return np.array(poses)


def pair_at(pose, things=THINGS, optics=None, seed=0):
    left = LEFT.moved(pose)
    right = (optics or Optics()).imager(projector_beside(left, RIGHT), left)
    lamp = replace(projector_beside(left, RIGHT / 2), intrinsics=SLIDE)
    random = np.random.default_rng(seed)
    return [_photograph(things, eye, lamp, 0.5, random).on.clip(0, 1) for eye in (left, right)]


@cache
def pairs(optics=None):
    return [pair_at(pose, optics=optics, seed=seed) for seed, pose in enumerate(walk())]


def as_pair(images):
    return (LEFT, images[0]), (projector_beside(LEFT, RIGHT), images[1])


@cache
def depths():
    return Depths.matched(len(pairs()), lambda view: as_pair(pairs()[view]))


def scatter_mm(poses, true):
    """By how much the views disagree about where the things are, and at most."""
    corners = np.array([[x, y, z, 1] for x in (-0.04, 0.04) for y in (-0.03, 0.03) for z in (0, 0.06)]).T
    placed = np.array(poses) @ np.linalg.inv(true) @ corners
    return 1000 * np.linalg.norm(placed - np.median(placed, 0), axis=1).mean(1).max()
