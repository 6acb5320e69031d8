"""Markers give true poses at true scale, and what would mislead is left out and named."""

import json
import re
import shlex
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from anerf.capture import images
from anerf.capture.markers.detection import SQUARE, Family, cells_of, detect, find_family, to_picture
from anerf.capture.markers.edges import fit_outlines
from anerf.capture.markers.sheet import FAMILY
from anerf.capture.of_run import capture_to_train_on, keep_with_run
from anerf.capture.reading import find_capture, load_views
from anerf.errors import AnerfError
from anerf.geometry.camera import Camera
from tests.capture.desk import (
    LENS,
    POSES,
    PROJECTOR,
    SIZE,
    as_capture,
    marker,
    picture,
    pose_errors_mm,
    rigid,
    scattered,
    stereo,
)
from tests.capture.scenes import data_config, save

MONO = ("data.right=false", f"data.projector.position={PROJECTOR.tolist()}")
SIX = Family("6X6_1000")


@pytest.fixture
def read(folder):
    def run(pairs, *overrides):
        if not folder.exists():
            as_capture(pairs).save(folder)
        return find_capture(folder, data_config(*overrides))

    return run


def said(capture):
    return "\n".join(map(str, capture.findings))


@pytest.mark.parametrize(
    ("drawn", "found"),
    [
        ("4X4_50", "4X4_1000"),
        ("5X5_100", "5X5_1000"),
        ("7X7_50", "7X7_1000"),
        *((name, name) for name in ("ARUCO_ORIGINAL", "APRILTAG_16h5", "APRILTAG_25h9", "APRILTAG_36h11")),
    ],
)
def test_the_dictionary_is_found(drawn, found):
    assert find_family([to_picture(picture(POSES[2], scattered(drawn)))]) == Family(found)


@pytest.mark.parametrize(("room", "dots"), [(0.35, 0), (0.35, 0.5)])
def test_corners_are_pulled_neither_by_dots_nor_by_bleeding(room, dots):
    sheets, misses, growth = scattered(), [], []
    for pose in POSES[:2]:
        image = to_picture(picture(pose, sheets, room=room, dots=dots))
        for number, outline in fit_outlines(image, SIX, detect(image, SIX)[0]).items():
            sheet = sheets[number - 3][1]
            true = Camera(LENS, pose).project(SIZE * SQUARE @ sheet[:3, :2].T + sheet[:3, 3])[0]
            misses.append(np.linalg.norm(outline.corners - true, axis=1).mean())
            growth.append(np.linalg.norm(outline.corners.std(0)) / np.linalg.norm(true.std(0)) - 1)
    assert len(misses) >= 10 and np.mean(misses) < 0.04 + 0.25 * dots and abs(np.mean(growth)) < 1e-3


def test_another_marker_is_not_fitted_in_a_markers_place(desk):
    image = to_picture(desk[0][0])
    corners = detect(image, SIX)[0]
    assert len(corners) == 6 and not fit_outlines(image, SIX, {3: corners[3] + [90, 0], 9: corners[4]})


def test_two_imagers_give_the_scale_and_the_markers_the_world(read, desk, monkeypatch):
    decoded, decode = [], images.read_channels
    monkeypatch.setattr(
        images, "read_channels", lambda path, *rest: decoded.append(path) or decode(path, *rest)
    )
    capture = read(desk)
    views = load_views(capture.views, 2)
    assert len(decoded) == len(set(decoded)) == 12 and not capture.findings
    assert pose_errors_mm(views, POSES).max() < 0.4 and capture.found.size == pytest.approx(SIZE, rel=1e-3)
    np.testing.assert_allclose([view.camera.position[2] for view in views], POSES[:, 2, 3], atol=4e-4)
    for view in views:
        np.testing.assert_allclose(
            (view.right.camera.position - view.camera.position) @ view.camera.rotation,
            [0.05, 0, 0],
            atol=1e-9,
        )
    assert read(desk).found == capture.found


def test_one_imager_needs_the_size_and_two_check_it(read, desk):
    with pytest.raises(AnerfError, match=r"data\.markers\.size"):
        read(desk, *MONO)
    assert pose_errors_mm(read(desk, *MONO, f"data.markers.size={SIZE}").views, POSES).max() < 0.5
    assert pose_errors_mm(read(desk, *MONO, f"data.markers.size={1.01 * SIZE}").views, POSES).max() > 2
    both = read(desk, "data.markers.size=0.047")
    assert pose_errors_mm(both.views, POSES).max() < 0.4 and "but data.markers.size is 47.00 mm" in said(both)


def test_a_realsense_folder_without_poses(folder, desk):
    for index, (left, right) in enumerate(desk):
        split = folder / ("val" if index == 5 else "train")
        save(split / f"{index}/img_ir_on.png", left)
        save(split / f"{index}/img_ir_right_on.png", right)
    np.save(folder.parent / "cam_intr.npy", LENS.matrix)
    np.save(folder.parent / "right_point.npy", [50, 0, 0])
    capture = find_capture(folder)
    assert len(capture.splits["val"]) == 1 and pose_errors_mm(capture.views, POSES).max() < 0.4


def test_markers_that_are_raised_tilted_or_of_another_size_do_no_harm(read):
    sheets = scattered()
    sheets[1] = marker(4, sheets[1][1] @ rigid([0.25, 0, 0], [0, 0, 0.015]))
    sheets[3] = marker(6, sheets[3][1] @ rigid(shift=[0, 0, 0.002]))
    sheets[4] = marker(7, sheets[4][1], size=1.1 * SIZE)
    capture = read([stereo(pose, sheets) for pose in POSES])
    assert pose_errors_mm(capture.views, POSES).max() < 0.6
    np.testing.assert_allclose([view.camera.position[2] for view in capture.views], POSES[:, 2, 3], atol=1e-3)


def test_what_misleads_is_left_out_and_named(read, desk):
    sheets, pairs = scattered(), list(desk)
    pairs[1] = stereo(
        POSES[1], [(sheets[0][0], sheets[0][1] @ rigid(shift=[0.004, 0, 0]), sheets[0][2]), *sheets[1:]]
    )
    pairs[2] = stereo(POSES[2], [*sheets, marker(8, np.eye(4))])
    pairs += [stereo(POSES[0], []), stereo(POSES[0], [marker(40, np.eye(4))])]
    capture = read(pairs)
    assert pose_errors_mm(capture.views, POSES).max() < 0.5
    for line in (
        "train/6 (left out): no marker shows",
        "train/7 (left out): no marker is shared",
        "8 are there twice",
    ):
        assert line in said(capture)


def test_a_turntable_with_markers_on_it_and_beside_it(read):
    turns = [rigid([0, 0, turn]) for turn in np.arange(6)]
    carried = [
        marker(i, rigid(shift=[0.048 * x, 0.048 * y, 0]))
        for i, (x, y) in enumerate([(1, 0), (-1, 0.7), (-1, -0.7)])
    ]
    beside = [
        marker(10 + i, rigid(shift=[x, y, 0]))
        for i, (x, y) in enumerate([(-0.16, 0), (-0.14, 0.08), (-0.14, -0.08), (-0.07, 0.14)])
    ]
    capture = read(
        [stereo(POSES[0], [*beside, *((a, turn @ pose, w) for a, pose, w in carried)]) for turn in turns]
    )
    assert pose_errors_mm(capture.views, np.linalg.inv(turns) @ POSES[0]).max() < 1
    assert "stay still" in said(capture)


def test_a_charuco_board(read):
    board = cv2.aruco.CharucoBoard(
        (4, 4), 0.06, 0.042, cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    )
    sheet = (np.float32(0.08 + 0.8 * board.generateImage((480, 480)) / 255), np.eye(4), 0.24)
    capture = read([stereo(pose, [sheet]) for pose in POSES[:4]])
    assert pose_errors_mm(capture.views, POSES[:4]).max() < 0.6


def grid(cells, crossings=False):
    """Squares of 50 mm. With `crossings`, black squares touch their corners, as on Kalibr's AprilGrid."""
    page = np.ones((36 + 3 * 156,) * 2, np.float32)
    for row, column in np.ndindex(4, 4):
        corner = page[156 * row :, 156 * column :]
        corner[:36, :36] = not crossings
        if row < 3 and column < 3:
            square = np.float32(cells(3 * row + column))
            corner[36:156, 36:156] = cv2.resize(square, (120, 120), interpolation=cv2.INTER_NEAREST_EXACT)
    return [(0.08 + 0.8 * np.pad(page, 20, constant_values=1), np.eye(4), SIZE * (len(page) + 40) / 120)]


TAGS = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_APRILTAG_36h11)


@pytest.mark.parametrize(
    ("sheets", "family"),
    [
        (
            grid(lambda i: cv2.aruco.generateImageMarker(TAGS, i, 10, borderBits=2) > 0, crossings=True),
            "APRILTAG_36h11 with a double border",
        ),
        ([(0.96 - albedo, *rest) for albedo, *rest in scattered("4X4_50")], "4X4_1000, inverted"),
    ],
)
def test_the_border_and_the_colours_are_found(read, sheets, family):
    capture = read([stereo(pose, sheets) for pose in POSES[:4]])
    assert capture.found.dictionary == family and capture.found.size == pytest.approx(SIZE, rel=3e-3)
    assert pose_errors_mm(capture.views, POSES[:4]).max() < 0.6


def test_a_square_is_not_taken_for_a_marker_with_fewer_cells():
    codes = np.random.default_rng(10).integers(0, 2, (9, 5, 5))
    image = to_picture(picture(POSES[2], grid(lambda i: np.pad(codes[i], 1)), dots=0))
    assert detect(image, Family("4X4_1000"))[0]  # The detector alone is fooled.
    assert find_family([image]) is None


def test_a_large_photograph_gives_as_many_markers_as_a_small_one():
    small = to_picture(picture(POSES[2], scattered(), dots=0))
    large = cv2.resize(small, None, fx=8, fy=8, interpolation=cv2.INTER_CUBIC)
    # Paper is never quite flat: its edges wave by a pixel of the large photograph.
    columns, rows = np.meshgrid(*(np.arange(size, dtype=np.float32) for size in large.shape[::-1]))
    large = cv2.remap(
        large, columns + 0.8 * np.sin(rows / 9), rows + 0.8 * np.sin(columns / 9), cv2.INTER_LINEAR
    )
    assert find_family([large]) == SIX
    coarse, fine = (fit_outlines(image, SIX, detect(image, SIX)[0]) for image in (small, large))
    assert len(coarse) == 6 and fine.keys() == coarse.keys()
    for number, outline in fine.items():
        np.testing.assert_allclose((outline.corners - 3.5) / 8, coarse[number].corners, atol=0.15)


def test_markers_of_twenty_pixels_serve_and_smaller_ones_are_called_so(read, folder):
    def pairs(size):
        sheets = [marker(i, pose, "APRILTAG_36h11", size) for i, (_, pose, _) in enumerate(scattered())]
        return [stereo(pose, sheets, dots=0.1) for pose in POSES]

    assert pose_errors_mm(read(pairs(0.017)).views, POSES).max() < 2
    shutil.rmtree(folder)
    with pytest.raises(AnerfError, match="too small"):
        read(pairs(0.007))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda pairs: [[image[:, ::-1] for image in pair] for pair in pairs], "are mirrored"),
        (
            lambda pairs: [[image[:, ::-1] * 0 + 9 for image in pair] for pair in pairs],
            "shows no ArUco.*anerf markers",
        ),
        (lambda pairs: [[pair[0]] * 2 for pair in pairs], "do not give the markers' size"),
        (lambda pairs: [pairs[0]] * 3, "too few markers"),
        (lambda pairs: [pair[::-1] for pair in pairs], "left and right are not swapped"),
    ],
)
def test_hopeless_captures(read, desk, spoil, message):
    with pytest.raises(AnerfError, match=message):
        read(spoil(desk[:3]))


def test_a_run_keeps_its_poses_once_it_has_a_checkpoint(read, desk, folder, tmp_path):
    capture, config = read(desk), data_config()
    other = {
        label: (rigid(shift=[1, 0, 0]) @ pose).tolist()
        for label, pose in capture.found.world_from_camera.items()
    }
    kept = replace(capture.found, world_from_camera=other)
    keep_with_run(tmp_path, replace(capture, found=kept), config)
    assert capture_to_train_on(tmp_path, folder, config, True).found == capture.found
    (tmp_path / "checkpoint.pt").touch()
    resumed = capture_to_train_on(tmp_path, folder, config, True)
    assert [view.camera.world_from_camera.tolist() for view in resumed.views] == list(other.values())
    assert json.loads((tmp_path / "marker_poses.json").read_bytes())["dictionary"] == "6X6_1000"


@pytest.mark.parametrize("size", [0.047, 0.02])
def test_the_sheet_is_true_to_size_and_fits_a4_and_letter(anerf, tmp_path, size):
    assert "for a further sheet" in anerf("markers", "out=a, b.pdf", f"size={size}", "first=5")
    pdf, mm = (tmp_path / "a, b.pdf").read_bytes(), 25.4 / 72
    width, height = mm * np.array(re.search(rb"/MediaBox \[ 0 0 (\S+) (\S+)", pdf).groups(), float)
    assert width < 210.01 and height < 279.4
    drawing = zlib.decompress(re.search(rb"stream\n(.*?)endstream", pdf, re.DOTALL)[1])
    cell = rb"\s+".join([rb"(\S+) (\S+) m", *[rb"(\S+) (\S+) l"] * 3, b"h"])
    cells = mm * np.array(re.findall(cell, drawing)[1:], float).reshape(-1, 4, 2) * [1, -1] + [0, height]
    assert cells.min() > 10 and (cells.max((0, 1)) < [width - 10, height - 10]).all()
    page = np.full((1116, 840), 255, np.uint8)  # Four pixels a millimetre.
    for corners in cells:
        cv2.fillConvexPoly(page, np.rint(4 * corners).astype(int), 0)
    assert find_family([page]) == FAMILY and set(range(5, 17)) <= detect(page, FAMILY)[0].keys()
    first = cells[: np.count_nonzero(~cells_of(FAMILY, 5))]
    np.testing.assert_allclose(np.ptp(first, axis=(0, 1)), 1000 * size, atol=0.01)


@pytest.mark.parametrize("override", ["size=50", "first=586", "out=sheet.png"])
def test_impossible_sheets(anerf, override):
    assert override.partition("=")[0] + "=" in anerf("markers", override, fails=True)


def test_a_sheet_replaces_only_itself_and_its_hint_names_another_file(anerf):
    Path("thesis.pdf").write_bytes(b"%PDF mine")
    assert "give another out=" in anerf("markers", "out=thesis.pdf", fails=True)
    said = anerf("markers", "out=a b.pdf")
    first = Path("a b.pdf").read_bytes()
    assert anerf("markers", "out=a b.pdf") == said
    assert "give another out=" in anerf("markers", "out=a b.pdf", "first=12", fails=True)
    assert "a b-24.pdf" in anerf(*shlex.split(said.splitlines()[-1])[1:])
    assert (Path("a b.pdf").read_bytes(), Path("thesis.pdf").read_bytes()) == (first, b"%PDF mine")
