"""Materials, the room and its light, as Mitsuba dictionaries.

Lengths here are in units of the rig's distance, from the object's centre, so one set suits every rig.
"""

from typing import Any

import mitsuba as mi
import numpy as np
from jaxtyping import Float
from scipy.ndimage import zoom

from anerf.synthesis.markers import Marker
from anerf.synthesis.parts import Bsdf, Finish, Material

Plugin = dict[str, Any]

TABLE_HALF_SIDE = 0.8
ROOM_RADIUS = 2.2
ROOM_MATERIAL = Material(albedo=0.7, gloss=0.0, roughness=1.0, texture=0.85)
PAPER_ALBEDO, INK_ALBEDO = 0.8, 0.05


def bsdf(material: Material, half_extent: float, random: np.random.Generator) -> Plugin:
    """Two-sided, so a mesh's winding does not matter. The texture is solid, and reaches `half_extent`."""
    albedo = _patches(material, half_extent, random) if material.texture else material.albedo
    surface: Plugin = {"type": "diffuse", "reflectance": albedo}
    if material.gloss:
        lobe = {"type": "roughconductor", "distribution": "ggx", "alpha": material.roughness}
        surface = {"type": "blendbsdf", "weight": material.gloss, "matte": surface, "specular": lobe}
    return {"type": "twosided", "surface": surface}


def dressed(material: Finish | Bsdf) -> tuple[Any, Float[np.ndarray, "n channels"] | None]:
    """A file's material as a two-sided BSDF, and the values that it reads as the mesh's `vertex_color`."""
    if isinstance(material, Bsdf):
        both = mi.has_flag(material.plugin.flags(), mi.BSDFFlags.BackSide)
        return material.plugin if both else {"type": "twosided", "surface": material.plugin}, material.shade

    def texture(values: Float[np.ndarray, "*rows_columns"]) -> Plugin | float:
        values = values.clip(0, 1)
        if not np.ptp(values):
            return float(values.max())
        image = mi.Bitmap(np.ascontiguousarray(values, np.float32))
        return {"type": "bitmap", "bitmap": image, "raw": True, "wrap_mode": material.wrap}

    shade, painted = np.ones(1) if material.shade is None else material.shade, None
    colour = texture(material.colour * shade.mean())  # Mitsuba has no product of two textures.
    if material.is_painted and not material.colour.ndim:
        colour, painted = {"type": "mesh_attribute", "name": "vertex_color"}, material.colour * shade[:, None]
    surface = {"type": "diffuse", "reflectance": colour}
    if material.specular or material.metal.any():
        surface = {
            "type": "principled",
            "base_color": colour,
            "roughness": texture(material.roughness),
            "metallic": texture(material.metal),
            "specular": material.specular,
        }
    return {"type": "twosided", "surface": surface}, painted


def room(table_height: float, random: np.random.Generator) -> dict[str, Plugin]:
    """A table, and a floor and round backdrop that are open to the sky."""
    transform, floor = mi.ScalarTransform4f, table_height - 0.6
    table = transform().translate([0, 0, table_height]).scale(TABLE_HALF_SIDE)
    surroundings = mi.load_dict(bsdf(ROOM_MATERIAL, ROOM_RADIUS, random))
    return {
        "table": {
            "type": "rectangle",
            "to_world": table,
            "bsdf": bsdf(ROOM_MATERIAL, TABLE_HALF_SIDE, random),
        },
        "floor": {
            "type": "rectangle",
            "to_world": transform().translate([0, 0, floor]).scale(ROOM_RADIUS),
            "bsdf": surroundings,
        },
        "backdrop": {
            "type": "cylinder",
            "p0": [0, 0, floor],
            "p1": [0, 0, 1.2],
            "radius": ROOM_RADIUS,
            "bsdf": surroundings,
        },
    }


def paper(marker: Marker, centre: Float[np.ndarray, "3"], unit: float) -> Plugin:
    pose = marker.world_from_marker.copy()
    pose[:3, 3] = (pose[:3, 3] - centre) / unit
    # A rectangle's first row of texels is at its least y.
    albedo = np.where(marker.cells[::-1], PAPER_ALBEDO, INK_ALBEDO).astype(np.float32)
    ink = {"type": "bitmap", "bitmap": mi.Bitmap(albedo), "raw": True, "filter_type": "nearest"}
    return {
        "type": "rectangle",
        "to_world": mi.ScalarTransform4f(pose.tolist()).scale(marker.paper_size / 2 / unit),
        "bsdf": {"type": "diffuse", "reflectance": ink},
    }


def ambient_lights(aim_at_sky: bool) -> dict[str, Plugin]:
    """An even sky and one lamp. White that faces the lamp has radiance 1."""
    return {
        "sky": {"type": "constant", "radiance": 0.55, "sampling_weight": float(aim_at_sky)},
        "lamp": {"type": "directional", "direction": [-0.45, -0.3, -0.84], "irradiance": 0.45 * np.pi},
    }


def _patches(material: Material, half_extent: float, random: np.random.Generator) -> Plugin:
    """Large and small blotches."""
    cells = 96
    noise = sum(zoom(random.normal(size=(n, n, n)).astype(np.float32), cells / n, order=1) for n in (12, 48))
    albedo = material.albedo * (1 - material.texture * (0.5 + 0.5 * np.tanh(2 * noise)))
    grid = {
        "type": "gridvolume",
        "grid": mi.VolumeGrid(albedo[..., None].astype(np.float32)),
        "to_world": mi.ScalarTransform4f().scale(2 * half_extent).translate([-0.5, -0.5, -0.5]),
    }
    return {"type": "volume", "volume": grid}
