"""The saved files against closed-form geometry."""

import json

import imageio.v3 as iio
import numpy as np
import pytest
import trimesh
from scipy.ndimage import center_of_mass, map_coordinates

from anerf.geometry.camera import OPENGL_FROM_OPENCV, Camera, Intrinsics
from anerf.synthesis.cache import rendered_capture
from anerf.synthesis.outlines import OutlineCaster
from anerf.synthesis.parts import joined
from anerf.synthesis.patterns import make_slide
from anerf.synthesis.poses import stations
from anerf.synthesis.tracer import Tracer
from anerf.synthesis.truth import true_parts

CENTRE, RADIUS = np.array([3.0, -2.0, 1.0]), 0.08
FAR_SPHERE = ["shape=sphere", "shape.cells=48", "shape.centre=[3,-2,1]", "views.train=1", "views.val=0"]
CLEAN = ["sensor.blur=0", "sensor.shot_noise=0", "sensor.read_noise=0"]
BLENDER = ["rig.layout=blender", "rig.fy=110", "rig.cx=null", "rig.cy=null"]


def subpixels(camera, count=8):
    offsets = (np.arange(count) + 0.5) / count - 0.5
    return camera.intrinsics.pixel_grid()[:, :, None] + np.dstack(np.meshgrid(offsets, offsets)).reshape(
        -1, 2
    )


def sphere_hits(camera, pixels):
    """NaN where the ray misses."""
    rays = camera.intrinsics.unproject(pixels) @ camera.rotation.T
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    along = rays @ (CENTRE - camera.position)
    with np.errstate(invalid="ignore"):
        inside = np.sqrt(along**2 + RADIUS**2 - np.sum((CENTRE - camera.position) ** 2))
    return camera.position + rays * (along - inside)[..., None]


def first_view(scene):
    """The camera, the projector's pose, and on minus off, read as the layouts define them."""
    if (scene / "train/transforms.json").exists():
        transforms = json.loads((scene / "train/transforms.json").read_text())
        frame = transforms["frames"][0]
        on, off = (iio.imread(scene / "train" / frame["file_path"] / f"ir_{s}.png") for s in ("on", "off"))
        lens = Intrinsics.from_fov(transforms["camera_angle_x"], *on.shape[::-1])
        pose, projector = (frame[key] @ OPENGL_FROM_OPENCV for key in ("transform_matrix", "transform_ir"))
    else:
        on, off = (iio.imread(scene / f"train/0/img_ir_{state}.png") for state in ("on", "off"))
        lens = Intrinsics.from_matrix(np.load(scene.parent / "cam_intr.npy"), *on.shape[::-1])
        pose = np.load(scene / "train/0/trans.npy")
        pose[:3, 3] /= 1000
        projector = pose.copy()
        projector[:3, 3] += pose[:3, :3] @ np.load(scene.parent / "light_point.npy") / 1000
    return Camera(lens, pose), projector, on.astype(float) - off


def test_mask_is_the_pixels_over_half_covered(tiny):
    scene = rendered_capture(tiny(*FAR_SPHERE))
    camera, _, _ = first_view(scene)
    coverage = np.isfinite(sphere_hits(camera, subpixels(camera, 12))[..., 0]).mean(-1)
    mask = iio.imread(scene / "train/0/sam.png") == 255
    clear = np.abs(coverage - 0.5) > 0.06
    assert np.array_equal(mask[clear], coverage[clear] > 0.5)
    assert mask.sum() == pytest.approx(coverage.sum(), rel=0.005)


def test_traced_silhouette_is_where_the_camera_projects_it(tiny):
    recipe = tiny(*FAR_SPHERE, "tracing.samples=1", "tracing.bounces=0", "rig.baseline=0", "pattern.floor=1")
    parts, station = true_parts(recipe.shape, 0), stations(recipe, CENTRE)[0]
    tracer = Tracer(recipe, parts, make_slide(recipe.pattern, recipe.rig.intrinsics, 0))
    # With one sample a pixel, each image is lit or not: their mean is the coverage.
    repeats = [type(station)("train", n, station.camera, station.world_from_projector) for n in range(48)]
    traced = np.mean([tracer.radiance(repeat) > 0 for repeat in repeats], 0)
    coverage = np.isfinite(sphere_hits(station.camera, subpixels(station.camera))[..., 0]).mean(-1)
    assert center_of_mass(traced) == pytest.approx(center_of_mass(coverage), abs=0.03)
    assert traced.sum() == pytest.approx(coverage.sum(), rel=0.003)


def test_depth_is_z_at_the_pixel_centre(tiny):
    recipe = tiny(*FAR_SPHERE)
    camera = stations(recipe, CENTRE)[0].camera
    depth = OutlineCaster(joined(true_parts(recipe.shape, 0))).outline(camera).depth
    expected = camera.project(sphere_hits(camera, camera.intrinsics.pixel_grid()))[1]
    assert np.nanmedian(np.abs(depth - expected)) < 5e-5


def test_blender_depth_is_in_millimetres(tiny):
    scene = rendered_capture(tiny(*FAR_SPHERE, *BLENDER))
    camera, _, _ = first_view(scene)
    depth = iio.imread(scene / "train/r_0/depth.png")
    expected = 1000 * camera.project(sphere_hits(camera, camera.intrinsics.pixel_grid()))[1]
    assert depth.dtype == np.uint16
    assert np.nanmedian(np.abs(depth - expected)) < 0.35
    assert np.count_nonzero(depth) == pytest.approx(np.isfinite(expected).sum(), rel=0.01)


@pytest.mark.parametrize("rig", [["rig.baseline=0.06"], ["rig.baseline=0"], ["rig.baseline=-0.05", *BLENDER]])
def test_dots_land_where_the_projector_throws_them(tiny, rig):
    scene = rendered_capture(tiny(*FAR_SPHERE, *CLEAN, *rig, "tracing.samples=25", "pattern.pitch=7"))
    camera, world_from_projector, lit = first_view(scene)
    slide = iio.imread(scene / "truth_pattern.png").astype(float)
    matrix = np.array(json.loads((scene / "truth_pattern.json").read_text())["intrinsics"])
    projector = Camera(Intrinsics.from_matrix(matrix, *slide.shape[::-1]), world_from_projector)
    points = sphere_hits(camera, subpixels(camera, 4))
    inside = np.isfinite(points).all((2, 3))
    points = points[inside]
    texels, z = projector.project(points)
    # Mitsuba's projector gives a plane that faces it an even irradiance.
    shading = np.sum((points - CENTRE) * (projector.position - points), -1).clip(0) / z**3

    def predicted(shift):
        return (map_coordinates(slide, (texels + shift).T[::-1], order=1).T * shading).mean(-1)

    slopes = [(predicted(step) - predicted(-step)) / 0.2 for step in 0.1 * np.eye(2)]
    terms = np.stack([predicted(0), *slopes], 1)
    gain, *shifts = fit = np.linalg.lstsq(terms, lit[inside])[0]
    assert np.abs(np.array(shifts) / gain).max() < 0.02  # In texels: a hundredth of a pixel.
    assert np.std(terms @ fit - lit[inside]) < 0.04 * np.std(lit[inside])


def test_truth_file_is_the_traced_mesh_facing_outwards(tiny):
    recipe = tiny(*FAR_SPHERE)
    saved = trimesh.load(rendered_capture(recipe) / "truth.ply", process=False)
    assert np.array_equal(saved.vertices, joined(true_parts(recipe.shape, 0)).points)
    assert np.abs(np.linalg.norm(saved.vertices - CENTRE, axis=1) - RADIUS).max() < 6e-5
    assert saved.is_watertight
    assert saved.volume == pytest.approx(4 / 3 * np.pi * RADIUS**3, rel=0.005)
