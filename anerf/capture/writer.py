"""Writes captures in the authors' two layouts."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import imageio.v3 as iio
import numpy as np
from jaxtyping import Bool, Float, UInt, UInt8

from anerf.capture.images import BACKDROP_MM
from anerf.errors import require
from anerf.geometry.camera import OPENGL_FROM_OPENCV, Camera, Intrinsics
from anerf.runs.files import atomic_path

MM_PER_METRE = 1000


@dataclass(frozen=True, eq=False)
class RecordedView:
    """One view as a sensor gives it. Poses have OpenCV axes; lengths are in metres."""

    camera: Camera
    world_from_projector: Float[np.ndarray, "4 4"]
    on: UInt8[np.ndarray, "height width"]
    off: UInt8[np.ndarray, "height width"]
    mask: Bool[np.ndarray, "height width"]  # Saved by the RealSense layout.
    depth: Float[np.ndarray, "height width"]  # Saved by the Blender layout: z, and 0 for background.
    right_on: UInt8[np.ndarray, "height width"] | None = None  # The right imager, in the RealSense layout.
    right_off: UInt8[np.ndarray, "height width"] | None = None


def write_realsense_split(
    folder: Path, views: Iterable[RecordedView], *, off: bool = True, poses: bool = True, masks: bool = True
) -> None:
    """The rig's calibration goes beside the scene: `write_realsense_calibration`.

    Off images, poses and masks can be left out, as a hand-held camera gives none of them.
    """
    for index, view in enumerate(views):
        view_folder = folder / str(index)
        view_folder.mkdir(parents=True)
        images = {
            "img_ir_on": view.on,
            "img_ir_off": view.off if off else None,
            "img_ir_right_on": view.right_on,
            "img_ir_right_off": view.right_off if off else None,
            "sam": view.mask.astype(np.uint8) * 255 if masks else None,
        }
        for name, image in images.items():
            if image is not None:
                _write_png(view_folder / f"{name}.png", image)
        if poses:
            pose = view.camera.world_from_camera.copy()
            pose[:3, 3] *= MM_PER_METRE
            np.save(view_folder / "trans.npy", pose)


def write_blender_split(
    folder: Path, views: Iterable[RecordedView], further_emitters: Sequence[list[float]] = ()
) -> None:
    """The views must share one camera, with square pixels and a central principal point."""
    frames = []
    for index, view in enumerate(views):
        view_folder = folder / f"r_{index}"
        view_folder.mkdir(parents=True)
        depth = np.rint(view.depth * MM_PER_METRE)
        require(
            depth.max() < 2**16,
            f"depth.png holds at most 65 m, not {view.depth.max():.0f}: use the RealSense layout",
        )
        _write_png(view_folder / "ir_on.png", view.on)
        _write_png(view_folder / "ir_off.png", view.off)
        _write_png(view_folder / "depth.png", depth.astype(np.uint16))
        if depth.max() >= BACKDROP_MM:
            _write_png(view_folder / "mask.png", view.mask.astype(np.uint8) * 255)
        frames.append(
            {
                "file_path": f"./{view_folder.name}",
                "transform_matrix": (view.camera.world_from_camera @ OPENGL_FROM_OPENCV).tolist(),
                "transform_ir": (view.world_from_projector @ OPENGL_FROM_OPENCV).tolist(),
            }
        )
        lens = view.camera.intrinsics
    if frames:
        transforms = {"camera_angle_x": 2 * np.arctan(lens.width / 2 / lens.fx), "frames": frames}
        transforms |= {"further_emitters": further_emitters} if further_emitters else {}
        (folder / "transforms.json").write_text(json.dumps(transforms, indent=1) + "\n")


def check_realsense_calibration(
    folder: Path,
    intrinsics: Intrinsics,
    projector_position: Float[np.ndarray, "*emitters 3"],
    right_position: Float[np.ndarray, "3"] | None = None,
) -> bool:
    """Whether `folder` has this calibration already. Refuses another: the scenes there depend on it."""
    files = _calibration_files(folder, intrinsics, projector_position, right_position)
    for path, values in files.items():
        require(
            not path.exists() or _holds(path, values),
            f"{path} describes another rig, and every scene in {folder} shares it: "
            "put this scene in another folder",
        )
    return all(path.exists() for path in files)


def write_realsense_calibration(
    folder: Path,
    intrinsics: Intrinsics,
    projector_position: Float[np.ndarray, "*emitters 3"],
    right_position: Float[np.ndarray, "3"] | None = None,
) -> None:
    """`folder` is the scene's parent, and the positions are in the left camera's frame."""
    check_realsense_calibration(folder, intrinsics, projector_position, right_position)
    for path, values in _calibration_files(folder, intrinsics, projector_position, right_position).items():
        if not path.exists():
            with atomic_path(path) as partial:
                np.save(partial, values)


def _calibration_files(
    folder: Path,
    intrinsics: Intrinsics,
    projector_position: Float[np.ndarray, "*emitters 3"],
    right_position: Float[np.ndarray, "3"] | None,
) -> dict[Path, Float[np.ndarray, "..."]]:
    positions = {"light_point.npy": projector_position, "right_point.npy": right_position}
    return {folder / "cam_intr.npy": intrinsics.matrix} | {
        folder / name: position * MM_PER_METRE for name, position in positions.items() if position is not None
    }


def _holds(path: Path, values: Float[np.ndarray, "..."]) -> bool:
    try:
        return np.allclose(np.load(path).reshape(values.shape), values, rtol=0, atol=1e-6)
    except (EOFError, TypeError, ValueError):
        return False


def _write_png(path: Path, image: UInt[np.ndarray, "height width"]) -> None:
    iio.imwrite(path, image, compress_level=1)  # Noise hardly compresses, however long one tries.
