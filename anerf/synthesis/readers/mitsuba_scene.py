"""A Mitsuba scene's shapes as triangles, each with the very BSDF that Mitsuba made for it."""

from pathlib import Path
from typing import Any

import mitsuba as mi
import numpy as np
from jaxtyping import Float

from anerf.geometry.surface import Surface
from anerf.synthesis.parts import Bsdf, Part
from anerf.synthesis.recipe import MITSUBA_VARIANTS

_SEGMENTS = 128  # Around a round shape: its facets then lie within 0.03% of its radius.


def read_scene(path: Path, variant: str) -> tuple[list[Part], set[str]]:
    mi.set_variant(MITSUBA_VARIANTS[variant])
    mi.set_log_level(mi.LogLevel.Error)
    try:
        scene = mi.load_file(str(path), parallel=False, optimize=False)
    except RuntimeError as error:
        raise ValueError(f"{' '.join(str(error).split())[-300:].rstrip('.')}; correct the scene") from error
    parts, lost = [], {"lights"} if scene.emitters() else set[str]()
    for shape in scene.shapes():
        if shape.is_emitter():
            continue
        if shape.is_mesh():
            mesh = Surface(
                _rows(shape.vertex_positions_buffer(), 3), _rows(shape.faces_buffer(), 3).astype(int)
            )
            uv = _rows(shape.vertex_texcoords_buffer(), 2) if shape.has_vertex_texcoords() else None
        elif shape.class_name() in ("Sphere", "Cylinder", "Disk"):
            mesh, uv = _round(shape)
        else:
            lost.add(f"shapes of type {shape.class_name().lower()}")
            continue
        painted = shape.is_mesh() and shape.has_attribute("vertex_color")
        colours = _rows(shape.attribute_buffer("vertex_color"), 3) if painted else None
        if clear := mi.has_flag(shape.bsdf().flags(), mi.BSDFFlags.Transmission):
            lost.add("transparent materials")
        parts.append(Part(mesh, None if clear else Bsdf(shape.bsdf(), uv, colours)))
    return parts, lost


def _rows(buffer: Any, width: int) -> Float[np.ndarray, "n width"]:
    return np.array(buffer, float).reshape(-1, width)


def _round(shape: Any) -> tuple[Surface, Float[np.ndarray, "n 2"]]:
    """A grid over Mitsuba's own texture coordinates."""
    kind = shape.class_name()
    along, around = np.meshgrid(np.linspace(0, 1, _SEGMENTS // 2 + 1), np.linspace(0, 1, _SEGMENTS + 1))
    radius, height, uv = {
        "Sphere": (np.sin(np.pi * along), np.cos(np.pi * along), (around, along)),
        "Cylinder": (1, 1 - along, (around, 1 - along)),
        "Disk": (along, 0 * along, (along, around)),
    }[kind]
    local = np.stack([radius * np.cos(2 * np.pi * around), radius * np.sin(2 * np.pi * around), height], -1)
    local = local.reshape(-1, 3).round(12)  # So that the seam and the poles close.
    index = np.arange(len(local)).reshape(along.shape)
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
    faces = np.stack([a, b, c, a, c, d], -1).reshape(-1, 3)
    faces = faces[(local[faces] != local[np.roll(faces, 1, 1)]).any(2).all(1)]
    pose = np.array(mi.traverse(shape)["to_world"].matrix).reshape(4, 4)
    return Surface(local @ pose[:3, :3].T + pose[:3, 3], faces), np.stack(uv, -1).reshape(-1, 2)
