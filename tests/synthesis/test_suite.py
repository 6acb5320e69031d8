"""The benchmark's scenes."""

import numpy as np
import pytest
from skimage.measure import marching_cubes

from anerf.configs import load_config
from anerf.errors import AnerfError
from anerf.synthesis.cache import rendered_capture
from anerf.synthesis.recipe import Recipe, random_stream, with_variant_chosen
from anerf.synthesis.shapes import SHAPES
from anerf.synthesis.truth import meshed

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
