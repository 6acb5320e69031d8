"""A user's files, with their own materials."""

import json
import subprocess
import sys

import imageio.v3 as iio
import numpy as np
import pytest
import trimesh

from anerf.configs.recipes import synth_recipe
from anerf.errors import AnerfError
from anerf.formats.writing import SIGNATURE
from anerf.synthesis.assets import assets_in
from anerf.synthesis.cache import rendered_capture
from anerf.synthesis.keys import capture_key, description, light_key
from anerf.synthesis.parts import joined
from anerf.synthesis.poses import stations
from anerf.synthesis.recipe import with_variant_chosen
from anerf.synthesis.tracer import Tracer
from anerf.synthesis.truth import true_parts

TEXELS = np.array([[255, 188], [137, 64]], np.uint8).repeat(8, 0).repeat(8, 1)
LINEAR = np.array([1, 0.503, 0.25, 0.051])  # Of those, in reading order.
QUARTERS = np.array([[-1, 1, 0], [1, 1, 0], [-1, -1, 0], [1, -1, 0]]) * 0.04
SQUARE = "v -1 -1 0\nv 1 -1 0\nv 1 1 0\nv -1 1 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"
PAINTED = {"baseColorTexture": {"index": 0}, "metallicFactor": 0}


@pytest.fixture
def recipe_of(tiny_overrides):
    above = ["views.min_elevation=70", "views.max_elevation=70", "tracing.samples=64", "tracing.bounces=0"]
    return lambda path, *more: synth_recipe(
        [*tiny_overrides, *above, "shape=mesh", f"shape.path={path}", *more]
    )


@pytest.fixture
def seen(recipe_of):
    """The ambient radiance at the middle of each quarter of a level square."""

    def radiance(path, *more):
        recipe = with_variant_chosen(recipe_of(path, *more))
        station = stations(recipe, np.zeros(3))[0]
        image = Tracer(recipe, true_parts(recipe.shape, 0, recipe.variant), None).radiance(station)
        pose, lens = station.camera.world_from_camera, recipe.rig.intrinsics.matrix
        pixels = (QUARTERS - pose[:3, 3]) @ pose[:3, :3] @ lens.T
        spots = np.rint(pixels[:, :2] / pixels[:, 2:]).astype(int)
        return np.array([image[y - 2 : y + 3, x - 2 : x + 3].mean() for x, y in spots])

    return radiance


def write_obj(folder, mtl="map_Kd my map.png", face="f 1/1 2/2 3/3 4/4"):
    iio.imwrite(folder / "my map.png", TEXELS)
    (folder / "a.mtl").write_text(f"newmtl paint\n{mtl}\n")
    (folder / "a.obj").write_text(f"mtllib a.mtl\n{SQUARE}usemtl paint\n{face}\n")
    return folder / "a.obj"


def write_gltf(folder, pbr=PAINTED, colours=None, material=None, **more):
    """A level square with y up, as one fan."""
    iio.imwrite(folder / "my map.png", TEXELS)
    arrays = {
        "POSITION": [[-1, 0, 1], [1, 0, 1], [1, 0, -1], [-1, 0, -1]],
        "TEXCOORD_0": [[0, 1], [1, 1], [1, 0], [0, 0]],
    } | ({"COLOR_0": colours} if colours else {})
    blocks = [np.float32(values).tobytes().ljust(48) for values in arrays.values()]
    (folder / "a.bin").write_bytes(b"".join(blocks))
    primitive = {"attributes": {name: i for i, name in enumerate(arrays)}, "mode": 6}
    tree = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [primitive | ({"material": 0} if pbr else {})]}],
        "materials": [{"pbrMetallicRoughness": pbr or {}} | (material or {})],
        "textures": [{"source": 0}],
        "images": [{"uri": "my%20map.png"}],
        "buffers": [{"uri": "a.bin", "byteLength": 48 * len(blocks)}],
        "bufferViews": [{"buffer": 0, "byteLength": 48 * len(blocks)}],
        "accessors": [
            {
                "bufferView": 0,
                "byteOffset": 48 * i,
                "componentType": 5126,
                "count": 4,
                "type": f"VEC{len(a[0])}",
            }
            for i, a in enumerate(arrays.values())
        ],
    }
    (folder / "a.gltf").write_text(json.dumps(tree | more))
    return folder / "a.gltf"


def write_glb(folder):
    (folder / "a.glb").write_bytes(
        trimesh.load(write_obj(folder, "Kd 1 1 1\nmap_Kd my map.png")).export(file_type="glb")
    )
    scene = trimesh.load_scene(folder / "a.glb")
    next(iter(scene.geometry.values())).visual.material.metallicFactor = 0
    scene.apply_transform(trimesh.transformations.rotation_matrix(-np.pi / 2, [1, 0, 0])).export(
        folder / "a.glb"
    )
    return folder / "a.glb"


def write_xml(folder, more=""):
    write_obj(folder)
    (folder / "a.xml").write_text(
        f"""<scene version="3.0.0"><default name="stem" value="a"/>{more}<shape type="obj">
        <string name="filename" value="$stem.obj"/><transform name="to_world"><rotate x="1" angle="-90"/>
        </transform><bsdf type="diffuse"><texture type="bitmap" name="reflectance">
        <string name="filename" value="my map.png"/></texture></bsdf></shape></scene>"""
    )
    return folder / "a.xml"


@pytest.mark.parametrize("variant", ["scalar", "auto"])
@pytest.mark.parametrize("write", [write_obj, write_gltf, write_glb, write_xml])
def test_a_texture_is_linear_and_the_right_way_round(seen, tmp_path, write, variant):
    assert seen(write(tmp_path), f"variant={variant}") == pytest.approx(0.93 * LINEAR, abs=0.05)


@pytest.mark.parametrize("asked", ["material=matte", "material.gloss=0", "shape.own_materials=false"])
def test_a_material_that_is_asked_for_replaces_the_files(seen, tmp_path, asked):
    assert seen(write_obj(tmp_path), asked) == pytest.approx(0.93 * 0.8, abs=0.04)


def test_a_presets_material_does_not(tmp_path):
    assert synth_recipe(
        ["preset=desk", "shape=mesh", f"shape.path={write_obj(tmp_path)}"]
    ).shape.own_materials


def test_a_file_without_materials_takes_the_default(seen, tmp_path):
    (tmp_path / "bare.obj").write_text(f"{SQUARE}f 1 2 3 4\n")
    for path in (tmp_path / "bare.obj", write_gltf(tmp_path, None)):
        assert seen(path) == pytest.approx(0.93 * 0.8, abs=0.04)


def test_a_face_is_lit_from_behind_too(seen, tmp_path):
    assert seen(write_obj(tmp_path, face="f -1/-1 3/3 2/2 1/1")) == pytest.approx(0.93 * LINEAR, abs=0.05)


def test_factors_vertex_colours_and_a_textures_transform(seen, tmp_path):
    plain = {"baseColorFactor": [0, 1, 0, 1], "metallicFactor": 0}
    left_to_right = [[0, 0, 0], [1, 1, 1], [1, 1, 1], [0, 0, 0]]
    expected = 0.93 * 0.7152 * np.array([0.25, 0.75, 0.25, 0.75])
    assert seen(write_gltf(tmp_path, plain, left_to_right)) == pytest.approx(expected, abs=0.05)
    moved = {"index": 0, "extensions": {"KHR_texture_transform": {"offset": [0.5, 0]}}}
    path = write_gltf(tmp_path, PAINTED | {"baseColorTexture": moved})
    assert seen(path) == pytest.approx(0.93 * LINEAR[[1, 0, 3, 2]], abs=0.05)


def test_roughness_and_metal_come_from_their_channels(seen, tmp_path):
    path = write_gltf(tmp_path, {"metallicRoughnessTexture": {"index": 0}})
    rough_smooth_and_metal_plastic = [[[0, 255, 255], [0, 0, 255]], [[0, 255, 0], [0, 0, 0]]]
    iio.imwrite(tmp_path / "my map.png", np.uint8(rough_smooth_and_metal_plastic).repeat(8, 0).repeat(8, 1))
    rough_metal, mirror, *plastics = seen(path)
    assert mirror == pytest.approx(0.55, abs=0.02), "the sky, and nothing of the lamp"
    assert rough_metal < 0.45 and min(plastics) > 0.85


def test_several_materials_and_a_concave_polygon(recipe_of, tmp_path):
    faces = "v 0 -0.5 0\nf 1 2 3\nusemtl other\nf 1 5 2 3 4"
    path = write_obj(tmp_path, "Kd 0.2 0.2 0.2\nnewmtl other\nKd 0.6\nPm 1\nPr 0.3", faces)
    first, second = true_parts(recipe_of(path, "shape.size=null").shape, 0)
    assert (first.material.colour, first.material.metal) == pytest.approx((0.2, 0))
    assert (second.material.colour, second.material.metal, second.material.roughness) == pytest.approx(
        (0.6, 1, 0.3)
    )
    assert trimesh.Trimesh(second.mesh.points, second.mesh.faces).area == pytest.approx(3.5)


def test_nested_transforms_and_which_way_is_up(recipe_of, tmp_path):
    def centre(path, *more):
        recipe = recipe_of(path, "shape.size=null", "shape.centre=null", *more)
        return joined(true_parts(recipe.shape, 0)).points.mean(0)

    nodes = [{"scale": [2, 2, 2], "children": [1]}, {"translation": [1, 3, 0], "mesh": 0}]
    assert centre(write_gltf(tmp_path, nodes=nodes)) == pytest.approx([2, 0, 6])
    assert centre(tmp_path / "a.gltf", "shape.up=y") == pytest.approx([2, 0, 6])
    assert centre(tmp_path / "a.gltf", "shape.up=z") == pytest.approx([2, 6, 0])
    ours = write_gltf(tmp_path, nodes=nodes, asset={"version": "2.0", "generator": f"{SIGNATURE}, in metres"})
    assert centre(ours) == pytest.approx([2, 0, 6]) == centre(ours, "shape.up=z")


@pytest.mark.parametrize("variant", ["scalar", "auto"])
def test_a_mitsuba_sphere_becomes_a_closed_truth(recipe_of, tmp_path, variant):
    ball = '<shape type="sphere"><point name="center" value="1, 2, 0"/>'
    ball += '<float name="radius" value="0.1"/></shape>'
    (tmp_path / "ball.xml").write_text(f'<scene version="3.0.0">{ball}</scene>')
    keys = ["shape.size=null", "shape.centre=null", "tracing.samples=1", f"variant={variant}"]
    truth = trimesh.load(
        rendered_capture(recipe_of(tmp_path / "ball.xml", *keys)) / "truth.ply", process=False
    )
    assert truth.is_watertight and truth.volume == pytest.approx(4 / 3 * np.pi * 0.1**3, rel=0.005)
    assert truth.center_mass == pytest.approx([1, 0, 2], abs=1e-5)


def test_what_cannot_be_kept_is_named(recipe_of, tmp_path, caplog):
    def warned(path):
        caplog.clear()
        true_parts(recipe_of(path).shape, 0)
        return caplog.text

    assert not any(warned(write(tmp_path)) for write in (write_obj, write_gltf, write_xml))
    fancy = {"alphaMode": "BLEND", "emissiveFactor": [1, 0, 0], "normalTexture": {"index": 0}}
    assert "emission, normal maps, transparency" in warned(write_gltf(tmp_path, material=fancy))
    assert "gone.png (missing)" in warned(write_gltf(tmp_path, images=[{"uri": "gone.png"}]))
    assert "map_bump, texture gone.png (missing), transparency" in warned(
        write_obj(tmp_path, "d 0.5\nmap_Kd -bm 1 gone.png\nmap_Bump my map.png")
    )
    (tmp_path / "a.mtl").unlink()
    assert "a.mtl (missing)" in warned(tmp_path / "a.obj")
    more = '<emitter type="constant"/><shape type="cube"><bsdf type="dielectric"/></shape>'
    assert "lights, transparent materials" in warned(write_xml(tmp_path, more))


@pytest.mark.parametrize(
    ("write", "sides"),
    [
        (write_obj, ["a.mtl", "my map.png"]),
        (write_gltf, ["a.bin", "my map.png"]),
        (write_xml, ["a.obj", "my map.png"]),
    ],
)
def test_keys_cover_side_files_and_no_others(recipe_of, tmp_path, write, sides):
    recipe, keys = recipe_of(write(tmp_path)), []
    for name in ["unrelated.txt", *sides]:
        keys += [capture_key(recipe), light_key(recipe, "ambient")]
        with (tmp_path / name).open("ab") as file:
            file.write(b"\n")
    keys += [capture_key(recipe), light_key(recipe, "ambient")]
    assert keys[:2] == keys[2:4] and len(set(keys)) == 6


def test_a_bare_mesh_keeps_its_released_key(recipe_of, tmp_path):
    trimesh.creation.box().export(tmp_path / "box.ply")
    shape = description(recipe_of(tmp_path / "box.ply"))["shape"]
    assert shape.keys() == {"kind", "size", "centre", "cells", "path", "up"} and shape["up"] == "z"


def test_bad_files_are_named(recipe_of, tmp_path):
    def refused(path, complaint):
        with pytest.raises(AnerfError, match=f"{path.name}.*{complaint}"):
            rendered_capture(recipe_of(path))

    for suffix in ("glb", "gltf", "xml"):
        (tmp_path / f"noise.{suffix}").write_text("noise")
        refused(tmp_path / f"noise.{suffix}", "export it again")
    (tmp_path / "cut.glb").write_bytes(write_glb(tmp_path).read_bytes()[:-50])
    refused(tmp_path / "cut.glb", "cut short")
    refused(write_gltf(tmp_path, extensionsRequired=["KHR_draco_mesh_compression"]), "without compression")
    refused(write_gltf(tmp_path, buffers=[{"uri": "gone.bin"}]), "gone.bin is missing")
    refused(write_gltf(tmp_path, nodes=[{}]), "no triangles")
    refused(write_obj(tmp_path, face="f 1/1 2/2 3/9"), "damaged")
    refused(
        write_xml(tmp_path, '<shape type="ply"><string name="filename" value="gone.ply"/></shape>'),
        "gone.ply",
    )


def test_a_folders_assets(tmp_path):
    with pytest.raises(AnerfError, match="no assets"):
        assets_in(tmp_path)
    for name in (
        "one.GLB",
        "notes.txt",
        "two/t.obj",
        "two/t.mtl",
        "three/scene.xml",
        "three/part.obj",
        "maps/a.png",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = {name: path.name for name, path in assets_in(tmp_path).items()}
    assert found == {"one": "one.GLB", "three": "scene.xml", "two": "t.obj"}
    for name, complaint in [("one.obj", "both named one"), ("two/u.obj", "several assets")]:
        (tmp_path / name).touch()
        with pytest.raises(AnerfError, match=complaint):
            assets_in(tmp_path)
    light = "import sys, anerf.synthesis.assets; assert not {'mitsuba', 'torch'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", light], check=True)
