"""OBJ with MTL. trimesh would fan out concave polygons, and pass over all maps but one, and its absence."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from anerf.formats.meshes import statements
from anerf.formats.polygons import triangulate
from anerf.formats.reading import read_surface
from anerf.geometry.surface import Surface
from anerf.synthesis.assets import map_file, mtl_files, mtl_materials
from anerf.synthesis.parts import Finish, Part
from anerf.synthesis.readers.colours import from_srgb, grey, texels

_KEPT_MAPS = ("map_kd", "map_pr", "map_pm")


def read_obj(path: Path) -> tuple[list[Part], set[str]]:
    """A part for each material."""
    whole, libraries = read_surface(path), mtl_files(path)  # That refuses damage, and knows our own units.
    lost = {f"materials in {file.name} (missing)" for file in libraries if not file.is_file()}
    known = {name: (file, keys) for file in libraries for name, keys in mtl_materials(file).items()}
    colours, uvs, rings, current = list[list[str]](), [["0", "0"]], dict[str, list[list[list[int]]]](), ""
    for _, (key, *words) in statements(path):
        if key == "v":
            colours.append(words[3:6] if len(words) >= 6 else ["1"] * 3)
        elif key == "vt":
            uvs.append([*words, "0"][:2])
        elif key == "usemtl" and (current := " ".join(words)) not in known and not lost:
            lost.add("materials that no MTL file defines")
        elif key == "f":
            # Indices count from 1, or backwards from the latest. Texture coordinate 0 stands for none.
            pairs = ([int(index or 0) for index in f"{word}/".split("/")[:2]] for word in words)
            ring = [[v - 1 if v > 0 else v + len(colours), t if t >= 0 else t + len(uvs)] for v, t in pairs]
            rings.setdefault(current, []).append(ring)
    encoded = np.array(colours, float)
    shade, painted = grey(from_srgb(encoded / (255 if encoded.max() > 1 else 1))), (encoded != 1).any()
    if not rings or not (painted or known.keys() & rings.keys()):
        return [Part(whole)], lost
    if len(shade) != len(whole.points):
        raise ValueError("some of its vertices are not finite; export it again")
    uv, parts = np.array(uvs, float) * [1, -1] + [0, 1], []  # Its v runs upwards.
    for name, polygons in rings.items():
        vertex, texel = np.array([corner for ring in polygons for corner in ring]).T
        points = whole.points[vertex]
        faces = triangulate(points, np.arange(len(points)), np.array([len(ring) for ring in polygons]))
        library, keys = known.get(name, (path, {}))
        finish = _finish(library, keys, uv[texel], shade[vertex], lost) if keys or painted else None
        parts.append(Part(Surface(points, faces), finish))
    return parts, lost


def _finish(
    library: Path,
    keys: dict[str, list[str]],
    uv: Float[np.ndarray, "n 2"],
    shade: Float[np.ndarray, "n"],
    lost: set[str],
) -> Finish:
    def value(key: str, absent: float) -> Float[np.ndarray, "3"]:
        return np.resize(np.array(keys.get(key, [absent]), np.float32), 3)

    def mapped(key: str) -> Float[np.ndarray, "*rows_columns 3"]:
        if key not in keys:
            return np.ones(3)
        lost.update(f"texture option {word}" for word in keys[key] if word in ("-s", "-o", "-mm", "-clamp"))
        file = map_file(library, keys[key])
        return texels(file.read_bytes() if file.is_file() else None, file.name, lost)

    losses = {
        "transparency": value("d", 1)[0] < 1 or ("d" not in keys and value("tr", 0).any()),
        "emission": value("ke", 0).any(),
    }
    lost.update(name for name, applies in losses.items() if applies)
    lost.update({key for key in keys if key.startswith(("map_", "bump", "norm", "disp"))} - {*_KEPT_MAPS})
    phong = 1 if "map_pr" in keys else (2 / (value("ns", 0)[0] + 2)) ** 0.25  # The lobe of the same width.
    return Finish(
        colour=grey(from_srgb(mapped("map_kd")) * value("kd", 1)),
        roughness=grey(mapped("map_pr") * value("pr", phong)),
        metal=grey(mapped("map_pm") * value("pm", "map_pm" in keys)),
        specular=float(grey(value("ks", 0.5 if keys.keys() & {"pr", "map_pr"} else 0)).clip(0, 1)),
        uv=uv,
        shade=shade,
    )
