"""A closed mesh in the formats of printers, CAD programs and viewers."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import trimesh
from jaxtyping import Float, UInt8

from anerf.errors import AnerfError, require
from anerf.formats.cad import write_model
from anerf.formats.writing import SIGNATURE, Y_UP_FROM_Z_UP
from anerf.geometry.surface import Surface
from anerf.runs.files import atomic_path

Albedo = Float[np.ndarray, "n"]  # Linear, from 0 to 1, at each vertex.

UNITS = {".stl": "millimetres", ".3mf": "millimetres", ".ply": "metres", ".obj": "metres", ".glb": "metres"}


def check_solid_path(path: Path) -> None:
    """An export may replace an earlier one, and nothing else. Call it before the work."""
    require(path.suffix.lower() in UNITS, f"{path}: end the name with one of {', '.join(UNITS)}")
    require(
        not path.exists() or (path.is_file() and f"{SIGNATURE}, in ".encode() in path.read_bytes()),
        f"{path} exists, and no export wrote it: move it, or give another out=",
    )
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    try:
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise AnerfError(f"cannot write {path}, in {folder}: {error.strerror}; give another out=") from error
    if path.suffix.lower() == ".3mf":
        try:
            import lib3mf  # noqa: F401
        except ImportError as error:
            raise AnerfError("3MF needs lib3mf: `pip install lib3mf`, or export as .stl") from error


def write_solid(path: Path, mesh: Surface, albedo: Albedo) -> None:
    """`mesh` is in metres, with z up. The suffix chooses the format, and with it the units."""
    suffix = path.suffix.lower()
    scale = 1000 if UNITS[suffix] == "millimetres" else 1
    solid = trimesh.Trimesh(scale * mesh.points, mesh.faces, vertex_normals=mesh.normals, process=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as partial:
        _WRITERS[suffix](partial, solid, albedo, f"{SIGNATURE}, in {UNITS[suffix]}")


def _write_stl(path: Path, solid: trimesh.Trimesh, _: Albedo, note: str) -> None:
    header = note.encode().ljust(80)
    path.write_bytes(header + trimesh.exchange.stl.export_stl(solid)[len(header) :])


def _write_ply(path: Path, solid: trimesh.Trimesh, albedo: Albedo, note: str) -> None:
    solid.visual = trimesh.visual.ColorVisuals(solid, vertex_colors=_grey(_srgb(albedo)))
    data = trimesh.exchange.ply.export_ply(solid)
    path.write_bytes(data.replace(b"element vertex", f"comment {note}\nelement vertex".encode(), 1))


def _write_obj(path: Path, solid: trimesh.Trimesh, albedo: Albedo, note: str) -> None:
    solid.visual = trimesh.visual.ColorVisuals(solid, vertex_colors=_grey(_srgb(albedo)))
    path.write_text(trimesh.exchange.obj.export_obj(solid, include_normals=False, header=note), "utf-8")


def _write_glb(path: Path, solid: trimesh.Trimesh, albedo: Albedo, note: str) -> None:
    """glTF has y up and linear vertex colours, and takes a mesh without a material for metal."""
    points, normals = (vectors @ Y_UP_FROM_Z_UP.T for vectors in (solid.vertices, solid.vertex_normals))
    matte = trimesh.visual.material.PBRMaterial(metallicFactor=0.0, roughnessFactor=0.9)
    visual = trimesh.visual.TextureVisuals(material=matte)
    visual.vertex_attributes["color"] = _grey(albedo)
    turned = trimesh.Trimesh(points, solid.faces, vertex_normals=normals, visual=visual, process=False)
    scene = trimesh.Scene()
    scene.add_geometry(turned, geom_name="part")
    path.write_bytes(
        trimesh.exchange.gltf.export_glb(
            scene,
            include_normals=True,
            tree_postprocessor=lambda tree: tree["asset"].update(generator=note),
        )
    )


def _write_3mf(path: Path, solid: trimesh.Trimesh, albedo: Albedo, note: str) -> None:
    import lib3mf

    def structures(kind: Any, rows: np.ndarray) -> object:
        return (kind * len(rows)).from_buffer_copy(np.ascontiguousarray(rows))

    wrapper = lib3mf.get_wrapper()
    model = wrapper.CreateModel()  # In millimetres, unless told otherwise.
    palette, part = model.AddColorGroup(), model.AddMeshObject()
    levels, level_at = np.unique(_grey(_srgb(albedo))[:, 0], return_inverse=True)
    colours = np.array(
        [palette.AddColor(lib3mf.Color(level, level, level, 255)) for level in levels.tolist()]
    )
    group = palette.GetUniqueResourceID()
    paint = np.column_stack([np.full(len(solid.faces), group), colours[level_at][solid.faces]])
    part.SetGeometry(
        structures(lib3mf.Position, solid.vertices.astype(np.float32)),
        structures(lib3mf.Triangle, solid.faces.astype(np.uint32)),
    )
    part.SetObjectLevelProperty(group, int(colours[0]))
    part.SetAllTriangleProperties(structures(lib3mf.TriangleProperties, paint.astype(np.uint32)))
    model.AddBuildItem(part, wrapper.GetIdentityTransform())
    try:
        write_model(model, "3mf", path)
    except lib3mf.ELib3MFException as error:
        raise AnerfError(f"cannot write in {path.parent}: check its permissions and the disk") from error
    with zipfile.ZipFile(path, "a") as archive:
        archive.comment = note.encode()


def _srgb(linear: Albedo) -> Albedo:
    return np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)


def _grey(levels: Albedo) -> UInt8[np.ndarray, "n 4"]:
    """With alpha: most versions of trimesh write three channels into a GLB as if they were four."""
    return np.rint(255 * np.column_stack([levels] * 3 + [np.ones_like(levels)])).astype(np.uint8)


_WRITERS: dict[str, Callable[[Path, trimesh.Trimesh, Albedo, str], None]] = {
    ".stl": _write_stl,
    ".3mf": _write_3mf,
    ".ply": _write_ply,
    ".obj": _write_obj,
    ".glb": _write_glb,
}
