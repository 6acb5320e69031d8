"""glTF and GLB. trimesh gives the triangles and their places. The materials are read here, as it would
round their colours to 8 bits, and pass over a texture's transform or its absence."""

import base64
import io
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from jaxtyping import Float, Shaped

from anerf.formats.writing import SIGNATURE, Y_UP_FROM_Z_UP
from anerf.geometry.surface import Surface
from anerf.synthesis.assets import gltf_chunks, gltf_file
from anerf.synthesis.parts import Finish, Part
from anerf.synthesis.readers.colours import from_srgb, grey, texels

Entry = dict[str, Any]

_STRIP, _FAN = 5, 6
_WRAPS = {33071: "clamp", 33648: "mirror"}
_KEPT_EXTENSIONS = {"KHR_texture_transform", "EXT_texture_webp"}


def is_ours(path: Path) -> bool:
    """Whether `anerf export` wrote it."""
    return str(gltf_chunks(path)[0].get("asset", {}).get("generator")).startswith(SIGNATURE)


def read_gltf(path: Path) -> tuple[list[Part], set[str]]:
    """A part for each material. Our own export is turned back to z up, as every other command reads it."""
    tree, binary = gltf_chunks(path)
    if any("compression" in name or "quantization" in name for name in tree.get("extensionsRequired", ())):
        raise ValueError("its geometry is compressed; export it without compression")
    buffers = [_data(path, one["uri"]) if "uri" in one else binary for one in tree.get("buffers", ())]
    if None in buffers:
        raise ValueError(f"{tree['buffers'][buffers.index(None)]['uri']} is missing; put it beside the file")
    lost = set(tree.get("extensionsUsed", ())) - _KEPT_EXTENSIONS
    lost |= {name for name in ("skins", "animations") if tree.get(name)}
    axes, parts = Y_UP_FROM_Z_UP if is_ours(path) else np.eye(3), []
    for index, meshes in _meshes_by_material(tree, buffers, lost).items():
        points, faces = trimesh.util.append_faces([m.vertices for m in meshes], [m.faces for m in meshes])
        uv, shade = _attribute(meshes, "_UV", 2, 0), grey(_attribute(meshes, "_COLOUR", 3, 1))
        finish: Finish | None
        if index is not None:
            finish = _finish(tree["materials"][index], uv, shade, _Textures(path, tree, buffers, lost))
        else:  # glTF would make it metal, which no one means.
            finish = Finish(np.ones(()), shade=shade) if (shade < 0.999).any() else None
        parts.append(Part(Surface(np.array(points) @ axes, np.array(faces)), finish))
    return parts, lost


def _data(path: Path, uri: str) -> bytes | None:
    if (file := gltf_file(path, uri)) is None:
        return base64.b64decode(uri.partition(",")[2])
    return file.read_bytes() if file.is_file() else None


def _meshes_by_material(tree: Entry, buffers: list[Any], lost: set[str]) -> dict[int | None, list[Any]]:
    """trimesh hands on, untouched, the attributes whose names start with an underscore."""
    materials = tree.get("materials", [])
    for primitive in (primitive for mesh in tree.get("meshes", ()) for primitive in mesh["primitives"]):
        given = primitive["attributes"]
        layout = _layout(materials[primitive["material"]]) if "material" in primitive else {}
        wanted = {
            "POSITION": "POSITION",
            "_COLOUR": "COLOR_0",
            "_UV": f"TEXCOORD_{layout.get('texCoord', 0)}",
        }
        if primitive.get("mode") == _FAN:  # It skips fans, so they pass as strips.
            primitive["mode"], wanted["_FAN"] = _STRIP, "POSITION"
        if primitive.get("mode", _STRIP) < 4:
            lost.add("points and lines")
        if "targets" in primitive:
            lost.add("morph targets")
        primitive["attributes"] = {name: given[source] for name, source in wanted.items() if source in given}
    bare = tree | {
        "images": [],
        "materials": [{"name": str(index)} for index in range(len(materials))],
        "buffers": [{"uri": str(index)} for index in range(len(buffers))],
    }
    files = {str(index): data for index, data in enumerate(buffers)}
    scene = trimesh.load_scene(io.BytesIO(json.dumps(bare).encode()), "gltf", files, process=False)
    found = defaultdict(list)
    for node in scene.graph.nodes_geometry:
        pose, name = scene.graph[node]
        if isinstance(mesh := scene.geometry[name], trimesh.Trimesh) and len(faces := np.array(mesh.faces)):
            if "_FAN" in mesh.vertex_attributes:
                faces[1::2] = faces[1::2, ::-1]
                faces[:, 0] = faces[0, 0]
            placed = trimesh.Trimesh(mesh.vertices, faces, process=False).apply_transform(pose)
            placed.vertex_attributes.update(mesh.vertex_attributes)
            material = getattr(mesh.visual, "material", None)
            found[None if material is None else int(material.name)].append(placed)
    return found


def _attribute(meshes: list[Any], name: str, width: int, absent: float) -> Float[np.ndarray, "n width"]:
    def scaled(values: Shaped[np.ndarray, "n any"]) -> Float[np.ndarray, "n width"]:
        return values[:, :width] / (1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max)

    blanks = (np.full((len(mesh.vertices), width), float(absent)) for mesh in meshes)
    return np.concatenate(
        [scaled(mesh.vertex_attributes.get(name, blank)) for mesh, blank in zip(meshes, blanks, strict=True)]
    )


def _pbr(material: Entry) -> Entry:
    """Of the older specular-glossiness model, the diffuse colour is kept."""
    if old := material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness"):
        kept = {key.replace("diffuse", "baseColor"): value for key, value in old.items()}
        return kept | {"metallicFactor": 0}
    return material.get("pbrMetallicRoughness", {})


def _layouts(material: Entry) -> list[Entry]:
    """For each texture that is kept: which coordinates it takes, and their transform."""
    uses = filter(None, map(_pbr(material).get, ("baseColorTexture", "metallicRoughnessTexture")))
    return [
        {"texCoord": use.get("texCoord", 0)} | use.get("extensions", {}).get("KHR_texture_transform", {})
        for use in uses
    ]


def _layout(material: Entry) -> Entry:
    return next(iter(_layouts(material)), {})


class _Textures:
    def __init__(self, path: Path, tree: Entry, buffers: list[Any], lost: set[str]) -> None:
        self._path, self._tree, self._buffers, self.lost = path, tree, buffers, lost

    def texels(self, use: Entry | None) -> Float[np.ndarray, "*rows_columns 3"]:
        if use is None:
            return np.ones(3)
        texture = self._tree["textures"][use["index"]]
        source = next(
            one["source"] for one in (texture, *texture.get("extensions", {}).values()) if "source" in one
        )
        image = self._tree["images"][source]
        if "uri" in image:
            return texels(_data(self._path, image["uri"]), image["uri"][:80], self.lost)
        view = self._tree["bufferViews"][image["bufferView"]]
        start = view.get("byteOffset", 0)
        data = self._buffers[view["buffer"]][start : start + view["byteLength"]]
        return texels(data, image.get("name", str(source)), self.lost)

    def wrap(self, use: Entry | None) -> str:
        sampler = self._tree["textures"][use["index"]].get("sampler") if use else None
        return (
            "repeat"
            if sampler is None
            else _WRAPS.get(self._tree["samplers"][sampler].get("wrapS"), "repeat")
        )


def _finish(
    material: Entry, uv: Float[np.ndarray, "n 2"], shade: Float[np.ndarray, "n"], textures: _Textures
) -> Finish:
    pbr, layout = _pbr(material), _layout(material)
    losses = {
        "transparency": material.get("alphaMode", "OPAQUE") != "OPAQUE",
        "emission": any(material.get("emissiveFactor", ())),
        "normal maps": "normalTexture" in material,
        "occlusion maps": "occlusionTexture" in material,
        "second texture coordinates": any(other != layout for other in _layouts(material)),
    }
    textures.lost.update(name for name, applies in losses.items() if applies)
    colour, packed = pbr.get("baseColorTexture"), pbr.get("metallicRoughnessTexture")
    channels = textures.texels(packed)
    cos, sin = np.cos(layout.get("rotation", 0)), np.sin(layout.get("rotation", 0))
    return Finish(
        colour=grey(from_srgb(textures.texels(colour)) * np.float32(pbr.get("baseColorFactor", [1] * 3)[:3])),
        roughness=np.asarray(channels[..., 1] * pbr.get("roughnessFactor", 1)),
        metal=np.asarray(channels[..., 2] * pbr.get("metallicFactor", 1)),
        specular=0.5,
        uv=(uv * layout.get("scale", 1)) @ np.array([[cos, -sin], [sin, cos]]) + layout.get("offset", 0),
        shade=shade,
        wrap=textures.wrap(colour or packed),
    )
