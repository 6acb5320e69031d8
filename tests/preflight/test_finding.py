from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import label

from anerf.errors import AnerfError
from anerf.geometry.bounds import Bounds
from anerf.geometry.planes import heights
from anerf.preflight.shape.fusion import DepthMap
from anerf.preflight.shape.sources import first_shape
from tests.preflight.desk import TABLE, WORLD_FROM_DESK, Ball, Box, desk_views, to_desk, to_world, true_depth
from tests.spheres import sphere_views

PLATE = Box((-0.045, -0.03, 0), (0.02, 0.03, 0.004))
BODY = Ball((-0.015, 0, 0.024), 0.022)
ROD = Box((-0.017, 0, 0.03), (-0.013, 0.06, 0.034))
CRUMB = Ball((0.055, -0.02, 0.005), 0.005)  # Under a hundredth of the rest.
CLUTTER = Box((-0.03, -0.16, 0), (0.03, -0.11, 0.05))
OBJECT = (PLATE, BODY, ROD, CRUMB)
DESK = (TABLE, CLUTTER, *OBJECT)
ON_PLATE, ROD_TIP = (0.012, 0.02, 0.002), (-0.015, 0.055, 0.032)

CUP = (
    Box((-0.03, -0.03, 0), (0.03, 0.03, 0.015)),
    *(Box((x, -0.03, 0), (x + 0.01, 0.03, 0.03)) for x in (-0.03, 0.02)),
    *(Box((-0.03, y, 0), (0.03, y + 0.01, 0.03)) for y in (-0.03, 0.02)),
)
IN_CUP = (0, 0, 0.022)


def found(views, box=None, active=True, masks=0, right=True, off=True):
    def offered(index, view):
        view = replace(view, mask=view.mask if index < masks else None, right=view.right if right else None)
        return view if off else replace(view, off=0 * view.off, has_off=False)

    return first_shape([offered(*pair) for pair in enumerate(views)], box, active)


def holds(solid, *points):
    return (solid.distance_at(to_world(points)) < 0).tolist()


def errors(solid, parts):
    """Of the solid's surface above the table, in metres."""
    near = abs(solid.distances) < 0.5
    points = to_desk(solid.centres(near))
    truth = np.min([part.distance(points) for part in parts], 0)
    return abs(truth - solid.cell * solid.distances[near])[points[:, 2] > 0.001]


def table_error(solid):
    return abs(
        heights(solid.table, to_world([[x, y, 0] for x in (-0.05, 0.05) for y in (-0.05, 0.05)]))
    ).max()


@pytest.fixture(scope="module")
def whole():
    return found(desk_views(DESK))


def test_two_imagers_keep_a_plate_a_rod_and_a_crumb_and_leave_the_table_and_clutter(whole):
    assert all(holds(whole, ON_PLATE, BODY.centre, ROD_TIP, CRUMB.centre))
    assert label(whole.filled)[1] == 2
    assert np.median(errors(whole, OBJECT)) < 3e-4 and errors(whole, OBJECT).max() < 0.008
    assert table_error(whole) < 1e-4
    assert holds(whole, (0, 0, -0.002), (0.035, 0.02, -0.002), (0, 0, -0.008)) == [True, False, False]
    assert whole.tight_bounds().scale < 0.07


def test_it_repeats_to_the_bit(whole):
    again = found(desk_views(DESK))
    assert np.array_equal(again.distances, whole.distances) and np.array_equal(again.table, whole.table)


def test_a_passive_run_reads_only_the_off_images():
    views = [replace(v, on=0 * v.on, right=replace(v.right, on=0 * v.on)) for v in desk_views(DESK)]
    solid = found(views, active=False)
    assert all(holds(solid, ON_PLATE, BODY.centre)) and table_error(solid) < 3e-4


def test_a_box_keeps_all_that_stands_in_it_but_the_table():
    solid = found(desk_views(DESK), Bounds(to_world([0, -0.04, 0.02]), np.full(3, 0.1)))
    assert holds(solid, (0, -0.115, 0.03), CRUMB.centre, ROD_TIP, (0.05, -0.07, -0.001)) == [True] * 3 + [
        False
    ]


def test_one_imager_finds_the_table_and_matches_against_it_in_on_images_alone():
    solid = found(desk_views(DESK), right=False, off=False)
    assert table_error(solid) < 3e-4
    assert all(holds(solid, ON_PLATE, BODY.centre, ROD_TIP, CRUMB.centre))
    assert np.median(errors(solid, OBJECT)) < 1e-3 and solid.tight_bounds().scale < 0.08


def test_one_imager_needs_no_texture():
    solid = found(desk_views((TABLE, *CUP), right=None, paint=0))
    assert table_error(solid) < 5e-4
    assert holds(solid, (0, 0, 0.008), (0.025, 0, 0.025), IN_CUP) == [True, True, False]


@pytest.mark.parametrize("right", [True, False])
def test_a_plate_alone_is_not_taken_for_the_table(right):
    solid = found(desk_views((TABLE, PLATE)), right=right)
    assert holds(solid, ON_PLATE, (-0.012, 0, 0.002), (-0.012, 0, 0.007)) == [True, True, False]
    assert table_error(solid) < 3e-4


def test_a_black_object_is_solid_though_nothing_matches():
    solid = found(desk_views((TABLE, Ball((0, 0, 0.025), 0.025, albedo=0))))
    assert holds(solid, (0, 0, 0.025), (0, 0.02, 0.025), (0, 0.035, 0.025)) == [True, True, False]


def test_on_black_and_near_the_frames_edge_the_solid_has_the_objects_outline():
    solid = first_shape(sphere_views(masked=False), None, True)
    for view in sphere_views():
        assert np.mean(solid.silhouette(view.camera) != (view.mask > 0)) < 0.05


@pytest.mark.parametrize(("masks", "right"), [(0, True), (14, True), (0, False)])
def test_without_a_table_no_face_is_taken_for_one_and_only_depth_carves_dents(masks, right):
    solid = found(desk_views(CUP), masks=masks, right=right)
    assert solid.table is None
    assert holds(solid, (0, 0, 0.002), (0.025, 0, 0.025), (0.04, 0, 0.02), IN_CUP) == [
        True,
        True,
        False,
        not right,
    ]


def test_a_few_masks_bound_it():
    views = desk_views(DESK)
    bare = desk_views((TABLE, BODY), right=None)
    solid = found([replace(view, mask=other.mask) for view, other in zip(views, bare, strict=True)], masks=4)
    assert holds(solid, BODY.centre, ROD_TIP, CRUMB.centre) == [True, False, False]


def test_a_passive_run_with_one_imager_tells_the_object_from_the_tables_texture():
    solid = found([replace(view, on=0 * view.on) for view in desk_views(DESK)], active=False, right=False)
    assert holds(solid, BODY.centre, (0.05, 0.04, 0.02)) == [True, False] and table_error(solid) < 3e-4


def test_guessed_depths_serve_where_the_images_show_no_table(monkeypatch):
    def guess(views, *_):
        return [DepthMap(view.camera, np.nan_to_num(true_depth(DESK, view), posinf=0)) for view in views]

    monkeypatch.setattr("anerf.preflight.shape.radiance.rough_depths", guess)
    grey = np.full_like(desk_views(DESK)[0].on, 0.5)
    solid = found([replace(view, on=grey, off=grey) for view in desk_views(DESK)], right=False)
    assert all(holds(solid, ON_PLATE, ROD_TIP)) and table_error(solid) < 1e-5


def test_a_turntable_with_the_markers_on_it_is_the_table():
    turntable, desk = Box((-0.085, -0.085, -0.02), (0.085, 0.085, 0)), Box((-1, -1, -1), (1, 1, -0.02))
    home = np.linalg.inv(WORLD_FROM_DESK)
    views = [
        replace(
            view,
            camera=view.camera.moved(home),
            right=replace(view.right, camera=view.right.camera.moved(home)),
        )
        for view in desk_views((turntable, desk, BODY))
    ]
    np.testing.assert_allclose(found(views).table, [0, 0, 1, 0], atol=2e-3)


def test_a_bare_table_is_refused():
    with pytest.raises(AnerfError, match="found no object"):
        found(desk_views((TABLE,)))


@pytest.mark.parametrize("masks", [0, 3, 7, 8, 13, 14])
def test_any_number_of_masks_gives_the_table_and_the_object_and_only_matches_give_weight(masks):
    solid = found(desk_views((TABLE, *CUP)), masks=masks, right=False)
    assert table_error(solid) < 5e-4
    assert holds(solid, (0, 0, 0.008), (0.025, 0, 0.025), (0.04, 0, 0.02)) == [True, True, False]
    # Training trusts it only by its weight, so it must have none where it has a lid on the cup.
    assert (solid.measured_share > 0.4) != holds(solid, IN_CUP)[0]
