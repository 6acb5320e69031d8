"""Markers on a table under a projector's dots, drawn by homographies, and writers of recordings."""

import time
from functools import cache
from itertools import product

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from anerf import Capture
from anerf.geometry.camera import Intrinsics, look_at

LENS = Intrinsics(470.0, 474.0, 243.2, 176.6, 480, 360)
RIGHT, PROJECTOR, SIZE = np.array([0.05, 0, 0]), np.array([0.03, 0, 0]), 0.05
FINE = 3  # Samples across a pixel.


def rigid(turn=(0, 0, 0), shift=(0, 0, 0)):
    return np.vstack([np.column_stack([Rotation.from_rotvec(turn).as_matrix(), shift]), [0, 0, 0, 1]])


def ring(count, radius, height, start=0.0):
    turns = start + 2 * np.pi * np.arange(count) / count
    return np.column_stack([radius * np.cos(turns), radius * np.sin(turns), np.full(count, height)])


POSES = np.array(
    [look_at(eye * [1, 1, 1 + i % 3 / 9], np.zeros(3)) for i, eye in enumerate(ring(6, 0.22, 0.27))]
)


@cache
def paper(dictionary, number):
    """The albedo of a marker with its white border, and the width of that in sides of the black square."""
    codes = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, f"DICT_{dictionary}"))
    cells = np.pad(cv2.aruco.generateImageMarker(codes, number, codes.markerSize + 2), 1, constant_values=255)
    return np.float32(0.08 + 0.8 * cells / 255), len(cells) / (len(cells) - 2)


def marker(number, pose, dictionary="6X6_250", size=SIZE):
    albedo, width = paper(dictionary, number)
    return albedo, pose, size * width


def scattered(dictionary="6X6_250"):
    return [
        marker(3 + i, rigid([0, 0, 2.0 * i], at), dictionary) for i, at in enumerate(ring(6, 0.095, 0, 0.3))
    ]


def picture(pose, sheets, offset=np.zeros(3), room=0.35, dots=0.5, smear=1, seed=0):  # noqa: B008
    """`sheets` are (albedo, pose, width). A smear blurs the scene but not the dots, as in a moving camera."""
    fine = LENS.resized(FINE)
    projection = fine.matrix @ np.linalg.inv(pose @ rigid(shift=offset))[:3]
    canvas = np.full((fine.height, fine.width), 0.4, np.float32)
    for albedo, sheet, width in sheets:
        step, middle = width / albedo.shape[1], (np.array(albedo.shape) - 1) / 2
        placed = np.array([[step, 0, -step * middle[1]], [0, -step, step * middle[0]], [0, 0, 0], [0, 0, 1]])
        size = canvas.shape[::-1]
        cv2.warpPerspective(
            albedo, projection @ sheet @ placed, size, canvas, cv2.INTER_NEAREST, cv2.BORDER_TRANSPARENT
        )
    scene = cv2.blur(
        cv2.resize(canvas, None, fx=1 / FINE, fy=1 / FINE, interpolation=cv2.INTER_AREA), (smear, 1)
    )
    on_table = [
        LENS.matrix @ np.linalg.inv(pose @ rigid(shift=at))[:3, [0, 1, 3]] for at in (offset, PROJECTOR)
    ]
    pattern = np.zeros_like(scene)
    pattern[::12, ::7] = pattern[6::12, 3::7] = 5
    pattern = cv2.GaussianBlur(pattern, (0, 0), 0.9)
    light = room + dots * cv2.warpPerspective(
        pattern, on_table[0] @ np.linalg.inv(on_table[1]), scene.shape[::-1]
    )
    # The curve makes white bleed into black.
    image = 255 * cv2.GaussianBlur(scene * light, (0, 0), 0.6) ** 0.8
    return (
        np.rint(image + np.random.default_rng(seed).standard_normal(image.shape, np.float32))
        .clip(0, 255)
        .astype("u1")
    )


def stereo(pose, sheets, **options):
    return [picture(pose, sheets, offset, **options) for offset in (np.zeros(3), RIGHT)]


def as_capture(pairs):
    left, right = zip(*pairs, strict=True)
    return Capture(on=left, right_on=right, right_position=RIGHT, intrinsics=LENS.matrix)


def pose_errors_mm(views, truth):
    """Of the cameras and of what they face, after a rigid alignment."""
    ends = np.array([[0, 0, 0, 1], [0, 0, 0.35, 1], [0.1, 0, 0.35, 1]]).T
    found = np.array([view.camera.world_from_camera for view in views])
    first, second = (
        (poses @ ends)[:, :3].swapaxes(1, 2).reshape(-1, 3) for poses in (found, np.array(truth))
    )
    first, second = first - first.mean(0), second - second.mean(0)
    return 1000 * np.linalg.norm(Rotation.align_vectors(second, first)[0].apply(first) - second, axis=1)


def record(path, pairs, imagers=(1, 2), stream="infrared", form="y8"):
    """Through the SDK's software device, which needs no camera."""
    rs = pytest.importorskip("pyrealsense2")
    device, lens, profiles = rs.software_device(), rs.intrinsics(), []
    sensor, depth = device.add_sensor("Stereo Module"), 1 if form == "y8" else 2
    lens.width, lens.height, lens.fx, lens.fy = LENS.width, LENS.height, LENS.fx, LENS.fy
    lens.ppx, lens.ppy, lens.model = LENS.cx, LENS.cy, rs.distortion.brown_conrady
    for index in imagers:
        video = rs.video_stream()
        video.type, video.fmt, video.bpp = getattr(rs.stream, stream), getattr(rs.format, form), depth
        video.index, video.uid, video.fps = index, index, 30
        video.width, video.height, video.intrinsics = LENS.width, LENS.height, lens
        profiles.append(sensor.add_video_stream(video))
    if len(profiles) == 2:
        right_from_left = rs.extrinsics()
        right_from_left.rotation, right_from_left.translation = np.eye(3).ravel().tolist(), (-RIGHT).tolist()
        profiles[0].register_extrinsics_to(profiles[1], right_from_left)
    recorder = rs.recorder(str(path), device)
    sensor.open(profiles)
    sensor.start(lambda frame: None)
    for number, pair in enumerate(pairs):
        for profile, image in zip(profiles, pair, strict=False):
            frame = rs.software_video_frame()
            frame.pixels, frame.stride, frame.bpp = image.astype(f"u{depth}"), depth * LENS.width, depth
            frame.profile, frame.frame_number = profile.as_video_stream_profile(), number + 1
            frame.timestamp, frame.domain = 1000 * (number + 1) / 30, rs.timestamp_domain.hardware_clock
            sensor.on_video_frame(frame)
        time.sleep(0.02)
    time.sleep(0.3)  # The recorder writes on a thread of its own.
    sensor.stop()
    sensor.close()
    del recorder
    return path


def record_with_ros(path, pairs, tx=-1, camera="/camera", compressed=False, info=True):
    """As realsense-ros publishes them, and then a further minute of colour. None is a dropped frame."""
    from rosbags import rosbag1, rosbag2
    from rosbags.typesys import Stores, get_typestore

    is_ros1, links = path.suffix == ".bag", {}
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_JAZZY)
    storage = rosbag2.StoragePlugin.MCAP if "mcap" in path.name else rosbag2.StoragePlugin.SQLITE3

    def send(topic, tick, kind, *fields):
        kind, late = f"sensor_msgs/msg/{kind}", 50_000_000 * ("2" in topic)  # Later than the next left frame.
        stamp = store.types["builtin_interfaces/msg/Time"](*divmod(10**18 + tick * 10**9 // 30, 10**9))
        message = store.types[kind](store.types["std_msgs/msg/Header"](*[0] * is_ros1, stamp, ""), *fields)
        links[topic] = links.get(topic) or bag.add_connection(topic, kind, typestore=store)
        data = (store.serialize_ros1 if is_ros1 else store.serialize_cdr)(message, kind)
        bag.write(links[topic], 10**9 * stamp.sec + stamp.nanosec + late, data)

    with rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=9, storage_plugin=storage) as bag:
        for tick, pair in enumerate(pairs):
            for name, (side, image) in product(camera.split(), enumerate(pair)):
                if image is None:
                    continue
                topic, size = f"{name}/infra{side + 1}", image.shape
                if compressed:
                    png = cv2.imencode(".png", image)[1].ravel()
                    send(
                        f"{topic}/image_rect_raw/compressed",
                        tick,
                        "CompressedImage",
                        "mono8; png compressed ",
                        png,
                    )
                else:
                    rows = np.pad(image, [(0, 0), (0, 16)])
                    send(
                        f"{topic}/image_rect_raw",
                        tick,
                        "Image",
                        *size,
                        "mono8",
                        0,
                        rows.shape[1],
                        rows.ravel(),
                    )
                projection = np.column_stack([LENS.matrix, tx * side * LENS.fx * RIGHT])
                matrices = (each.ravel() for each in (np.zeros(5), LENS.matrix, np.eye(3), projection))
                whole = store.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
                if info:
                    lens = (LENS.height, LENS.width, "plumb_bob", *matrices, 0, 0, whole)
                    send(f"{topic}/camera_info", tick, "CameraInfo", *lens)
        send("/camera/color/image_raw", len(pairs) + 1800, "Image", 1, 1, "rgb8", 0, 3, np.zeros(3, "u1"))
    return path
