"""The model's pieces against geometry that is known exactly."""

from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter, map_coordinates
from torch.testing import assert_close

from anerf.capture.conventions import PoseConvention
from anerf.capture.types import View
from anerf.configs import load_config
from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera, Intrinsics, look_at
from anerf.geometry.images import standardised
from anerf.geometry.matching import matched_depth
from anerf.geometry.rays import Rig
from anerf.geometry.sampling import face_vectors
from anerf.preflight.checks import diagnose
from anerf.preflight.shape.hull import VisualHull
from anerf.rendering.images import render_images
from anerf.rendering.scene import Scene
from anerf.results.level_set import extract_level_set
from anerf.stages.config import TrainConfig
from anerf.training.adam import Adam
from anerf.training.loop import Trainer
from anerf.training.objective import ParameterGroup
from anerf.training.pixels import PixelTable
from anerf.training.surface.silhouettes import find_edges
from tests.spheres import scene_of, sphere_views

LENS = Intrinsics(120.0, 150.0, 70.7, 38.2, 128, 96)
BOUNDS = Bounds(np.array([10.0, -20, 5]), np.array([0.4, 0.4, 0.4]))
CPU = torch.device("cpu")


def rig_at(position, lens=LENS):
    camera = Camera(lens, look_at(BOUNDS.centre + position, BOUNDS.centre))
    shift = np.eye(4)
    shift[:3, 3] = camera.rotation @ [0.06, 0.004, -0.002]
    return camera, camera.moved(shift)


def model_of(distance, positions, resolution=32):
    """A model whose field is `distance`, a function of metres from the centre."""
    cameras, projectors = zip(*map(rig_at, positions), strict=True)
    scene = Scene(BOUNDS, [str(i) for i in range(len(cameras))], cameras, projectors, LENS, 0.2, 0.2)
    config = load_config(
        TrainConfig, "train", [f"model.size.resolution={resolution}", "model.size.finest_cell=0"]
    )
    model = config.method.build(scene, "numba", CPU)
    layout = model.shape.layout
    offsets = layout.world_bounds(BOUNDS).cell_centres(layout.shape) - BOUNDS.centre
    model.shape.reset(torch.from_numpy(distance(offsets) / BOUNDS.scale))
    return model


def test_a_flat_wall_has_the_same_depth_off_axis():
    model = model_of(lambda p: p[..., 0] - 0.1, [[0.6, 0, 0], [0.6, 0.1, 0]])
    images = render_images(model, *rig_at([0.6, 0, 0], LENS.downscaled(2)))
    np.testing.assert_allclose(images.depth, 0.5, atol=1e-5)
    np.testing.assert_allclose(images.normal, np.broadcast_to([1, 0, 0], images.normal.shape), atol=1e-4)


@pytest.mark.parametrize("subdivisions", [0, 1])
def test_a_sphere_is_meshed_closed_and_wound_outwards(subdivisions):
    all_round = 3 * np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
    model = model_of(lambda p: np.linalg.norm(p, axis=-1) - 0.3, all_round, resolution=70)
    mesh = extract_level_set(model.shape(), BOUNDS, model.scene.cameras, subdivisions)
    offsets = mesh.points - BOUNDS.centre
    np.testing.assert_allclose(np.linalg.norm(offsets, axis=1), 0.3, atol=2e-4)
    edges = np.sort(mesh.faces[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2), 1)
    assert set(Counter(map(tuple, edges.tolist())).values()) == {2}, "the slabs' seams are welded"
    volume = (face_vectors(mesh) * offsets[mesh.faces[:, 0]]).sum() / 3
    assert volume == pytest.approx(4 / 3 * np.pi * 0.3**3, rel=5e-3)


def test_corrected_rays_are_those_of_the_refined_cameras():
    model = model_of(lambda p: p[..., 0], [[2, 0, 1], [0, 2, 1], [-2, -1, 0.5], [1, -2, 0]])
    scene, calibration = model.scene, model.calibration
    torch.manual_seed(0)
    for parameter in calibration.parameters():
        parameter.data.normal_(0, 0.01)
    views, pixels = torch.arange(4).repeat(5), 90 * torch.rand(20, 2)
    rays = Rig(scene.cameras, scene.projectors, BOUNDS).rays(views, pixels, calibration.motion())
    distances = 3 + torch.rand(20)
    points, tangents = rays.points_at(distances).detach(), rays.seen_from_projector(distances).detach()
    for view, pixel, point, tangent in zip(views, pixels, points, tangents, strict=True):
        camera, projector = model.calibrated(str(int(view)), scene.cameras[view], scene.projectors[view])
        world = BOUNDS.to_world(point.numpy())
        np.testing.assert_allclose(camera.project(world)[0], pixel, atol=2e-3)
        np.testing.assert_allclose(LENS.unproject(projector.project(world)[0])[:2], tangent, atol=2e-5)


def test_poses_cannot_move_or_scale_the_whole_scene():
    model = model_of(lambda p: p[..., 0], [[2, 0, 1], [0, 2, 1], [-2, -1, 0.5], [1, -2, 0]])
    positions = BOUNDS.to_normalised(np.array([camera.position for camera in model.scene.cameras]))
    model.calibration.turns.data[:] = torch.tensor([0.01, -0.02, 0.005])
    model.calibration.shifts.data[:] = torch.from_numpy(0.003 * positions + [0.1, 0.2, 0.3])
    motion = model.calibration.motion()
    assert_close(motion.rotations, torch.eye(3).expand(4, 3, 3))
    assert_close(motion.translations, torch.zeros(4, 3))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(1, 400), st.integers(1, 60), st.integers(0, 9))
def test_an_epoch_of_batches_visits_every_pixel(count, size, seed):
    image = np.arange(400, dtype=np.float32).reshape(20, 20)
    table = PixelTable.of_views(
        [View("0", *rig_at([1, 0, 0]), image, image, image < 0, None)], [image < count], CPU
    )
    batches = [table.batch(size, step, seed) for step in range(-(-count // size))]
    assert set(torch.cat([batch.on for batch in batches]).tolist()) == set(range(count))
    assert_close(batches[0].position @ torch.tensor([1.0, 20]), batches[0].on)


def test_the_pattern_gives_a_tilted_plane_and_another_pattern_gives_little():
    camera, projector = rig_at([0.9, 0, 0])
    rays = LENS.unproject(LENS.pixel_grid())
    true_depth = 0.8 / (rays @ [0.2, -0.1, 1])
    texels, _ = projector.project((rays * true_depth[..., None]) @ camera.rotation.T + camera.position)
    region = LENS.contains(texels - 6) & LENS.contains(texels + 6)
    speckle = gaussian_filter(np.random.default_rng(0).normal(size=(96, 128)), 1)
    image = standardised(map_coordinates(speckle, [texels[..., 1], texels[..., 0]]))

    def search(pattern):
        return matched_depth(camera, image, projector, standardised(pattern), BOUNDS, ends=True) * region

    depth = search(speckle)
    assert (depth > 0).sum() > 0.9 * region.sum()
    assert np.median(abs(depth - true_depth)[depth > 0]) < 0.009  # A tenth of a pixel of shift.
    assert (search(speckle[::-1].copy()) > 0).sum() < 0.3 * region.sum()


def test_edges_are_found_between_pixels():
    radius = np.linalg.norm(LENS.pixel_grid() - [60.3, 45.8], axis=-1)
    disc = gaussian_filter((30.4 - radius + 0.5).clip(0, 1), 0.5)
    edges = find_edges(disc, (radius - 33).astype(np.float32))
    assert len(edges) > 150
    np.testing.assert_allclose(np.linalg.norm(edges - [60.3, 45.8], axis=1), 30.4, atol=0.08)


def test_the_bounds_hold_a_rod_that_every_frame_cuts():
    lens, views = Intrinsics(100.0, 100.0, 31.5, 31.5, 64, 64), []
    for index, height in enumerate(np.linspace(-0.12, 0.12, 48)):
        position = np.array([0.2 * np.cos(2.4 * index), 0.2 * np.sin(2.4 * index), height])
        camera = Camera(lens, look_at(position, np.array([0, 0, height])))
        across, down, _ = np.moveaxis(0.2 * lens.unproject(lens.pixel_grid()), -1, 0)
        mask = ((abs(across) < 0.02) & (abs(height - down) < 0.15)).astype(np.float32)
        views.append(View(str(index), camera, camera, mask, mask, mask < 0, mask))
    half_size = VisualHull.of(views).bounds().half_size
    assert 0.15 < half_size[2] < 0.19 and half_size[:2].max() < 0.08
    diagnose(
        {"train": views, "val": [], "test": []},
        PoseConvention("camera_to_world", "opencv", "m"),
        [],
        active=False,
    ).require_sound()


def first_losses(backend, device):
    config = load_config(TrainConfig, "train", ["model.rays=2048", "model.size.resolution=32"])
    views = sphere_views()
    torch.manual_seed(0)
    model = config.method.build(scene_of(views), backend, torch.device(device))
    config.method.initialise(model, views)
    trainer = Trainer(model, config.method.objective(model, views, 0), 300, 0)
    return trainer, list(zip(range(20), trainer.run(), strict=False))[-1][1]


def test_training_is_the_same_with_the_twins(device):
    _, expected = first_losses("numba", "cpu")
    for backend in ("torch", "numba") if device == "cuda" else ("torch",):
        # A GPU adds in another order, and moves the rig at every step.
        tolerance = 0.15 if device == "cuda" else 0.02
        _, losses = first_losses(backend, device)
        assert losses == pytest.approx(expected, rel=tolerance, abs=3e-4)


def test_a_step_makes_no_tensor_off_the_models_device():
    """Any tensor made without naming its device would land on "meta", and fail as a CPU's would on a GPU."""
    trainer, _ = first_losses("numba", "cpu")
    generator = torch.Generator()
    with torch.device("meta"):
        for hook in trainer.objective.hooks:
            hook(36, 0.12)  # The step at which the images are matched again.
        losses = trainer.objective.losses(37, 0.13, generator)
        sum(losses.values()).backward()
    assert all(loss.device == CPU and loss.isfinite() for loss in losses.values())


def test_adam_steps_and_resumes_as_torchs_does():
    torch.manual_seed(0)
    ours = [torch.nn.Parameter(torch.randn(shape)) for shape in ((5, 3), (), (4,))]
    theirs = [torch.nn.Parameter(parameter.detach().clone()) for parameter in ours]
    groups = [ParameterGroup(ours[:2], lambda _: 0.1), ParameterGroup(ours[2:], lambda _: 0.0)]
    reference = torch.optim.Adam(theirs[:2], lr=0.1, betas=(0.9, 0.99), eps=1e-15, fused=True)
    for _ in range(3):
        optimiser = Adam(groups)
        optimiser.restore(reference.state_dict()["state"])
        optimiser.begin_step(0, 0.5)
        for one, other in zip(ours, theirs, strict=True):
            one.grad = other.grad = torch.randn(one.shape)
        optimiser.step()
        reference.step()
        torch.testing.assert_close([ours, optimiser.state()], [theirs, reference.state_dict()["state"]])
