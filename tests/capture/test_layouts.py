"""Every layout and convention gives the views that were shot."""

import json
import shutil
import sys
from dataclasses import replace

import cv2
import imageio.v3 as iio
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation

from anerf import Capture
from anerf.capture.conventions import PoseConvention
from anerf.capture.reading import find_capture, load_views
from anerf.errors import AnerfError
from anerf.geometry.camera import Intrinsics
from anerf.runs.migration import FIRST_READING
from tests.capture.scenes import (
    CENTRED,
    FLIP,
    LENS,
    NAMES,
    PROJECTOR,
    assert_views_are,
    changed,
    data_config,
    load,
    save,
    scaled,
    shoot,
    trace,
    write_blender,
    write_image_folders,
    write_nerfstudio,
    write_realsense,
)

POSITION = f"data.projector.position={PROJECTOR.tolist()}"
COLMAP_KEYS = ("data.poses.units=0.25", POSITION)


def write_colmap(scene, shots, model="PINHOLE", coefficients=()):
    write_image_folders(scene, shots)
    sparse, k = scene / "sparse/0", shots[0].lens
    sparse.mkdir(parents=True)
    numbers = (k.width, k.height, k.fx, k.fy, k.cx + 0.5, k.cy + 0.5, *coefficients)
    (sparse / "cameras.txt").write_text(f"1 {model} {' '.join(map(str, numbers))}\n")
    lines = []
    for index, shot in enumerate(reversed(shots), 1):
        pose = np.linalg.inv(scaled(shot.pose, 4))
        numbers = (*Rotation.from_matrix(pose[:3, :3]).as_quat(scalar_first=True), *pose[:3, 3])
        lines.append(f"{index} {' '.join(map(str, numbers))} 1 {shot.name}.png\n\n")
    (sparse / "images.txt").write_text("".join(lines))
    (sparse / "points3D.txt").touch()
    return scene


def test_realsense_among_stray_files(scene, shots):
    for stray in (
        ".DS_Store",
        "train/.DS_Store",
        "train/notes.txt",
        "train/1/._img_ir_on.png",
        "val/Thumbs.db",
    ):
        (scene / stray).parent.mkdir(exist_ok=True)
        (scene / stray).write_bytes(b"\0junk")
    (scene / "train/previews").mkdir()
    assert_views_are(load(scene), shots)


def test_blender_uses_depth_only_as_a_mask(folder):
    shots = shoot(CENTRED)
    assert_views_are(load(write_blender(folder, shots)), shots)


@pytest.mark.parametrize(("ball", "around"), [(4000, 5500), (5499, 65535), (9000, 0)])
def test_a_far_backdrop_is_background_but_a_far_object_is_not(folder, ball, around):
    shots = shoot(CENTRED)
    write_blender(folder, shots)
    for shot in shots:
        save(folder / f"train/{shot.name}/depth.png", np.where(shot.mask, ball, around).astype(np.uint16))
    assert_views_are(load(folder), shots)


def test_an_older_run_keeps_its_backdrop_in_its_masks(folder):
    shots = shoot(CENTRED)
    write_blender(folder, shots)
    for shot in shots:
        save(folder / f"train/{shot.name}/depth.png", np.where(shot.mask, 4000, 6000).astype(np.uint16))
    former = [f"data.{key}={json.dumps(value)}" for key, value in FIRST_READING.items()]
    assert_views_are(load(folder, *former), [replace(shot, mask=np.ones_like(shot.mask)) for shot in shots])


def test_a_folder_of_recordings_says_to_name_one(tmp_path):
    (tmp_path / "scan.db3").touch()
    with pytest.raises(AnerfError, match=r"name one as data\.path, such as .*scan\.db3"):
        find_capture(tmp_path)


def tag_images(folder, tag, quarter_turns=0):
    for path in folder.glob("images*/*"):
        exif = Image.Exif()
        exif[274] = tag
        Image.fromarray(np.rot90(np.array(Image.open(path)), quarter_turns)).save(path, exif=exif)
    return folder


@pytest.mark.parametrize(("tag", "quarter_turns"), [(3, 2), (6, 1)])
def test_turned_images_are_put_upright_and_named(anerf, folder, shots, tag, quarter_turns):
    tag_images(write_nerfstudio(folder, shots[:2]), tag, quarter_turns)
    assert_views_are(load(folder), shots[:2])
    printed = anerf("check", f"data.path={folder}", "threads=1")
    assert "images/1.png" in printed and "data.orientation=stored" in printed


def test_a_calibration_for_the_stored_pixels(folder, shots):
    assert_views_are(load(tag_images(write_nerfstudio(folder / "size", shots), 6)), shots)
    with pytest.raises(AnerfError, match=r"quarter turn, so give data\.orientation=stored"):
        load(folder / "size", "data.orientation=upright")
    said = tag_images(write_nerfstudio(folder / "said", shots), 3)
    assert_views_are(load(said, "data.orientation=stored"), shots)
    pytest.importorskip("pycolmap")
    assert_views_are(load(tag_images(write_colmap(folder / "colmap", shots), 3), *COLMAP_KEYS), shots)


def test_nerfstudio_paths_need_no_extension(folder, shots):
    path = write_nerfstudio(folder, shots, val_filenames=["images/20"]) / "transforms.json"
    path.write_text(
        path.read_text().replace('.png"', '"').replace('.tif"', '"').replace('.png"', '.png.png"')
    )
    assert_views_are(load(folder), shots[:-1])


@pytest.mark.parametrize("rows", [3, 4])
def test_nerfstudios_own_turn_and_scale_are_undone(folder, shots, rows):
    applied = np.array([[1, 0, 0, 5], [0, 0, 1, -2], [0, -1, 0, 3], [0, 0, 0, 1]])
    saved = changed(shots, lambda shot: {"pose": scaled(applied @ scaled(shot.pose, 100), 0.3)})
    write_nerfstudio(folder, saved, applied_transform=applied[:rows].tolist(), applied_scale=0.3)
    assert_views_are(load(folder, "data.poses.units=cm"), shots)
    assert_views_are(load(folder, "data.undo_applied_transform=false"), saved)


def test_nerfstudio_with_a_camera_of_its_own_in_one_frame(folder, shots):
    mixed = [*shots[:-1], shoot(Intrinsics(100.0, 101.0, 30.0, 41.0, 64, 80))[-1]]
    views = load(write_nerfstudio(folder, mixed))
    assert_views_are(views, mixed)
    assert {view.projector.intrinsics for view in views} == {views[0].camera.intrinsics}


def test_nerfstudio_holds_out_listed_views(folder, shots):
    splits = find_capture(write_nerfstudio(folder, shots, val_filenames=["./images/4.png"])).splits
    assert [view.name for view in splits["val"]] == ["4"]
    assert [view.name for view in splits["train"]] == [name for name in NAMES if name != "4"]


def test_nerfstudio_may_declare_its_own_convention(folder, shots):
    written = changed(shots, lambda shot: {"pose": scaled(shot.pose, 100) @ FLIP})
    assert_views_are(load(write_nerfstudio(folder, written, poses={"axes": "opencv", "units": "cm"})), shots)


@pytest.mark.parametrize("binary", [False, True])
def test_colmap_with_a_scale(folder, shots, binary):
    pycolmap = pytest.importorskip("pycolmap")
    write_colmap(folder, shots)
    if binary:
        pycolmap.Reconstruction(folder / "sparse/0").write_binary(folder / "sparse")
        shutil.rmtree(folder / "sparse/0")
    assert_views_are(load(folder, *COLMAP_KEYS), shots)


@pytest.mark.parametrize("second_line", ["\n\n", "\n", "\n1.5 2.5 -1 7 8 -1 1 2 -1 3 4 -1\n"])
def test_colmap_text_keeps_every_view_whatever_its_name(folder, shots, second_line):
    pytest.importorskip("pycolmap")
    named = changed(shots, lambda shot: {"name": f"große Ansicht %20 {shot.name}"})
    path = write_colmap(folder, named) / "sparse/0/images.txt"
    lines = [
        "# Number of images: 6, mean",
        *path.read_text().strip().replace("\n\n", second_line).split("\n"),
    ]
    path.write_text("\n".join(lines), encoding="utf-8-sig", newline="\r\n")
    assert_views_are(load(folder, *COLMAP_KEYS), named)
    path.write_text("\n".join(lines[:-1]))
    with pytest.raises(AnerfError, match="lists 5 of its 6 images"):
        load(folder, *COLMAP_KEYS)


def test_colmap_counts_the_images_that_it_did_not_register(anerf, folder, shots):
    pytest.importorskip("pycolmap")
    write_image_folders(write_colmap(folder, shots[:4]), shots)
    printed = anerf("check", f"data.path={folder}", *COLMAP_KEYS)
    assert "4 train" in printed and "2 on images have no pose" in printed
    assert "images_on/11.tif, images_on/20.tif" in printed


def test_colmap_says_what_it_lacks(folder, shots, monkeypatch):
    write_colmap(folder, shots)
    with pytest.raises(AnerfError, match=r"no scale.*data\.poses\.units"):
        load(folder)
    with pytest.raises(AnerfError, match=r"data\.projector\.position"):
        load(folder, COLMAP_KEYS[0])
    monkeypatch.setitem(sys.modules, "pycolmap", None)
    with pytest.raises(AnerfError, match=r"anerf\[colmap\]"):
        load(folder, *COLMAP_KEYS)


def test_two_layouts_in_one_folder_need_a_choice(scene, shots):
    write_nerfstudio(scene, shots[:3])
    with pytest.raises(AnerfError, match=r"realsense and nerfstudio.*data\.layout"):
        load(scene)
    assert_views_are(load(scene, "data.layout=nerfstudio"), shots[:3])


@pytest.mark.parametrize(
    ("overrides", "rewrite"),
    [
        ("data.poses.direction=world_to_camera", np.linalg.inv),
        ("data.poses.axes=opengl", lambda pose: pose @ FLIP),
        ("data.poses.units=m", lambda pose: scaled(pose, 1e-3)),
        (
            "data.poses.direction=world_to_camera data.poses.axes=opengl data.poses.units=0.002",
            lambda pose: np.linalg.inv(scaled(pose, 0.5) @ FLIP),
        ),
    ],
)
def test_declared_conventions(folder, shots, overrides, rewrite):
    write_realsense(folder, changed(shots, lambda shot: {"pose": rewrite(shot.pose)}))
    assert_views_are(load(folder, *overrides.split()), shots)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.sampled_from(["camera_to_world", "world_to_camera"]),
    st.sampled_from(["opencv", "opengl"]),
    st.floats(1e-4, 10),
    st.lists(st.floats(-3, 3), min_size=6, max_size=6),
)
def test_any_convention_reads_back_what_it_writes(direction, axes, units, numbers):
    convention, pose = PoseConvention(direction, axes, units), np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_rotvec(numbers[:3]).as_matrix(), numbers[3:]
    np.testing.assert_allclose(convention.read(convention.from_ours(pose).tolist(), "pose"), pose, atol=1e-9)


@pytest.mark.parametrize("layout", ["nerfstudio", "fisheye", "colmap"])
def test_distortion_is_removed_and_what_it_leaves_empty_is_marked(folder, layout):
    lens = replace(LENS, cx=48.0, cy=36.0)
    pixels = lens.pixel_grid().reshape(-1, 1, 2)
    if layout == "fisheye":
        flat = cv2.fisheye.undistortPoints(pixels, lens.matrix, np.array([1.9, 0.1, 0, 0.2]))
    else:
        flat = cv2.undistortPoints(pixels, lens.matrix, np.array([1.5, 0.1, 0.02, -0.03]))
    shots = shoot(lens, np.insert(flat.reshape(lens.height, lens.width, 2), 2, 1, axis=-1))
    if layout == "colmap":
        pytest.importorskip("pycolmap")
        write_colmap(folder, shots, "OPENCV", (1.5, 0.1, 0.02, -0.03))
    elif layout == "fisheye":
        write_nerfstudio(folder, shots, camera_model="OPENCV_FISHEYE", k1=1.9, k2=0.1, k4=0.2)
    else:
        write_nerfstudio(folder, shots, k1=1.5, k2=0.1, p1=0.02, p2=-0.03)
    view = load(folder, *(COLMAP_KEYS if layout == "colmap" else ()))[0]
    on, _, mask = trace(shots[0].pose, lens.unproject(lens.pixel_grid()))
    inner = cv2.erode(mask.astype(np.uint8), np.ones((5, 5))) > 0
    before, after = (np.abs(image - on)[inner].mean() for image in (shots[0].on / 255, view.on))
    assert after < 0.6 * before
    assert view.mask.sum() == pytest.approx(mask.sum(), rel=0.01)
    assert view.valid[mask].all() and not view.valid[[0, -1]][:, [0, -1]].any()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"w": 194, "h": 146}, "97×73 but its intrinsics are for 194×146"),
        ({"fl_x": None}, "has no fl_x or camera_angle_x"),
        ({"fl_x": "1,5"}, "fl_x in .* must be a number"),
        ({"k4": 0.1}, "k4, which the camera model OPENCV lacks"),
        ({"camera_model": "EQUIRECTANGULAR"}, "camera model EQUIRECTANGULAR"),
        ({"projector_position": None}, "data.projector.position"),
        ({"poses": {"axis": "opencv"}}, "poses in .*unknown key axis"),
        ({"val_filenames": ["3.png"]}, "3.png, which no frame has"),
        ({"frames": []}, "no training views"),
        ({"frames": [{"file_path": "images/1.png"}]}, "has no on_file_path.*experiment=passive"),
    ],
)
def test_faults_in_transforms_are_named(folder, shots, keys, message):
    with pytest.raises(AnerfError, match=message):
        load(write_nerfstudio(folder, shots[:2], **keys))


def test_json_as_windows_saves_it_is_read_but_a_key_given_twice_is_not(folder, shots):
    path = write_nerfstudio(folder, shots) / "transforms.json"
    text = path.read_text()
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert_views_are(load(folder), shots)
    path.write_text(text.replace("{", '{"fl_x": 7,', 1))
    with pytest.raises(AnerfError, match="gives fl_x twice"):
        load(folder)


def test_views_in_folders_of_their_own_take_the_folders_names(scene, shots):
    frames = [
        {
            "file_path": f"train/{shot.name}/img_ir_off.png",
            "on_file_path": f"train/{shot.name}/img_ir_on.png",
            "transform_matrix": shot.pose.tolist(),
        }
        for shot in shots
    ]
    (scene / "transforms.json").write_text(json.dumps({"camera_angle_x": 0.7, "frames": frames}))
    assert tuple(view.name for view in load(scene, "data.layout=nerfstudio", POSITION)) == NAMES


def add_right_imager(scene, shots):
    for shot in shots:
        save(scene / f"train/{shot.name}/img_ir_right_on.png", shot.on[::-1])
        save(scene / f"train/{shot.name}/img_ir_right_off.png", shot.off[::-1])
    np.save(scene.parent / "right_point.npy", [55, 0, 0])


def assert_right_imagers_are(views, shots, has_off=True):
    for view, shot in zip(views, shots, strict=True):
        right = view.right
        np.testing.assert_allclose(right.camera.position, (shot.pose @ [0.055, 0, 0, 1])[:3], atol=1e-9)
        np.testing.assert_allclose(
            [right.on, right.off], [shot.on[::-1] / 255, has_off * shot.off[::-1] / 255], atol=1e-6
        )
        np.testing.assert_array_equal(right.projector.world_from_camera, view.projector.world_from_camera)
        assert (right.name, right.mask, right.has_off, view.has_off) == (view.name, None, has_off, has_off)


def test_realsense_with_a_right_imager(scene, shots):
    add_right_imager(scene, shots)
    assert_views_are(load(scene), shots)
    assert_right_imagers_are(load(scene), shots)
    assert load(scene)[0].projector_is_known and load(scene, "data.right=false")[0].right is None
    (scene.parent / "light_point.npy").unlink()
    view = load(scene)[0]
    np.testing.assert_allclose(
        view.projector.position, (view.camera.position + view.right.camera.position) / 2
    )
    assert not view.projector_is_known and load(scene, POSITION)[0].projector_is_known
    with pytest.raises(AnerfError, match=r"light_point\.npy is missing"):
        load(scene, "data.right=false")
    (scene / "train/4/img_ir_right_on.png").unlink()
    with pytest.raises(AnerfError, match=r"4/img_ir_right_on\.png is missing"):
        load(scene)
    (scene.parent / "right_point.npy").unlink()
    [finding] = find_capture(scene, data_config(POSITION)).findings
    assert "right_point.npy is missing" in finding.message and not finding.is_fault


def test_on_images_alone_pass_the_checks_but_serve_no_passive_run(anerf, scene, shots):
    add_right_imager(scene, shots)
    for path in scene.glob("train/*/*_off.png"):
        path.unlink()
    assert_right_imagers_are(load(scene), shots, has_off=False)
    assert "on images only" in anerf("check", f"data.path={scene}", "threads=1")
    with pytest.raises(AnerfError, match="no off image, and a passive run"):
        load_views(find_capture(scene, needs_on=False).views, 1)


@pytest.mark.parametrize("has_off", [True, False])
def test_arrays_and_nerfstudio_with_a_right_imager(folder, shots, has_off):
    on, off, poses = (np.array([getattr(shot, key) for shot in shots]) for key in ("on", "off", "pose"))
    images = {"on": on, "right_on": on[:, ::-1]} | (
        {"off": off, "right_off": off[:, ::-1]} if has_off else {}
    )
    Capture(**images, poses=poses, intrinsics=LENS.matrix, right_position=[0.055, 0, 0]).save(folder)
    assert_right_imagers_are(load(folder), shots, has_off)
    assert not load(folder)[0].projector_is_known and load(folder, POSITION)[0].projector_is_known
    with pytest.raises(AnerfError, match="right_position"):
        Capture(**images, intrinsics=LENS.matrix)


@pytest.mark.parametrize("write", [write_realsense, write_blender, write_nerfstudio, write_colmap])
def test_a_passive_run_needs_no_on_images_and_no_projector(folder, write):
    shots = shoot(CENTRED)
    write(folder, shots)
    for path in [
        *folder.rglob("*_on.png"),
        *folder.glob("images_on/*"),
        *folder.parent.glob("light_point.npy"),
    ]:
        path.unlink()
    ours = ("on_file_path", "projector_position", "transform_ir")
    for path in folder.rglob("transforms.json"):
        plain = json.loads(path.read_bytes(), object_hook=lambda d: {k: d[k] for k in d if k not in ours})
        path.write_text(json.dumps(plain))
    config = data_config(*["data.poses.units=0.25"] * (write is write_colmap))
    if write is write_colmap:
        pytest.importorskip("pycolmap")
    views = load_views(find_capture(folder, config, needs_on=False).views, 1)
    np.testing.assert_allclose([255 * view.off for view in views], [shot.off for shot in shots], atol=1e-3)
    with pytest.raises(AnerfError, match=r"light_point|transform_ir|experiment=passive|no projector"):
        find_capture(folder, config)


def test_nerfs_own_layout_has_alpha_for_a_mask(folder):
    image = np.full((16, 16, 4), 200, np.uint8)
    image[..., 3] = 0
    image[4:12, 4:12, 3], image[4, 4:12, 3] = 255, 51
    for split, count in (("train", 3), ("val", 1)):
        frames = [
            {"file_path": f"./{split}/r_{i}", "transform_matrix": np.eye(4).tolist()} for i in range(count)
        ]
        (folder / split).mkdir(parents=True)
        for frame in frames:
            iio.imwrite(folder / f"{frame['file_path']}.png", image)
        (folder / f"transforms_{split}.json").write_text(
            json.dumps({"camera_angle_x": 0.7, "frames": frames})
        )
    capture = find_capture(folder, needs_on=False)
    assert capture.layout == "nerf" and [len(views) for views in capture.splits.values()] == [3, 1, 0]
    view = load_views(capture.splits["val"], 1)[0]
    np.testing.assert_allclose([view.mask, view.off * 255 / 200], [image[..., 3] / 255] * 2, atol=1e-6)
    assert view.camera.rotation[2, 2] == -1 and view.camera.intrinsics.fx == pytest.approx(8 / np.tan(0.35))
    assert load_views(find_capture(folder, data_config("data.masks=false"), False).views, 1)[0].mask is None
    with pytest.raises(AnerfError, match="experiment=passive"):
        find_capture(folder)
