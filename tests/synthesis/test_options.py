import imageio.v3 as iio
import numpy as np
import pytest
import trimesh
from scipy.ndimage import binary_dilation, binary_erosion, label

from anerf.configs import load_config
from anerf.errors import AnerfError
from anerf.synthesis import sdf
from anerf.synthesis.cache import rendered_capture
from anerf.synthesis.parts import joined
from anerf.synthesis.patterns import make_slide
from anerf.synthesis.recipe import Recipe, Sensor
from anerf.synthesis.sensor import recorded
from anerf.synthesis.truth import meshed, true_parts

SMOOTH = ["shape=sphere", "views.train=1", "views.val=0", "sensor.shot_noise=0", "sensor.read_noise=0"]


def first_images(recipe):
    view = rendered_capture(recipe) / "train/0"
    on, off, mask = (iio.imread(view / f"{name}.png") for name in ("img_ir_on", "img_ir_off", "sam"))
    return on.astype(float), off.astype(float), mask > 0


def test_room_is_lit_by_both_lights_but_is_not_in_the_mask(tiny):
    bare_on, _, bare_mask = first_images(tiny(*SMOOTH))
    on, off, mask = first_images(tiny(*SMOOTH, "room=true"))
    around = ~binary_dilation(mask, iterations=4)
    assert np.array_equal(mask, bare_mask)
    assert not bare_on[around].any()
    assert (off[around] > 0).mean() > 0.99
    assert (on > off)[around].mean() > 0.5


def test_gloss_adds_a_highlight_and_texture_adds_patches(tiny):
    def peak_and_grain(material):
        even = ["pattern.floor=1", "sensor.exposure=0.5", "ambient=0", "rig.baseline=0"]
        on, _, mask = first_images(tiny(*SMOOTH, *even, f"material={material}"))
        inner = binary_erosion(mask, iterations=4)
        return on.max() / on[inner].mean(), np.abs(on - np.roll(on, 1, 0))[inner].mean() / on[inner].mean()

    matte = peak_and_grain("matte")
    assert peak_and_grain("glossy")[0] > 1.3 * matte[0]
    assert peak_and_grain("textured")[1] > 2 * matte[1]


def test_exposure_puts_the_dots_at_the_chosen_level(tiny):
    on, off, mask = first_images(tiny(*SMOOTH, "sensor.exposure=0.6"))
    assert np.percentile(on[mask], 99.5) == pytest.approx(0.6 * 255, rel=0.05)
    assert 0.1 < off[mask].mean() / on[mask].mean() < 0.9


@pytest.mark.parametrize("level", [0.1, 0.7])
def test_noise_has_its_stated_size_and_no_bias(level):
    sensor = Sensor(blur=0, shot_noise=0.04, read_noise=0.01, exposure=1, speckle=0, right_gain=1)
    image = recorded(np.full((200, 200), level), sensor, np.random.default_rng(0)) / 255
    assert image.mean() == pytest.approx(level, abs=5e-4)
    assert image.std() == pytest.approx(np.sqrt(0.04**2 * level + 0.01**2), rel=0.02)


def test_patterns(tiny, tmp_path):
    def slide(*overrides):
        recipe = tiny(*overrides)
        return make_slide(recipe.pattern, recipe.rig.intrinsics, recipe.seed).image

    dots = slide("pattern.pitch=5")
    assert label(dots > 128)[1] == pytest.approx(dots.size / (10**2 * np.sqrt(3) / 2), rel=0.1)
    assert not np.array_equal(dots, slide("pattern.pitch=5", "seed=1"))
    stripes = slide("pattern=stripes", "pattern.jitter=0")
    assert (stripes == stripes[0]).all()
    assert label(stripes > 128)[1] == pytest.approx(stripes.shape[1] / 24, abs=1.5)
    iio.imwrite(tmp_path / "corner.png", np.array([[0, 4000], [0, 0]], np.uint16))
    corners = slide("pattern=image", f"pattern.path={tmp_path}/corner.png")[[0, -1]][:, [0, -1]]
    assert corners.tolist() == [[0, 255], [0, 0]]


def test_a_users_mesh_is_fitted_or_kept(tiny, tmp_path):
    block = trimesh.creation.box(bounds=[[1, 1, 1], [1.1, 1.2, 1.05]])
    block.export(tmp_path / "block.obj")
    mesh = ["shape=mesh", f"shape.path={tmp_path}/block.obj"]
    fitted = joined(true_parts(tiny(*mesh, "shape.up=y").shape, 0)).points
    assert fitted.max(0) == pytest.approx([0.04, 0.02, 0.08], abs=1e-6)
    kept = tiny(*mesh, "shape.size=null", "shape.centre=null")
    assert trimesh.load(rendered_capture(kept) / "truth.ply").bounds == pytest.approx(block.bounds)
    on, _, mask = first_images(kept)
    assert on[mask].min() > on[~binary_dilation(mask, iterations=3)].max()


def test_demo_has_dents_that_no_silhouette_shows(tiny):
    truth = joined(true_parts(tiny("shape.cells=40").shape, 0))
    hull = trimesh.convex.convex_hull(truth.points)
    planes = np.sum(hull.face_normals * hull.triangles_center, 1)
    depth = (planes - truth.points[::4] @ hull.face_normals.T).min(1)
    assert 0.018 < depth.max() < 0.025
    assert (depth > 0.005).mean() > 0.15


@pytest.mark.parametrize(
    ("solid", "volume"),
    [
        (sdf.box((0, 0.1, 0), (0.9, 0.5, 0.7)), 8 * 0.9 * 0.5 * 0.7),
        (sdf.capsule((0, -0.3, -0.4), (0, 0.3, 0.4), 0.4), np.pi * 0.4**2 * (1 + 4 / 3 * 0.4)),
        (sdf.torus((0, 0, 0), (1, 1, 0), 0.6, 0.3), 2 * np.pi**2 * 0.6 * 0.3**2),
        (sdf.union(sdf.sphere((0.5, 0, 0), 0.4), sdf.sphere((-0.5, 0, 0), 0.4)), 8 / 3 * np.pi * 0.4**3),
        (sdf.carved(sdf.sphere((0, 0, 0), 1), sdf.box((0, 0, 2), (2, 2, 2))), 2 / 3 * np.pi),
    ],
)
def test_solids_have_their_volumes(solid, volume):
    mesh = meshed(solid, 40)
    assert trimesh.Trimesh(mesh.points, mesh.faces).volume == pytest.approx(volume, rel=0.015)


@pytest.mark.parametrize(
    ("overrides", "complaint"),
    [
        ("views.train=0", "views.train"),
        ("rig.width=64", "rig.cx"),
        ("rig=nerf rig.fy=1000", "rig.layout=realsense"),
        ("material.gloss=2", "material.gloss"),
        ("sensor.blur=nan", "sensor.blur"),
        ("shape=mesh", "shape.path=FILE"),
        ("shape=mesh shape.path=absent.ply", "absent.ply"),
        (f"pattern.path={__file__}", "pattern=image"),
        (f"pattern=image pattern.path={__file__} shape.cells=8", "cannot read"),
        ("room=true views.min_elevation=-10", "views.min_elevation"),
        ("markers.count=3", "room=true"),
        ("preset=desk markers.dictionary=qr shape.cells=8", "markers.dictionary"),
        ("preset=desk markers.size=50 shape.cells=8", "markers.size"),
        ("rig=nerf files.off_images=false", "rig.layout=realsense"),
        ("shape.size=160 shape.cells=8", "too large"),
        ("shape.size=0.0001 shape.cells=8", "too small"),
    ],
)
def test_bad_recipes_name_the_key(overrides, complaint):
    with pytest.raises(AnerfError, match=complaint):
        rendered_capture(load_config(Recipe, "synth", overrides.split()))
