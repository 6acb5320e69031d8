"""The benchmark suite's shapes. Each lies within [-1, 1]³, with z up, and is drawn from a random stream.

The suite scales them by about 1.1 m, so a training pixel covers 0.0065 here.
"""

import numpy as np
from numpy.random import Generator

from anerf.synthesis.sdf import (
    Distances,
    Points,
    Solid,
    Vector,
    bounded,
    box,
    capsule,
    carved,
    cylinder,
    displaced,
    ellipsoid,
    intersection,
    placed,
    sphere,
    torus,
    union,
)

_GOLDEN_ANGLE = 2.39996
_ORIGIN = (0, 0, 0)


def basins(random: Generator) -> Solid:
    """A block with a deep bowl on top and dents in its sides. No silhouette shows any of them."""
    cuts = [sphere((0, 0, 0.85), 0.66), torus((0, 0, 0.3), (0, 0, 1), 0.2, 0.1)]
    for side in range(4):
        for offset in (-0.42, 0.42):
            radius, depth = random.uniform(0.3, 0.36), random.uniform(0.13, 0.24)
            dent = sphere((1 + radius - depth, offset, random.uniform(-0.12, 0.12)), radius)
            cuts.append(placed(dent, _ORIGIN, (0, 0, side * np.pi / 2)))
    body = intersection(box(_ORIGIN, (1, 1, 0.6), 0.15), sphere(_ORIGIN, 1.33), blend=0.1)
    return carved(body, *cuts, blend=0.05)


def plant(random: Generator) -> Solid:
    """A potted plant. Its twigs are 22 to 30 mm thick, and its leaves 14 mm at the middle."""
    pot = carved(cylinder((0, 0, -0.8), 0.3, 0.2, 0.02), cylinder((0, 0, -0.6), 0.25, 0.06), blend=0.01)
    parts = [pot, capsule((0, 0, -0.7), (0, 0, 0.9), 0.022)]
    leaf = union(
        capsule(_ORIGIN, (0.06, 0, 0), 0.008),
        intersection(ellipsoid((0.15, 0, 0), (0.12, 0.06, 0.02)), box(_ORIGIN, (1, 1, 0.0065))),
    )
    for index, height in enumerate(np.linspace(-0.4, 0.62, 12)):
        heading = index * _GOLDEN_ANGLE + random.normal(0, 0.2)
        length = random.uniform(0.5, 0.65) * (1 - 0.45 * max(height, 0))
        twig = [capsule(_ORIGIN, (length, 0, 0), random.uniform(0.01, 0.014))]
        for share, turn in ((0.5, -1.0), (0.7, 1.0), (1.0, 0.0)):
            twig.append(placed(leaf, (share * length, 0, 0), _vector(random.normal([0, 0, turn], 0.4))))
        leafy = bounded(union(*twig), capsule(_ORIGIN, (length, 0, 0), 0.28))
        raised = placed(leafy, _ORIGIN, (0, -random.uniform(0.15, 0.5), 0))
        parts.append(placed(raised, (0, 0, height), (0, 0, heading)))
    return union(*parts)


def bracket(random: Generator) -> Solid:
    """A machined part: a plate and a wall with ribs, a bored boss, bolt holes, a slot and a pocket."""
    slope = placed(box(_ORIGIN, (0.5, 1, 0.5)), (-0.6, 0, -0.45), (0, np.pi / 4, 0))
    ribs = [intersection(slope, box((-0.2, y, 0), (0.45, 0.04, 0.45))) for y in (-0.5, 0.5)]
    body = union(
        box((0, 0, -0.47), (1, 0.68, 0.09)),
        box((-0.68, 0, 0), (0.08, 0.68, 0.56)),
        cylinder((0.42, 0, -0.2), 0.3, 0.25),
        *ribs,
    )
    bolts = [cylinder((x, y, 0), random.uniform(0.05, 0.08), 1) for x in (-0.88, 0.84) for y in (-0.5, 0.5)]
    windows = [
        placed(cylinder(_ORIGIN, radius, 0.2), (-0.68, y, z), (0, np.pi / 2, 0))
        for y, z, radius in ((0, 0.2, 0.22), (-0.36, 0.4, 0.06), (0.36, 0.4, 0.06))
    ]
    bore = [cylinder((0.42, 0, 0), 0.13, 1), cylinder((0.42, 0, 0.05), 0.21, 0.1)]
    slot, pocket = box((0.42, 0, 0.05), (0.04, 0.4, 0.14)), box((-0.25, 0, -0.38), (0.2, 0.28, 0.08))
    return carved(body, *bolts, *windows, *bore, slot, pocket)


def relief(random: Generator) -> Solid:
    """A drum covered in ripples 70 to 200 mm long and about 15 mm from crest to trough."""
    return displaced(cylinder(_ORIGIN, 0.96, 0.5, 0.25), _waves(random, 24, (0.065, 0.18), 0.005))


def gourd(random: Generator) -> Solid:
    """A lumpy jar with two handles and an open mouth."""
    body = union(
        sphere((0, 0, -0.3), 0.66), sphere((0, 0, 0.42), 0.4), cylinder((0, 0, 0.8), 0.26, 0.15, 0.04)
    )
    handles = [torus((x, 0, 0.25), (0, 1, 0), 0.26, 0.06) for x in (-0.52, 0.52)]
    jar = carved(union(body, *handles, blend=0.08), capsule((0, 0, 0.72), (0, 0, 2), 0.17), blend=0.04)
    return displaced(jar, _waves(random, 12, (0.4, 0.9), 0.016))


def chair(random: Generator) -> Solid:
    """An armchair with a buttoned seat and a slatted back."""
    corners = [(x, y) for x in (-0.5, 0.5) for y in (-0.5, 0.5)]
    legs = [capsule((1.1 * x, 1.1 * y, -0.94), (x, y, -0.3), 0.055) for x, y in corners]
    buttons = [sphere((0.5 * x, 0.5 * y, random.uniform(-0.02, 0.01)), 0.13) for x, y in corners]
    seat = carved(box((0, 0, -0.22), (0.6, 0.6, 0.14), 0.1), *buttons, blend=0.08)
    slats = [box((-0.54, y, 0.3), (0.025, 0.055, 0.5), 0.015) for y in np.linspace(-0.48, 0.48, 5)]
    arms = [
        union(capsule((-0.54, y, 0.25), (0.45, y, 0.22), 0.06), capsule((0.4, y, 0.2), (0.4, y, -0.2), 0.04))
        for y in (-0.54, 0.54)
    ]
    return union(seat, box((-0.54, 0, 0.86), (0.06, 0.6, 0.13), 0.05), *legs, *slats, *arms, blend=0.02)


def kettle(random: Generator) -> Solid:
    """A dented kettle, with a spout, a lid and a hoop for a handle."""
    body = intersection(ellipsoid((0, 0, -0.25), (0.72, 0.72, 0.58)), box(_ORIGIN, (1, 1, 0.7)), blend=0.05)
    headings = random.uniform(0, 2 * np.pi) + _GOLDEN_ANGLE * np.arange(5)
    dents = [sphere((0.98 * np.cos(heading), 0.98 * np.sin(heading), -0.12), 0.35) for heading in headings]
    spout = carved(
        capsule((0.55, 0, -0.3), (0.88, 0, 0.15), 0.11), capsule((0.85, 0, 0.11), (1.1, 0, 0.45), 0.07)
    )
    lid = [torus((0, 0, 0.26), (0, 0, 1), 0.32, 0.035), sphere((0, 0, 0.41), 0.09)]
    hoop = torus((0, 0, 0.2), (0, 1, 0), 0.52, 0.045)
    return union(carved(body, *dents, blend=0.06), spout, *lid, hoop, blend=0.03)


def still_life(random: Generator) -> Solid:
    """Seven things on a tray, which hide and shade each other."""
    floor = -0.34
    things = [
        sphere((0, 0, 0.24), 0.24),
        box((0, 0, 0.19), (0.19, 0.19, 0.19), 0.02),
        torus((0, 0, 0.26), (1, 0, 0), 0.19, 0.07),
        carved(cylinder((0, 0, 0.22), 0.21, 0.22, 0.02), cylinder((0, 0, 0.4), 0.15, 0.22, 0.04)),
        union(*(sphere((0, 0, z), radius) for z, radius in ((0.19, 0.2), (0.45, 0.14), (0.63, 0.09)))),
        capsule((0, -0.15, 0.12), (0, 0.15, 0.12), 0.12),
    ]
    parts = [cylinder((0, 0, floor - 0.04), 1, 0.05, 0.03), cylinder((0, 0, floor + 0.42), 0.17, 0.42, 0.03)]
    for index, thing in enumerate(things):
        heading, reach = (index + random.uniform(-0.08, 0.08)) * np.pi / 3, random.uniform(0.56, 0.66)
        place = reach * np.cos(heading), reach * np.sin(heading), floor
        parts.append(placed(thing, place, (0, 0, random.uniform(0, np.pi))))
    return union(*parts)


def _waves(random: Generator, count: int, lengths: tuple[float, float], deviation: float) -> Solid:
    """A sum of plane waves in all directions, with this standard deviation."""
    directions = random.normal(size=(3, count))
    numbers = 2 * np.pi / random.uniform(*lengths, count) * directions / np.linalg.norm(directions, axis=0)
    phases = random.uniform(0, 2 * np.pi, count)

    def height(points: Points) -> Distances:
        return deviation * np.sqrt(2 / count) * np.sin(points @ numbers + phases).sum(-1)

    return height


def _vector(values: Points) -> Vector:
    x, y, z = values.tolist()
    return x, y, z
