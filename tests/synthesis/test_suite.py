"""The benchmark's scenes."""

import numpy as np
import pytest
import trimesh
from skimage.measure import marching_cubes

from anerf.configs import load_config
from anerf.errors import AnerfError
from anerf.geometry.open3d_import import require_open3d
from anerf.geometry.surface import Surface
from anerf.synthesis.cache import rendered_capture
from anerf.synthesis.parts import Material, Part, joined
from anerf.synthesis.poses import stations
from anerf.synthesis.recipe import Recipe, random_stream, with_variant_chosen
from anerf.synthesis.shapes import ASSEMBLIES, SHAPES
from anerf.synthesis.tracer import Tracer
from anerf.synthesis.truth import meshed, true_parts

SCENES = ["basins", "plant", "bracket", "relief", "gourd", "chair", "kettle", "still_life"]


@pytest.mark.parametrize("scene", SCENES)
def test_a_scene_is_at_nerfs_scale_and_its_shape_is_closed_and_seeded(scene):
    recipe = load_config(Recipe, "synth", [f"suite={scene}"])
    assert (recipe.views.train, recipe.rig.width, recipe.rig.height, recipe.rig.distance) == (
        100,
        800,
        800,
        4,
    )
    solid, again, other = (SHAPES[scene](random_stream(recipe.seed + step, "shape")) for step in (0, 0, 1))
    points = np.random.default_rng(0).uniform(-1, 1, (20_000, 3))
    assert np.array_equal(solid(points), again(points)) and not np.array_equal(solid(points), other(points))
    walls = points / np.abs(points).max(1, keepdims=True) * (1 + 1 / recipe.shape.cells)
    assert solid(walls).min() > 0, "the grid's outermost samples lie outside"


@pytest.mark.parametrize("scene", ASSEMBLIES)
def test_an_assembly_is_one_clean_seeded_solid_of_many_holes_and_materials(scene):
    recipe = load_config(Recipe, "synth", [f"suite={scene}"])
    parts = true_parts(recipe.shape, recipe.seed)
    truth = joined(parts)
    mesh = trimesh.Trimesh(truth.points, truth.faces, process=False)
    assert mesh.is_volume and mesh.body_count == 1 and mesh.area_faces.min() > 0
    assert mesh.extents.max() == pytest.approx(recipe.shape.size)
    assert 1 - mesh.euler_number / 2 > 300, "through-holes"
    assert buried_share(mesh) < 0.002
    materials = [part.material or recipe.material for part in parts if len(part.mesh.faces)]
    assert min(len({m.albedo for m in materials}), len({m.gloss for m in materials})) >= 5
    assert np.array_equal(truth.points, joined(true_parts(recipe.shape, recipe.seed)).points)
    assert not np.array_equal(truth.points, joined(true_parts(recipe.shape, recipe.seed + 1)).points)


def buried_share(mesh):
    """Of the area, from where a ray outwards first meets the back of a face."""
    scene = require_open3d().t.geometry.RaycastingScene()
    scene.add_triangles(mesh.vertices.astype(np.float32), mesh.faces.astype(np.uint32))
    points, faces = trimesh.sample.sample_surface(mesh, 5000, seed=0)
    normals = mesh.face_normals[faces]
    hits = scene.cast_rays(np.hstack([points + 1e-5 * normals, normals]).astype(np.float32))
    return np.mean((hits["primitive_normals"].numpy() * normals).sum(1) > 0)


def test_boxes_that_only_overlap_count_as_buried():
    box = trimesh.creation.box()
    assert buried_share(box + box.copy().apply_translation([0.5, 0.5, 0.5])) > 0.1


def test_a_part_has_its_own_material_or_else_the_recipes(tiny):
    recipe = tiny("material.albedo=0.8", "tracing.bounces=0")
    station, box = stations(recipe, np.zeros(3))[0], trimesh.creation.box([0.04] * 3)
    lower, upper = (Surface(np.add(box.vertices, [0, 0, z]), box.faces) for z in (-0.06, 0.06))

    def lit(material):
        return Tracer(recipe, [Part(lower), Part(upper, material)], None).radiance(station)

    plain, mixed = lit(None), lit(Material(albedo=0.2, gloss=0, roughness=1, texture=0))
    middle = round(recipe.rig.cy)
    assert mixed[:middle].sum() / plain[:middle].sum() == pytest.approx(0.25, abs=0.02)
    assert mixed[middle:].sum() / plain[middle:].sum() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("shape", ["demo", "relief", "bracket"])
def test_meshing_only_near_the_surface_loses_nothing(shape):
    solid, axis = SHAPES[shape](random_stream(0, "shape")), (np.arange(50) - 0.5) / 24 - 1
    _, faces, _, _ = marching_cubes(solid(np.stack(np.meshgrid(axis, axis, axis, indexing="ij"), -1)), 0)
    assert np.array_equal(meshed(solid, 48).faces, faces)


def test_an_old_llvm_is_refused_if_asked_for_and_else_avoided(tiny, monkeypatch):
    monkeypatch.setattr("drjit.detail.llvm_version", lambda: (15, 0, 7))
    assert with_variant_chosen(tiny("variant=auto")).variant == "scalar"
    with pytest.raises(AnerfError, match="LLVM 19"):
        rendered_capture(tiny("variant=llvm"))
