"""The procedural shapes, with z up; each of `SHAPES` fits in [-1, 1]³."""

from collections.abc import Callable

from numpy.random import Generator

from anerf.synthesis import assemblies, suite_shapes
from anerf.synthesis.parts import Part
from anerf.synthesis.sdf import Solid, box, capsule, carved, intersection, sphere, torus


def worn_die() -> Solid:
    """Every cut lies inside a face, so no silhouette shows it. At 0.16 m they are 10 to 24 mm deep."""
    body = intersection(box((0, 0, 0), (1, 1, 0.85), 0.2), sphere((0, 0, 0), 1.36), blend=0.12)
    bowl_in_a_ring = [sphere((0, 0, 1.08), 0.46), torus((0, 0, 0.88), (0, 0, 1), 0.66, 0.16)]
    wide_bowl = sphere((1.5, 0, 0), 0.79)
    pips = [sphere((x, 1.11, z), 0.3) for x in (-0.34, 0.34) for z in (-0.31, 0.31)]
    flutes = [capsule((-1.03, y, -0.34), (-1.03, y, 0.34), 0.18) for y in (-0.44, 0, 0.44)]
    hole_in_a_dish = [capsule((0, -0.92, 0), (0, -2, 0), 0.22), sphere((0, -2.3, 0), 1.43)]
    return carved(body, *bowl_in_a_ring, wide_bowl, *pips, *flutes, *hole_in_a_dish, blend=0.06)


SHAPES: dict[str, Callable[[Generator], Solid]] = {
    "demo": lambda _: worn_die(),
    "sphere": lambda _: sphere((0, 0, 0), 1),
    "basins": suite_shapes.basins,
    "plant": suite_shapes.plant,
    "bracket": suite_shapes.bracket,
    "relief": suite_shapes.relief,
    "gourd": suite_shapes.gourd,
    "chair": suite_shapes.chair,
    "kettle": suite_shapes.kettle,
    "still_life": suite_shapes.still_life,
}
ASSEMBLIES: dict[str, Callable[[Generator], list[Part]]] = {
    "clockwork": assemblies.clockwork,
    "mill": assemblies.mill,
}
