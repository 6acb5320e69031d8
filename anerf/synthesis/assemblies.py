"""The suite's intricate shapes: hundreds of pieces, of several materials, united exactly.

The suite scales them by 0.9 to 1 m, so a training pixel covers 0.007 to 0.008 here. Angles are in degrees.
"""

from collections.abc import Iterable, Mapping
from itertools import pairwise

import numpy as np
from manifold3d import CrossSection, Manifold, OpType
from numpy.random import Generator

from anerf.geometry.surface import Surface
from anerf.synthesis.parts import Material, Part
from anerf.synthesis.sdf import Vector

_TOOTH_PITCH = 0.06
_FINEST = 1e-5  # Shorter edges would not survive rounding to float32.


def clockwork(random: Generator) -> list[Part]:
    """Four tiers of toothed, spoked wheels, between a pierced plate and an open dial with a hairspring."""
    holes = [
        _around(_rod(0.022, -1, 1).translate((reach, 0, 0)), int(reach * 75))
        for reach in (0.2, 0.28, 0.36, 0.44, 0.52, 0.72, 0.8, 0.88)
    ]
    arcade = _around(_beam((1, 0, 0.085), (1.2, 0, 0.085), 0.05, 12), 84)
    frame = [_rod(1.1, 0, 0.035, 96) - _union(holes), _ring(1.07, 1.095, 0.02, 0.135) - arcade]
    frame.append(_around(_block((0, -0.018, 0.9), (0.95, 0.018, 0.93)), 6) + _ring(0.6, 0.64, 0.895, 0.935))
    twist = CrossSection.square((0.055, 0.055), True).extrude(0.92, 60, 900).translate((0.98, 0, 0.01))
    arbors = _around(_rod(0.014, 0.01, 0.97).translate((0.62, 0, 0)), 6) + _rod(0.022, 0.01, 1.1)
    lantern = _around(_rod(0.008, 0, 0.13, 8).translate((0.06, 0, 0)), 8)
    lantern += _rod(0.08, -0.01, 0.01) + _rod(0.08, 0.12, 0.14)
    brass: list[Manifold] = []
    steel, black = [arbors], [_around(twist, 6).rotate((0, 0, 30))]
    for tier, teeth in enumerate((46, 42, 38, 32)):
        height, turn = 0.2 + 0.18 * tier, (0, 0, 60 * tier)
        sun = 3 * ((65 - teeth) // 3)  # A multiple of three, so that a tooth faces each planet's gap.
        planet = _wheel(teeth, int(random.integers(5, 9))).rotate((0, 0, 180 + 180 / teeth))
        planets = _around(planet.translate((0.62, 0, height)), 3).rotate(turn)
        (steel if tier == 2 else brass).append(planets)
        black.append(_wheel(sun, 4).translate((0, 0, height)).rotate(turn))
        steel.append(_around(lantern.translate((-0.62, 0, height - 0.05)), 3).rotate(turn))
    upright = _wheel(20, 5).rotate((0, 90, 0)).translate((1.06, 0, 0.62))
    brass.append(_around(upright, 3).rotate((0, 0, 30)))
    steel.append(_around(_beam((0.98, 0, 0.62), (1.1, 0, 0.62), 0.028, 12), 3).rotate((0, 0, 30)))
    turns = np.linspace(0, 12 * np.pi, 360)
    outer, inner = ((turns / 90 + r)[:, None] * np.c_[np.cos(turns), np.sin(turns)] for r in (0.025, 0.009))
    steel.append(CrossSection([np.r_[outer, inner[::-1]]]).extrude(0.035).translate((0, 0, 0.98)))
    dial = _ring(0.86, 1.06, 0.91, 0.945) - _around(_block((1, -0.011, 0), (1.04, 0.011, 1)), 120)
    for hour in range(12):
        for stroke in np.arange(hour % 4 + 1) - hour % 4 / 2:
            numeral = _block((0.88, -0.01, 0.93), (0.98, 0.01, 0.965))
            black.append(numeral.rotate((0, 0, 30 * hour + 2.6 * stroke)))
    for reach, height in ((0.55, 1.035), (0.85, 1.07)):
        hand = _block((-0.15, -0.012, 0), (reach, 0.012, 0.018))
        hand += _ring(0.035, 0.055, 0, 0.018).translate((reach + 0.045, 0, 0))
        black.append(hand.translate((0, 0, height)).rotate((0, 0, random.uniform(0, 360))))
    jewels = _around(Manifold.sphere(0.032, 16).translate((0.62, 0, 0.96)), 6)
    studs = _around(Manifold.sphere(0.02, 12).translate((1.0825, 0, 0.14)), 84)
    return _parts(
        {
            None: frame,
            Material(0.6, 0.35, 0.3, 0): brass,
            Material(0.4, 0.7, 0.2, 0): steel,
            Material(0.08, 0.05, 0.25, 0): black,
            Material(0.9, 0.04, 0.08, 0): [dial],
            Material(0.2, 0.15, 0.1, 0): [jewels, studs],
        }
    )


def mill(random: Generator) -> list[Part]:
    """A half-timbered windmill with lattice sails, a tiled cap and a railed gallery, in a cobbled yard."""
    stone = [_rod(0.9, -0.04, 0, 64)]
    for reach in np.arange(0.5, 0.88, 0.06):
        for heading in np.linspace(0, 360, int(reach * 100), endpoint=False):
            cobble = _block((-0.02, -0.02, -0.01), (0.02, 0.02, random.uniform(0.014, 0.03)))
            stone.append(
                cobble.rotate((0, 0, random.normal(0, 8))).translate((reach, 0, 0)).rotate((0, 0, heading))
            )
    brick = _block((0.38, -0.036, 0), (0.43, 0.036, 0.036))
    courses = [_around(brick, 30).rotate((0, 0, 6 * n)).translate((0, 0, 0.01 + 0.052 * n)) for n in range(9)]
    arches = _around(_beam((-1, 0, 0.2), (1, 0, 0.2), 0.24, 24) + _block((-1, -0.12, -1), (1, 0.12, 0.2)), 4)
    bricks = [_union([_rod(0.41, -0.01, 0.5, 60), *courses]) - arches]

    def corner(height: float, side: float = 0) -> Vector:
        """On an edge of the eight-sided tower or, with `side` up to 1, on the way to the next."""
        reach = 0.4 - 0.13 * (height - 0.5)
        return reach * (1 - side + side * 0.5**0.5), reach * side * 0.5**0.5, height

    walls = Manifold.cylinder(0.8, corner(0.49)[0], corner(1.29)[0], 8).translate((0, 0, 0.49))
    walls -= _around(_block((0, -0.055, 0.83), (1, 0.055, 0.98)), 4).rotate((0, 0, 22.5))
    floors = (0.54, 0.79, 1.02, 1.26)
    bay = [_beam(corner(0.5), corner(1.28), 0.05), _beam(corner(0.79, 0.5), corner(1.02, 0.5), 0.024)]
    bay += [_beam(corner(height), corner(height, 1), 0.04) for height in floors]
    for low, high in (floors[:2], floors[2:]):
        bay += [_beam(corner(low, side), corner(high, 1 - side), 0.034 - 0.004 * side) for side in (0, 1)]
    bay.append(_beam((0.4, 0, 0.2), (0.64, 0, 0.49), 0.036))
    timber = [_around(_union(bay), 8), _ring(0.62, 0.66, 0.47, 0.505)]
    planks = [_around(_block((0.33, -0.016, 0.495), (0.7, 0.016, 0.515)), 72)]
    paint = [_around(_rod(0.009, 0.5, 0.66, 8).translate((0.68, 0, 0)), 72), _ring(0.668, 0.692, 0.65, 0.67)]
    picket = _block((0.876, -0.014, -0.01), (0.892, 0.014, 0.17))
    planks += [picket.rotate((0, 0, heading)) for heading in np.arange(25, 336, 4.0)]
    planks.append(_ring(0.864, 0.88, 0.1, 0.12) - _block((0, -0.36, 0), (1, 0.36, 1)))
    iron = [_beam((0.86, y, -0.01), (0.69, y, 0.68), 0.024, 8) for y in (-0.07, 0.07)]
    for step in np.linspace(0.1, 0.9, 10):
        x, z = 0.86 - 0.17 * step, 0.69 * step
        iron.append(_beam((x, -0.07, z), (x, 0.07, z), 0.016, 8))
    tiles = [Manifold.cylinder(0.42, 0.39, 0.01, 48).translate((0, 0, 1.27))]
    for (low, start), (high, end) in pairwise(np.linspace((1.26, 0.405), (1.67, 0.035), 8)):
        tile = _beam((start, 0, low + 0.012), (end - 0.018, 0, high), 0.034, 8)
        tiles.append(_around(tile, int(start * 125)).rotate((0, 0, random.uniform(0, 360))))
    iron += [_rod(0.012, 1.6, 1.85), _beam((0, -0.2, 1.38), (0, -0.56, 1.38), 0.06, 16)]
    iron += [
        _around(_beam((0, 0, 1.75), (0.12, 0, 1.75), 0.018, 8), 4),
        _block((0, -0.008, 1.79), (0.16, 0.008, 1.84)),
    ]
    sail = [_block((0, -0.018, -0.02), (0.88, 0.018, 0.02))]
    sail += [
        _block((x - 0.008, -0.06, -0.008), (x + 0.008, 0.22, 0.008)) for x in np.linspace(0.25, 0.86, 12)
    ]
    sail += [_block((0.235, y - 0.008, -0.012), (0.875, y + 0.008, 0.012)) for y in (-0.06, 0.08, 0.15, 0.22)]
    sails = _around(_union(sail).rotate((15, 0, 0)), 4).rotate((0, 0, random.uniform(35, 45)))
    paint.append(sails.rotate((90, 0, 0)).translate((0, -0.51, 1.38)))
    return _parts(
        {
            None: [walls],
            Material(0.4, 0, 1, 0.5): stone,
            Material(0.3, 0, 1, 0.3): bricks,
            Material(0.08, 0.01, 0.4, 0): timber,
            Material(0.5, 0.03, 0.4, 0.3): planks,
            Material(0.8, 0.08, 0.2, 0): paint,
            Material(0.22, 0.15, 0.15, 0): tiles,
            Material(0.1, 0.5, 0.3, 0): iron,
        }
    )


def _parts(pieces: Mapping[Material | None, Iterable[Manifold]]) -> list[Part]:
    """The skin of their union, so that no face is buried, divided by whose piece each triangle came from."""
    solids = {material: _union(group).as_original() for material, group in pieces.items()}
    mesh = _union(solids.values()).simplify(_FINEST).to_mesh64()
    skin = Surface(np.array(mesh.vert_properties), np.array(mesh.tri_verts, np.int64))
    owners = np.repeat(mesh.run_original_id, np.diff(mesh.run_index).astype(int) // 3)
    return [Part(skin.with_faces(owners == solid.original_id()), key) for key, solid in solids.items()]


def _wheel(teeth: int, spokes: int) -> Manifold:
    """Flat, about the origin, with a tooth along x."""
    radius = teeth * _TOOTH_PITCH / (2 * np.pi)
    outline = [(-0.03, -0.017), (0.018, -0.008), (0.018, 0.008), (-0.03, 0.017)]
    tooth = CrossSection([outline]).extrude(0.028).translate((radius, 0, -0.014))
    spoke = _block((0, -0.011, -0.01), (radius - 0.04, 0.011, 0.01))
    rim, hub = _ring(radius - 0.055, radius - 0.02, -0.014, 0.014), _rod(0.045, -0.025, 0.025)
    return _union([rim, hub, _around(tooth, teeth), _around(spoke, spokes)])


def _block(least: Vector, most: Vector) -> Manifold:
    return Manifold.cube(np.subtract(most, least)).translate(least)


def _rod(radius: float, bottom: float, top: float, sides: int = 16) -> Manifold:
    return Manifold.cylinder(top - bottom, radius, radius, sides).translate((0, 0, bottom))


def _ring(inner: float, outer: float, bottom: float, top: float) -> Manifold:
    return _rod(outer, bottom, top, 96) - _rod(inner, bottom - 1, top + 1, 96)


def _beam(start: Vector, end: Vector, width: float, sides: int = 4) -> Manifold:
    """`width` is from corner to corner."""
    x, y, z = along = np.subtract(end, start)
    upright = _rod(width / 2, 0, float(np.linalg.norm(along)), sides)
    return upright.rotate(np.degrees([0, np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)])).translate(start)


def _around(piece: Manifold, count: int) -> Manifold:
    """Copies, evenly about z."""
    return _union(piece.rotate((0, 0, 360 * index / count)) for index in range(count))


def _union(pieces: Iterable[Manifold]) -> Manifold:
    return Manifold.batch_boolean(list(pieces), OpType.Add)
