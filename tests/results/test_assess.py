"""Against a model with nothing to learn, whose mistakes are therefore known: a ball under random dots."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
import trimesh

from anerf.capture.types import View
from anerf.findings import Finding
from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera, Intrinsics, look_at
from anerf.geometry.solid import Solid
from anerf.geometry.surface import Surface
from anerf.light.pattern import SplinePattern, pattern_window
from anerf.rendering.images import render_images
from anerf.rendering.model import Model, Rendering
from anerf.rendering.scene import Scene
from anerf.results.assessment import assess
from anerf.results.patches import _stride
from anerf.results.verdict import RunStatistics, judge

RADIUS, PIXEL_MM = 0.05, 1.5
LENS = Intrinsics(200.0, 200.0, 47.5, 47.5, 96, 96)
BOX = Bounds(np.zeros(3), np.full(3, 0.06))
SPHERE = trimesh.creation.icosphere(4)
TOP = SPHERE.vertices[:, 2] > 0.9
WAVES = 18 * torch.randn(3, 12, generator=torch.Generator().manual_seed(0))


class Ball(Model):
    rays_at_once = 32768

    def __init__(self, scene, radius=RADIUS, hollow=0.0, texture=False):
        super().__init__()
        self.scene, self.radius, self.hollow, self.texture = scene, radius, hollow, texture
        self.pattern = self.dots = SplinePattern(scene.pattern_window, 1, False, "torch")
        speckle = np.random.default_rng(0).normal(size=self.dots.texels.shape)
        self.dots.texels.data = torch.tensor(2.5 * cv2.GaussianBlur(speckle, (0, 0), 1.0)).float()

    def renderer(self):
        def render(rays):
            along = -(rays.origins * rays.directions).sum(1)
            inside = (self.radius / BOX.scale) ** 2 - rays.origins.square().sum(1) + along**2
            distance = along - inside.relu().sqrt()
            normal = torch.nn.functional.normalize(rays.points_at(distance))
            incidence = -(normal * rays.directions).sum(1).clamp(max=-0.2)
            distance = distance + self.hollow / BOX.scale * (normal[:, 2] > 0.85) / incidence
            seen = (inside > 0).float()
            active = 0.1 * self.dots(rays.seen_from_projector(distance))
            off = 0.2 + 0.02 * self.texture * (rays.points_at(distance) @ WAVES).sin().sum(1)
            return Rendering(off * seen, (off + active) * seen, distance, normal, seen)

        return render


def aside(camera, metres):
    motion = np.eye(4)
    motion[:3, 3] = metres * camera.rotation[:, 0]
    return camera.moved(motion)


def capture(count=16, baseline=0.06, noise=0.005, hollow=0.0, arc=2 * np.pi, stereo=0.0, texture=False):
    turns, tilts = arc * np.arange(count) / count, np.resize([0.0, 0.9], count)
    places = 0.3 * np.stack([np.cos(turns) * np.cos(tilts), np.sin(turns) * np.cos(tilts), np.sin(tilts)], 1)
    cameras = [Camera(LENS, look_at(place, BOX.centre)) for place in places]
    projectors = [aside(camera, baseline) for camera in cameras]
    window = pattern_window(cameras, projectors, BOX)
    scene = Scene(BOX, list(map(str, range(count))), cameras, projectors, window, 0.2, 0.1)
    true, generator = Ball(scene, hollow=hollow, texture=texture), np.random.default_rng(1)

    def view(name, camera, projector):
        images = render_images(true, camera, projector)
        on, off = np.float32(np.stack([images.on, images.off]) + generator.normal(0, noise, (2, 96, 96)))
        return View(name, camera, projector, on, off, on > 1, np.float32(images.depth > 0))

    views = list(map(view, scene.view_names, cameras, projectors))
    if stereo:
        views = [
            replace(one, right=view(one.name, aside(one.camera, stereo), one.projector)) for one in views
        ]
        scene = replace(scene, right_cameras=[one.right.camera for one in views])
    return scene, views


def assessed(scene, views, *earlier, radius=RADIUS, has_pattern=True, fatter_mm=0.0, **options):
    """Only the mesh is `fatter_mm`, and not the model."""
    model = Ball(scene, radius)
    model.pattern = model.pattern if has_pattern else None
    normals = np.array(SPHERE.vertices)
    mesh = Surface((radius + fatter_mm / 1000) * normals, np.array(SPHERE.faces), normals)
    return assess(model, mesh, views, earlier, **options)


def checks(assessment):
    return assessment.verdict, [finding.check for finding in assessment.findings]


@pytest.fixture(scope="module")
def sound():
    return capture()


def test_a_right_surface_is_good_and_as_uncertain_as_its_images_are_noisy(sound):
    quiet, noisy = assessed(*sound), assessed(*capture(noise=0.015))
    assert checks(quiet) == checks(noisy) == ("good", [])
    assert quiet.expected_error_mm < 0.1 * PIXEL_MM
    assert noisy.expected_error_mm > 2 * quiet.expected_error_mm
    for assessment in (quiet, noisy):
        assert [row["residual_over_noise"] for row in assessment.view_fits] == pytest.approx(
            [1] * 16, abs=0.4
        )


@pytest.mark.parametrize("predictor", ["pattern", "stereo", "views"])
@pytest.mark.parametrize("depth_mm", [1.0, 8.0])
def test_a_lid_over_a_hollow_shows(depth_mm, predictor):
    """The images measure the shallow one. The deep one's lid they only fail to confirm."""
    shots = capture(
        hollow=depth_mm / 1000, stereo=0.08 * (predictor == "stereo"), texture=predictor == "views"
    )
    # Every view has the top on its outline or near it, and masks that know no hollow would vouch for it.
    views = [replace(view, mask=None) for view in shots[1]]
    uncertainty = assessed(shots[0], views, has_pattern=predictor == "pattern").uncertainty_mm
    assert depth_mm / 3 < np.median(uncertainty[TOP]) < 3 * depth_mm
    assert np.median(uncertainty[TOP]) > 3 * np.median(uncertainty[~TOP])


def test_a_fat_surface_is_blamed_but_fat_masks_are_not(sound):
    scene, views = sound
    fat_masks = [replace(view, mask=cv2.dilate(view.mask, np.ones((5, 5)))) for view in views]
    assert assessed(scene, fat_masks).expected_error_mm < 0.1 * PIXEL_MM
    # Without a baseline, only the silhouettes can tell.
    right, fat = (assessed(*capture(baseline=0), radius=RADIUS + more) for more in (0, 0.003))
    assert fat.expected_error_mm - right.expected_error_mm == pytest.approx(3, rel=0.3)


@pytest.mark.parametrize("has_masks", [True, False])
@pytest.mark.parametrize("pixels", [-6, -2, -1, 1, 2, 6])
def test_a_mesh_of_the_wrong_size_is_named_though_its_model_is_right(sound, pixels, has_masks):
    scene, views = sound[0], [view if has_masks else replace(view, mask=None) for view in sound[1]]
    wrong = assessed(scene, views, fatter_mm=pixels * PIXEL_MM)
    assert checks(wrong) == ("doubtful", ["size"])
    assert ("too fat" if pixels > 0 else "too thin") in wrong.findings[0].message
    assert wrong.expected_error_mm == pytest.approx(abs(pixels) * PIXEL_MM, rel=0.25)
    assert checks(assessed(scene, views, fatter_mm=np.sign(pixels) * 0.2 * PIXEL_MM)) == ("good", [])


def test_a_passive_mesh_of_the_wrong_size_is_not_blamed_on_texture():
    assert checks(assessed(*capture(texture=True), fatter_mm=-3, is_active=False)) == ("doubtful", ["size"])


def test_texture_within_an_outline_that_does_not_show_is_no_edge(sound):
    def camouflaged(view):
        inside = cv2.erode(view.mask, np.ones((3, 3)))
        off = np.float32(0.2 + inside * generator.normal(0, 0.05, inside.shape))
        return replace(view, on=view.on - view.off + off, off=off, mask=None)

    generator = np.random.default_rng(0)
    assert "size" not in checks(assessed(sound[0], list(map(camouflaged, sound[1]))))[1]


@pytest.mark.parametrize(("pitch", "stride"), [(4.5, 1), (9.0, 2)])
def test_patches_are_spread_out_only_where_they_would_fall_between_dots(sound, pitch, stride):
    generator, view = np.random.default_rng(0), sound[1][0]
    apart = (LENS.pixel_grid() % pitch - pitch / 2) / pitch
    dots = 0.2 * np.exp(-(apart**2).sum(-1) / 0.02) + generator.normal(0, 0.005, view.on.shape)
    centres = generator.integers(5, 90, (500, 1, 2)).astype(float)
    assert _stride([replace(view, on=view.off + dots)], np.zeros(500, int), centres) == stride


@pytest.mark.parametrize(
    ("stride", "error", "verdict"), [(1, 2, "doubtful"), (2, 2, "good"), (2, 4, "doubtful")]
)
def test_pixels_finer_than_the_dots_do_not_raise_the_bar(stride, error, verdict):
    sound = {
        "labels": ["0"],
        "with_contrast": 1,
        "fit": 1,
        "view_fits": np.ones(1),
        "moved_together": np.zeros(1, bool),
    }
    sound |= {
        "thinly_seen": 0,
        "missing": 0,
        "left_out": 0,
        "far_out": 0,
        "open_side": 0,
        "unmasked": 1,
        "too_fat": 0,
        "parallax": None,
        "predictor": "stereo",
        "steps": None,
    }
    assert judge(RunStatistics(**sound, error=error, stride=stride), [])[0] == verdict
    mostly_guessed = sound | {"error": error, "stride": stride, "left_out": 0.84, "thinly_seen": 0.4}
    assert judge(RunStatistics(**mostly_guessed), [])[0] == "failed"
    slightly_thin = sound | {"too_fat": -0.39, "error": error, "stride": stride}
    assert judge(RunStatistics(**slightly_thin), [])[0] == verdict
    lacking = judge(RunStatistics(**slightly_thin | {"too_fat": -0.5, "missing": 0.3}), [])[1]
    assert {"masks", "size"} <= {finding.check for finding in lacking}


def test_only_a_finished_active_run_can_fail(sound):
    scene, views = sound
    flipped = [replace(view, projector=aside(view.camera, -0.06)) for view in views]
    assert checks(assessed(scene, flipped, steps=800)) == ("failed", ["fit"])
    assert checks(assessed(scene, flipped, steps=20)) == ("doubtful", ["steps"])
    assert checks(assessed(*capture(baseline=0))) == ("doubtful", ["baseline"])
    assert checks(assessed(*capture(noise=0.2))) == ("doubtful", ["pattern"])


def test_a_passive_run_is_confirmed_by_texture_or_outlines_and_never_fails(sound):
    def passive(scene, views, **fields):
        return checks(assessed(scene, [replace(view, **fields) for view in views], is_active=False))

    scene, views = capture(texture=True)
    assert passive(scene, views, mask=None) == ("good", [])
    assert passive(*sound, mask=None) == ("doubtful", ["texture"])
    scrambled = [replace(view, off=view.off[::-1]) for view in views]
    assert passive(scene, scrambled, mask=None) == ("doubtful", ["texture"])
    masked, bare = (
        assessed(sound[0], [replace(view, **fields) for view in sound[1]], is_active=False).uncertainty_mm
        for fields in ({}, {"mask": None})
    )
    assert np.median(masked) < PIXEL_MM < np.median(bare)


@pytest.mark.parametrize("texture", [True, False])
def test_a_passive_run_knows_nothing_of_the_on_images_or_the_projector(texture):
    def unlit(view):
        return view and replace(
            view, on=1 + 0 * view.on, saturated=view.on > -1, projector=view.camera, right=unlit(view.right)
        )

    scene, views = capture(stereo=0.01, texture=texture)
    first, second = (
        assessed(scene, shown, has_pattern=False, is_active=False)
        for shown in (views, list(map(unlit, views)))
    )
    np.testing.assert_equal(*(vars(each) | {"mesh": vars(each.mesh)} for each in (first, second)))
    assert "dots" not in str(first.findings)


def test_a_view_that_disagrees_is_named(sound):
    scene, views = sound
    moved = replace(views[5], camera=aside(views[5].camera, 0.02))
    assessment = assessed(scene, [*views[:5], moved, *views[6:]])
    assert assessment.verdict == "doubtful"
    assert [finding.views for finding in assessment.findings] == [["train/5"]]


def test_views_that_were_corrected_alike_show_a_scene_that_moved(sound):
    scene, views = sound
    nudge = np.eye(4)
    nudge[0, 3] = 0.012
    cameras = [view.camera for view in views]
    moved = assessed(scene, views, given=[*cameras[:10], *(one.moved(nudge) for one in cameras[10:])])
    assert checks(moved) == ("doubtful", ["moved"])
    assert [row["moved_mm"] for row in moved.view_fits] == pytest.approx([0] * 10 + [12] * 6)
    assert assessed(scene, views, given=[aside(one, 0.012) for one in cameras]).verdict == "good"


def test_few_views_are_doubtful_and_more_are_advised_where_there_are_none():
    assert checks(assessed(*capture(count=4))) == ("doubtful", ["coverage"])
    one_sided = assessed(*capture(count=8, arc=np.pi))  # All from y ≥ 0.
    assert all(view["position"][1] < 0 for view in one_sided.advised_views[:2])


def test_a_missing_part_counts(sound):
    scene, views = sound
    with_handle = [
        replace(view, mask=cv2.rectangle(view.mask.copy(), (40, 0), (60, 20), 1, -1)) for view in views
    ]
    assessment = assessed(scene, with_handle)
    assert checks(assessment) == ("doubtful", ["masks"])
    assert assessment.expected_error_mm > 2 * assessed(*sound).expected_error_mm


def test_a_corrected_mistake_is_listed_and_only_an_uncorrected_one_spoils_the_verdict(sound):
    cured = Finding("poses", ["train/2"], "is off", is_fault=False, done="moved")
    summary = assessed(*sound, cured).summary()
    assert (summary["verdict"], summary["findings"]) == (
        "good",
        ["corrected: [poses] train/2 (moved): is off"],
    )
    assert checks(assessed(*sound, cured, Finding("lens", [], "is off"))) == ("doubtful", ["lens", "poses"])


def test_on_images_alone_and_the_right_imager_are_judged():
    def on_only(view):
        return view and replace(view, off=0 * view.off, has_off=False, right=on_only(view.right))

    scene, views = capture(stereo=0.01)
    views = list(map(on_only, views))
    assert checks(assessed(scene, views)) == ("good", [])
    spoiled = [replace(view, right=replace(view.right, on=view.right.on[::-1])) for view in views]
    assert assessed(scene, spoiled).verdict != "good"


def on_table(scene, **fields):
    """With a first shape that matching measured."""
    cells = np.ones((8, 8, 8))
    return replace(scene, solid=Solid(BOX, cells > 0, np.array([0, 0, 1, 0.07]), None, cells), **fields)


def test_what_nothing_measured_is_left_out_and_named():
    scene, views = capture(hollow=0.008)
    found = assessed(on_table(scene, unmasked=1.0), [replace(view, mask=None) for view in views])
    assert checks(found) == ("doubtful", ["damage"])
    assert found.mesh.points[:, 2].max() < 0.97 * RADIUS and len(found.uncertainty_mm) == len(
        found.mesh.points
    )


def test_a_mesh_that_lacks_a_side_is_doubtful(sound):
    scene, normals = on_table(sound[0]), np.array(SPHERE.vertices)
    whole = Surface(RADIUS * normals, np.array(SPHERE.faces), normals)
    half = whole.with_faces(SPHERE.triangles_center[:, 1] > -0.3)
    assert checks(assess(Ball(scene), whole, sound[1])) == ("good", [])
    assert "orbit" in checks(assess(Ball(scene), half, sound[1]))[1]


def test_the_rigs_doubt_of_the_size_is_in_the_expected_error(sound):
    assert assessed(*sound, size_doubt=0.02).expected_error_mm == pytest.approx(20 * RADIUS, rel=0.05)
