"""A tiny capture of a ball, traced with numpy, and writers that share no code with the readers."""

import json
from dataclasses import dataclass, replace

import imageio.v3 as iio
import numpy as np

from anerf.capture.reading import find_capture, load_views
from anerf.cli.check import CheckConfig
from anerf.configs import load_config
from anerf.geometry.camera import Intrinsics, look_at

LENS = Intrinsics(130.0, 150.0, 50.3, 34.8, 97, 73)  # Odd sizes, off-centre, and pixels far from square.
CENTRED = Intrinsics(140.0, 140.0, 48.0, 36.0, 97, 73)  # All that the Blender layout can say.
CENTRE, RADIUS = np.array([0.01, -0.02, 0.05]), 0.06
PROJECTOR = np.array([0.03, 0.002, -0.001])
FLIP = np.diag([1.0, -1, -1, 1])
NAMES = ("1", "2", "4", "10", "11", "20")


@dataclass(frozen=True, eq=False)
class Shot:
    name: str
    lens: Intrinsics
    pose: np.ndarray
    on: np.ndarray
    off: np.ndarray
    mask: np.ndarray | None


def trace(pose, rays):
    """On, off and mask for camera-frame `rays`, without noise."""
    rays = rays / np.linalg.norm(rays, axis=-1, keepdims=True)
    centre = (CENTRE - pose[:3, 3]) @ pose[:3, :3]
    along = rays @ centre
    inside = RADIUS**2 - centre @ centre + along**2
    points = rays * (along - np.sqrt(inside.clip(0)))[..., None]
    shade = (0.4 - 0.6 * ((points - centre) * rays).sum(-1) / RADIUS) * (inside > 0)
    x, y, z = np.moveaxis(points - PROJECTOR, -1, 0)
    dots = (np.sin(45 * x / z) * np.sin(45 * y / z)) ** 2
    off = 0.02 + 0.3 * shade
    return off + 0.55 * shade * dots, off, inside > 0


def shoot(lens=LENS, rays=None, seed=0):
    random, shots = np.random.default_rng(seed), []
    for index, name in enumerate(NAMES):
        turn, lift = 2.4 * index, 0.2 + 0.12 * index
        direction = np.array([np.cos(turn) * np.cos(lift), np.sin(turn) * np.cos(lift), np.sin(lift)])
        pose = look_at(CENTRE + 0.4 * direction, CENTRE + random.normal(0, 0.004, 3))
        *images, mask = trace(pose, lens.unproject(lens.pixel_grid()) if rays is None else rays)
        on, off = (
            np.rint(255 * image + random.normal(0, 0.7, mask.shape)).astype(np.uint8) for image in images
        )
        shots.append(Shot(name, lens, pose, on, off, mask))
    return shots


def changed(shots, change, only=None):
    """`change` gives the fields to replace, in every shot or in the one named `only`."""
    return [replace(shot, **change(shot)) if only in (None, shot.name) else shot for shot in shots]


def scaled(pose, factor):
    return np.block([[pose[:3, :3], factor * pose[:3, 3:]], [pose[3]]])


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    is_deep_colour = image.dtype == np.uint16 and image.ndim == 3
    options = {"quality": 100} if path.suffix.lower() == ".jpg" else {}
    iio.imwrite(path, image, plugin="opencv" if is_deep_colour else "pillow", **options)


def write_realsense(scene, shots, suffix=".png", split="train"):
    for shot in shots:
        folder = scene / split / shot.name
        save(folder / f"img_ir_on{suffix}", shot.on)
        save(folder / f"img_ir_off{suffix}", shot.off)
        if shot.mask is not None:
            save(folder / "sam.png", shot.mask)
        np.save(folder / "trans.npy", scaled(shot.pose, 1000))
    np.save(scene.parent / "cam_intr.npy", shots[0].lens.matrix)
    np.save(scene.parent / "light_point.npy", 1000 * PROJECTOR)
    return scene


def write_blender(scene, shots):
    frames, offset = [], np.eye(4)
    offset[:3, 3] = PROJECTOR
    for shot in shots:
        folder = scene / "train" / shot.name
        save(folder / "ir_on.png", shot.on)
        save(folder / "ir_off.png", shot.off)
        save(folder / "depth.png", (shot.mask * (1 + 9 * np.arange(shot.lens.width))).astype(np.uint16))
        poses = {"transform_matrix": shot.pose @ FLIP, "transform_ir": shot.pose @ offset @ FLIP}
        frames.append({"file_path": f"./{shot.name}"} | {key: pose.tolist() for key, pose in poses.items()})
    fov = 2 * np.arctan(shots[0].lens.width / 2 / shots[0].lens.fx)
    (scene / "train/transforms.json").write_text(json.dumps({"camera_angle_x": fov, "frames": frames[::-1]}))
    return scene


def write_image_folders(scene, shots):
    for shot in shots:
        save(scene / f"images/{shot.name}.png", shot.off)
        save(scene / f"images_on/{shot.name}.tif", shot.on)
        save(scene / f"masks/{shot.name}.png.png", shot.mask)


def write_nerfstudio(scene, shots, **keys):
    write_image_folders(scene, shots)
    frames = [
        {
            "file_path": f"images/{shot.name}.png",
            "on_file_path": f".\\images_on\\{shot.name}.tif",
            "mask_path": f"masks/{shot.name}.png.png",
            "transform_matrix": (shot.pose @ FLIP).tolist(),
        }
        | (lens_keys(shot.lens) if shot.lens != shots[0].lens else {})
        for shot in reversed(shots)
    ]
    values = lens_keys(shots[0].lens) | {"projector_position": PROJECTOR.tolist(), "frames": frames} | keys
    (scene / "transforms.json").write_text(json.dumps(values, indent=1))
    return scene


def lens_keys(k):
    return {"fl_x": k.fx, "fl_y": k.fy, "cx": k.cx + 0.5, "cy": k.cy + 0.5, "w": k.width, "h": k.height}


def data_config(*overrides):
    return load_config(CheckConfig, "check", overrides).data


def load(scene, *overrides, downscale=1):
    capture = find_capture(scene, data_config(*overrides)) if overrides else find_capture(scene)
    return load_views(capture.splits["train"], downscale)


def assert_views_are(views, shots, tolerance=1e-6):
    assert [view.name for view in views] == [shot.name for shot in shots]
    for view, shot in zip(views, shots, strict=True):
        np.testing.assert_allclose(view.camera.intrinsics.matrix, shot.lens.matrix, atol=1e-9)
        np.testing.assert_allclose(view.camera.world_from_camera, shot.pose, atol=1e-9)
        np.testing.assert_allclose(view.projector.position, (shot.pose @ [*PROJECTOR, 1])[:3], atol=1e-9)
        np.testing.assert_allclose(view.projector.rotation, shot.pose[:3, :3], atol=1e-9)
        np.testing.assert_allclose(view.on, shot.on / 255, atol=tolerance)
        np.testing.assert_allclose(view.off, shot.off / 255, atol=tolerance)
        np.testing.assert_array_equal(view.mask, shot.mask)
        assert not view.saturated.any() and view.valid is None
