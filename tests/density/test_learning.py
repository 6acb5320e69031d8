"""What the density models learn. Each bound has a control that must fail it."""

import logging
from dataclasses import replace

import numpy as np
import pytest
import torch

from anerf import export, reconstruct
from anerf.formats.reading import read_surface
from anerf.rendering.images import render_images
from anerf.stages.surfaces import cloud_of, extract_mesh
from tests import spheres

# Of one view's images, and then of the fused cloud. A pixel is 0.003 wide at the sphere.
BOUNDS = {"off": 0.02, "on": 0.035, "normal": 0.2, "radius": 0.002, "cloud_normal": 0.045}
EVEN_RAYS = "model.rays_at_flanks=0"  # The sphere's dots are so fine that only its outline looks steep.


def image_errors(model, view):
    images, inside = render_images(model, view.camera, view.projector), view.outline_distance < -2
    rays = view.camera.intrinsics.unproject(view.camera.intrinsics.pixel_grid()) @ view.camera.rotation.T
    rays, position = rays[inside] / np.linalg.norm(rays[inside], axis=1, keepdims=True), view.camera.position
    along = -rays @ position
    points = position + rays * (along - np.sqrt(spheres.RADIUS**2 - position @ position + along**2))[:, None]
    return {
        "off": abs(images.off - view.off)[inside].mean(),
        "on": abs(images.on - view.on)[inside].mean(),
        "normal": 1 - np.median((images.normal[inside] * points).sum(1)) / spheres.RADIUS,
    }


def exceeded(errors):
    return {name for name, error in errors.items() if error > BOUNDS[name]}


def scrambled(views):
    generator = np.random.default_rng(0)
    for view in views:
        lit = view.on - view.off
        lit[view.mask > 0] = generator.permutation(lit[view.mask > 0])
        yield replace(view, on=view.off + lit)


@pytest.fixture(scope="module")
def errors(small_config, views):
    config = small_config("activenerf", "extract.fusion.voxels=32", "extract.points=2000")

    def measure(model):
        pytest.importorskip("open3d", reason="fusion needs it, and a GPU machine may lack it")
        cloud = cloud_of(extract_mesh(model, config.extract), config.extract)
        radii = np.linalg.norm(cloud.points, axis=1)
        return image_errors(model, views[0]) | {
            "radius": np.median(abs(radii - spheres.RADIUS)),
            "cloud_normal": 1 - np.median((cloud.normals * cloud.points).sum(1) / radii),
        }

    return measure


@pytest.mark.parametrize("capture", ["masks", "some masks", "no masks", "on only"])
def test_it_learns_a_sphere(new_trainer, errors, views, capture, device):
    shown = {
        "masks": views,
        "some masks": [*views[:3], *spheres.sphere_views(masked=False)[3:]],
        "no masks": spheres.sphere_views(masked=False),
        "on only": [replace(view, off=0 * view.off, has_off=False) for view in views],
    }[capture]
    trainer = new_trainer("activenerf", EVEN_RAYS, views=shown, steps=350, device=device)
    list(trainer.run())
    found = errors(trainer.model)
    if capture == "on only":  # Even light may as well be the pattern's as the room's.
        del found["off"]
    assert not exceeded(found), found


def test_random_fog_fails_every_bound(new_trainer, errors):
    model = new_trainer("activenerf").model
    for parameter in model.field.encoding.parameters():
        parameter.data.normal_()
    model.refresh_occupancy()
    assert exceeded(errors(model)) == set(BOUNDS)


def test_scrambled_dots_fail_the_bound_on_the_on_image(new_trainer, views):
    trainer = new_trainer("activenerf", EVEN_RAYS, views=list(scrambled(views)), steps=250)
    list(trainer.run())
    assert exceeded(image_errors(trainer.model, views[0])) == {"on"}


def test_the_papers_model_beats_every_even_grey_only_once_it_is_trained(new_trainer, views):
    small = "experiment=passive model.rays=128 model.rate=0.01 model.network.layers=3"
    trainer, view = new_trainer("paper", *small.split(), steps=150), views[0]

    def error():
        return (render_images(trainer.model, view.camera, view.projector).off - view.off).std()

    untrained = error()
    list(trainer.run())
    assert error() < 0.8 * view.off.std() < untrained


def with_right_imager(view, gain):
    camera = view.camera.moved(np.eye(4) + np.outer([*0.03 * view.camera.rotation[:, 0], 0], [0, 0, 0, 1]))
    right = spheres.sphere_seen(view.name, camera, view.projector, masked=False)
    return replace(view, right=replace(right, on=gain * right.on, off=gain * right.off))


def test_the_right_imager_trains_with_a_gain_of_its_own(new_trainer, views):
    rigs = [with_right_imager(view, 0.8) for view in views]
    scene = replace(
        new_trainer("activenerf", views=spheres.sphere_views(masked=False)).model.scene,
        right_cameras=[view.right.camera for view in rigs],
    )
    trainer = new_trainer("activenerf", EVEN_RAYS, views=rigs, scene=scene, steps=250)
    list(trainer.run())
    assert trainer.model.gains(torch.tensor([5, 6])).tolist() == pytest.approx([1, 0.8], abs=0.04)


def test_the_papers_model_says_that_it_leaves_the_right_imager_out(new_trainer, views, scene, caplog):
    with caplog.at_level(logging.WARNING, "anerf"):
        alone = list(new_trainer("paper", steps=2).run())
        assert not caplog.text
        both = [with_right_imager(view, 1) for view in views]
        scene = replace(scene, right_cameras=[view.right.camera for view in both])
        assert list(new_trainer("paper", views=both, scene=scene, steps=2).run()) == alone
    assert "left imager only" in caplog.text


def test_on_a_desk_without_masks_the_mesh_and_the_export_are_the_object_alone(desk, tmp_path):
    small = (
        "model=activenerf data.masks=false data.downscale=1 train.steps=400 model.rays=1024 device=cpu "
        "model.size.occupancy=40 model.hashgrid.levels=4 extract.fusion.voxels=48 extract.points=20000 "
        "protocol.min_samples=20000 protocol.max_samples=20000 score.train_views=1"
    )
    run = reconstruct(desk, tmp_path / "run", *small.split())
    truth, part = read_surface(desk / "truth.ply").points, export(run, tmp_path / "part.stl")
    # So short a run leaves a ragged foot, two voxels wide. The table and the markers reach far beyond.
    for points in (run.mesh.points, part.mesh_in_world.points):
        assert np.allclose([points.min(0), points.max(0)], [truth.min(0), truth.max(0)], atol=0.008)
    assert part.pieces == 1
