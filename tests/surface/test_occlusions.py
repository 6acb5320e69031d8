"""Pixels that straddle an occluding edge, and what counts as an intricate object."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from anerf.fields.distance import DistanceField
from anerf.fields.grid import GridLayout
from anerf.geometry.rays import Rays
from anerf.training.surface.occlusions import Occlusions
from anerf.training.survey import survey_scene
from tests.spheres import scene_of, sphere_views

BLUR, RADIUS = 0.02, 0.2


def field_of(distance, backend):
    layout = GridLayout((64, 64, 64), 1 / 32)
    points = (torch.stack(torch.meshgrid(*[torch.arange(64.0)] * 3, indexing="ij"), -1) - 31.5) / 32
    return DistanceField((32 * distance(points)).requires_grad_(), layout, backend)


def rod_before_a_wall(points):
    return torch.minimum(points[..., ::2].norm(dim=-1) - RADIUS, 0.7 - points[..., 2])


def rays_at(across):
    origins = torch.stack([across, 0 * across, 0 * across - 0.9], 1)
    directions = torch.tensor([0.0, 0, 1]).expand_as(origins)
    return Rays(origins, directions, 0 * across + 1, origins, origins, directions, 0 * across.long())


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_an_edge_splits_a_pixel_as_many_rays_would_and_gets_a_gradient(backend):
    field, across = field_of(rod_before_a_wall, backend), torch.linspace(0.1, 0.3, 41)
    found = Occlusions.find(field, rays_at(across), BLUR)
    assert 12 < len(found.straddling) < 22
    spread = across[found.straddling, None] + BLUR * torch.randn(
        20000, generator=torch.Generator().manual_seed(0)
    )
    on_rod = (spread < RADIUS).float()
    covered = found.covered(field(found.points)[0])
    torch.testing.assert_close(covered, on_rod.mean(1), atol=0.03, rtol=0)

    rays = found.rays(rays_at(across))
    near, far = found.sides(field.trace(rays.origins, rays.directions)[0])
    assert near.max() < 1 and far.min() > 1.5
    centroids = (spread * on_rod).sum(1) / on_rod.sum(1)
    torch.testing.assert_close(found.sides(rays.origins[:, 0])[0], centroids, atol=0.002, rtol=0)
    covered.sum().backward()
    assert field.grid.grad.sum() < 0 and field.grid.grad.max() <= 0


def test_a_thin_wall_is_no_edge():
    field = field_of(lambda points: points[..., 2].abs() - 1.5 * BLUR, "numba")
    assert not len(Occlusions.find(field, rays_at(torch.linspace(-0.3, 0.3, 41)), BLUR).straddling)


@pytest.mark.parametrize(("seeds", "intricacy"), [((0, 0), 1), ((0, 1), 0), (None, 0)])
def test_relief_that_both_images_show_is_intricate_and_noise_is_not(seeds, intricacy):
    def grained(view):
        on, off = (
            np.random.default_rng([seed, int(view.name)]).lognormal(0, 0.6, view.on.shape) for seed in seeds
        )
        return replace(view, on=view.on * on, off=view.off * off)

    views = sphere_views()
    scene = survey_scene(list(map(grained, views)) if seeds else views, scene_of(views).solid)
    assert scene.intricacy == intricacy
