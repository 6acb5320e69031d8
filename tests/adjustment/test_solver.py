"""Each kind of evidence has the right derivatives, and the solver blames the one unknown that is wrong."""

from dataclasses import astuple, fields, replace

import numpy as np
import pytest
import torch

from anerf.adjustment.causes import causes
from anerf.adjustment.estimate import Estimate, Unknowns, motions, unknown_optics
from anerf.adjustment.optics import Optics
from anerf.adjustment.overlaps import Overlaps
from anerf.adjustment.rows import Rows
from anerf.adjustment.solver import adjust
from anerf.adjustment.tangents import Tangents, convex_outline
from anerf.capture.markers.bundle import Bundle, Sighting
from anerf.capture.markers.corners import Markers
from anerf.capture.markers.detection import SQUARE
from anerf.capture.markers.edges import Outline
from anerf.capture.posing import solving
from anerf.capture.projector import projector_beside
from anerf.geometry.bounds import Bounds
from anerf.geometry.rays import Rig
from tests.adjustment.walks import LEFT, RIGHT, as_pair, depths, pairs, scatter_mm, walk
from tests.capture.desk import ring
from tests.preflight.balls import ball_views

TIMES, SIZE = np.arange(len(walk())) / 4, 0.04
CORNERS = {i: np.c_[SIZE * SQUARE, np.zeros(4)] + at for i, at in enumerate(ring(8, 0.09, 0))}
TRUE = Bundle(dict(enumerate(walk())), CORNERS, SIZE)


def estimate_at(poses, **more):
    free = Unknowns.free(np.zeros((len(poses), 3)), 0.1)
    return Estimate(
        poses, {"turns": free, "shifts": free, "optics": unknown_optics(), **more}, times=TIMES[: len(poses)]
    )


def sightings(optics, noise=0.05):
    random, found, right = np.random.default_rng(0), [], projector_beside(LEFT, RIGHT)
    for view, (pose, velocity) in enumerate(zip(walk(), estimate_at(walk()).velocities, strict=True)):
        for stated, left in ((LEFT, None), (right, LEFT)):
            camera = optics.imager(stated, left, velocity).moved(pose)
            for marker, corners in CORNERS.items():
                pixels = camera.project(camera.as_if_flawless(corners))[0] + random.normal(0, noise, (4, 2))
                found.append(Sighting(view, stated, marker, Outline(pixels, noise**2 * np.eye(8), 1.0)))
    return found


def evidence_of(kind):
    if kind == "tangents":
        views = ball_views()[:6]
        tangents = Tangents(
            {i: (view.camera.intrinsics, convex_outline(view.mask)) for i, view in enumerate(views)}
        )
        return tangents, estimate_at(
            np.array([view.camera.world_from_camera for view in views]), **tangents.unknowns
        )
    if kind == "markers":
        markers = Markers(TRUE, sightings(Optics()), None)
        return markers, estimate_at(walk(), **markers.unknowns)
    if kind == "rows":
        return Rows(depths(), lambda view: as_pair(pairs()[view])), estimate_at(walk())
    return Overlaps(depths(), range(len(walk())), walk()), estimate_at(walk())


@pytest.mark.parametrize("kind", ["tangents", "markers", "rows", "overlaps"])
def test_derivatives_match_finite_differences(kind):
    measure, estimate = evidence_of(kind)
    before, random = measure(estimate)[0], np.random.default_rng(0)
    for name, (rows, derivatives) in before.by.items():
        shape = estimate[name].shape
        steps = (
            np.eye(len(fields(Optics)))[np.unique(rows), :, None]
            if name == "optics"
            else [random.normal(size=shape)]
        )
        for step in 2e-5 * np.array(steps):
            moved = {name: replace(estimate.unknowns[name], values=estimate[name] + step)}
            change = measure(replace(estimate, unknowns=estimate.unknowns | moved))[0].values - before.values
            predicted = (derivatives * step[rows].reshape(len(rows), 1, -1)).sum(-1)
            # Overlaps take theirs between the two points, and a few samples find another cell.
            assert (
                np.nanquantile(np.abs(change - predicted), 0.8)
                <= 0.15 * np.nanquantile(np.abs(predicted), 0.8) + 3e-5
            )


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (Optics(), ""),
        (Optics(yaw=0.003), "is turned"),
        (Optics(offset=0.035), "Disparity Shift"),
        (Optics(focal=0.02), "focal length"),
        (Optics(readout=0.03, left_bend=0.01, right_bend=-0.01), ""),
    ],
)
def test_markers_blame_the_one_thing_that_is_wrong_and_keep_the_scale(fault, named):
    rough = walk() @ motions(np.random.default_rng(1).normal(0, 0.003, (len(walk()), 6)))
    first = Bundle(dict(enumerate(rough)), CORNERS, 1.02 * SIZE)
    solved = solving.Problem(sightings(fault), None, Optics(), TIMES).solved(first, Optics())
    assert (
        np.abs(astuple(solved.optics - fault)) < [4e-4, 2e-4, 2e-3, 2e-3, 2e-4, 1e-4, 3e-4, 1e-4, 2e-3, 1e-9]
    ).all()
    assert abs(solved.bundle.size / SIZE - 1) < max(4 * solved.size_doubt, 1e-3) < 0.01
    assert scatter_mm(list(solved.bundle.world_from_view.values()), walk()) < 0.2
    assert [named in str(one) for one in causes(solved.optics, 900)] == [True] * bool(named)


def test_views_beyond_the_first_batch_are_solved_too(monkeypatch):
    monkeypatch.setattr(solving, "_AT_ONCE", 12)
    rough = walk() @ motions(np.random.default_rng(1).normal(0, 0.003, (len(walk()), 6)))
    first = Bundle(dict(enumerate(rough)), CORNERS, SIZE)
    solved = solving.Problem(sightings(Optics()), None, Optics(), None).solved(first, Optics())
    assert solved.confirmed == set(range(len(walk())))
    assert scatter_mm(list(solved.bundle.world_from_view.values()), walk()) < 0.2 < scatter_mm(rough, walk())


def test_a_stated_size_narrows_the_doubt_that_two_imagers_leave():
    noisy = sightings(Optics(), noise=1.0)[:64]
    first = replace(TRUE, world_from_view=dict(enumerate(walk()[:4])))
    free, stated = (
        solving.Problem(noisy, size, Optics(), None).solved(first, Optics()) for size in (None, SIZE)
    )
    assert stated.size_doubt < 0.6 * free.size_doubt


def test_with_nothing_free_the_misses_are_still_measured():
    measure, estimate = evidence_of("markers")
    held = replace(
        estimate, unknowns={name: replace(kind, widest=0) for name, kind in estimate.unknowns.items()}
    )
    assert adjust(held, [measure]).fits[0].noise == pytest.approx(0.86, abs=0.1)


def test_only_a_correction_too_large_to_believe_is_a_fault():
    assert [one.is_fault for one in causes(Optics(focal=0.15, yaw=0.003), 900)] == [True, False]


def test_rays_follow_a_bent_lens_and_a_rolling_shutter():
    optics, velocity = Optics(left_bend=0.02, readout=0.03), np.array([0.1, -0.5, 0.2, 0.2, 0.05, -0.1])
    camera, box = optics.imager(LEFT, None, velocity).moved(walk()[3]), Bounds(np.zeros(3), np.full(3, 0.1))
    points = np.concatenate(list(CORNERS.values()))

    def miss_mm(pixels):
        rays = Rig([camera], [camera], box).rays(
            torch.zeros(len(pixels), dtype=torch.long), torch.tensor(pixels).float()
        )
        offsets = box.to_normalised(points) - rays.origins.numpy()
        return 100 * np.linalg.norm(np.cross(offsets, rays.directions.numpy()), axis=1).max()

    assert (
        miss_mm(camera.project(camera.as_if_flawless(points))[0])
        < 0.03
        < 0.3
        < miss_mm(camera.project(points)[0])
    )
