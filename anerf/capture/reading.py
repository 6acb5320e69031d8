"""From a folder or a recording to views: recognise the layout, check the files, and decode them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from os.path import relpath
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Shaped

from anerf.adjustment.optics import Optics
from anerf.capture.config import Layout, Orientation, ReadingConfig
from anerf.capture.decoding import image_size, is_stored_turned
from anerf.capture.distortion import Undistortion
from anerf.capture.images import Sensor, block_mean, read_alpha, read_depth_as_mask, read_intensity, read_mask
from anerf.capture.layouts import blender, colmap, nerf, nerfstudio, realsense
from anerf.capture.limits import MAX_LOADED_PIXELS, MAX_VIEWS
from anerf.capture.parallel import on_threads
from anerf.capture.posing.placing import placed
from anerf.capture.posing.poses import FoundRig
from anerf.capture.projector import with_projector
from anerf.capture.recording.frames import Frames
from anerf.capture.recording.reading import is_recording, read_recording
from anerf.capture.refined import read_calibration
from anerf.capture.types import CaptureFiles, View, ViewFiles
from anerf.errors import AnerfError, require
from anerf.findings import Finding

_READERS = {
    "realsense": realsense,
    "blender": blender,
    "nerfstudio": nerfstudio,
    "colmap": colmap,
    "nerf": nerf,
}
_ONE_CAMERA: tuple[Layout, ...] = ("realsense", "blender")


def find_capture(
    path: Path,
    config: ReadingConfig | None = None,
    needs_on: bool = True,
    frames: Frames | None = None,
    found: FoundRig | None = None,
) -> CaptureFiles:
    """Of a folder with poses, reads calibration and image headers only.

    A recording is played, and poses are sought, unless its `frames` and the rig that was `found` are given.
    """
    path, config = path.resolve(), config or ReadingConfig()
    refined = read_calibration(config.calibration) if config.calibration else None
    if refined:
        stored: dict[str, Any] = {
            "position": refined.projector_position,
            "further_emitters": refined.further_emitters,
        }
        typed = {key: value for key, value in vars(config.projector).items() if value is not None}
        config = replace(config, projector=replace(config.projector, **stored | typed))
    if is_recording(path) or (frames is not None and not path.exists()):
        capture = read_recording(path, config, frames)
    else:
        capture = _read_folder(path, config, needs_on)
    # There is one pattern, so there is one projector, even where each view has a camera of its own.
    projector_lens = capture.splits["train"][0].projector.intrinsics

    def configured(view: ViewFiles) -> ViewFiles:
        projector = replace(view.projector, intrinsics=projector_lens)
        return with_projector(view.with_fields(projector=projector, needs_on=needs_on), config.projector)

    capture = replace(capture.with_each(configured), optics=refined.optics if refined else Optics())
    if not capture.has_poses:
        capture = placed(capture, config.markers.size, found if capture.frames is frames else None)
    if refined:
        capture = replace(
            capture, splits=capture.splits | {"train": refined.applied_to(capture.splits["train"])}
        )
    return capture.with_each(lambda view: view.through(capture.optics))


def captures_in(folder: Path, depth: int = 3) -> list[Path]:
    """`folder` if it is a capture, or else those within it, down to `depth` levels."""
    if any(reader.recognises(folder) for reader in _READERS.values()):
        return [folder]
    inner = sorted(folder.glob("[!.]*/")) if depth else []
    return [capture for path in inner for capture in captures_in(path, depth - 1)]


def load_views(views: Sequence[ViewFiles], downscale: int) -> list[View]:
    lenses = [view.camera.intrinsics.downscaled(downscale) for view in views for _ in view.imagers]
    pixels = sum(lens.width * lens.height for lens in lenses)
    require(
        pixels <= MAX_LOADED_PIXELS,
        f"{len(views)} views come to {pixels // 10**6} megapixels, and the limit is "
        f"{MAX_LOADED_PIXELS // 10**6}: raise data.downscale, or choose fewer with data.views",
    )
    return on_threads(lambda files: _load_view(files, downscale), views, "reading")


def _read_folder(folder: Path, config: ReadingConfig, needs_on: bool) -> CaptureFiles:
    require(
        folder.is_dir(),
        f"{folder} is not a folder: give the scene's folder, or a .db3, .bag or .mcap file, as data.path",
    )
    capture = _READERS[config.layout or _recognise(folder)].read_capture(folder, config, needs_on)
    require(capture.splits["train"], f"{folder} has no training views: add some")
    require(
        len(capture.views) <= MAX_VIEWS,
        f"{folder} has {len(capture.views)} views, and the limit is {MAX_VIEWS}: keep a well-spread part",
    )
    sensor = Sensor([path for view in capture.views for path in view.images], config.white_level)
    orientation, turned = (config.orientation, []) if config.orientation else _calibrated_orientation(capture)
    capture = replace(capture, findings=[*capture.findings, *turned])
    capture = capture.with_each(
        lambda view: replace(
            view, mask=view.mask if config.masks else None, uses_alpha=config.masks
        ).with_fields(sensor=sensor, orientation=orientation, far_is_background=config.far_is_background)
    )
    _check_files(capture, needs_on)
    return replace(
        capture, splits={split: sorted(views, key=_natural_order) for split, views in capture.splits.items()}
    )


def _recognise(folder: Path) -> str:
    layouts = [name for name, reader in _READERS.items() if reader.recognises(folder)]
    if not layouts and (recordings := sorted(filter(is_recording, folder.glob("[!.]*")))):
        raise AnerfError(f"{folder} holds recordings: name one as data.path, such as {recordings[0]}")
    require(
        layouts,
        f"{folder} is not a capture: give the folder that holds transforms.json or transforms_train.json, a "
        "COLMAP model in sparse/, or train/ with transforms.json or view folders in it",
    )
    require(len(layouts) == 1, f"{folder} fits the layouts {' and '.join(layouts)}: choose with data.layout")
    return layouts[0]


def _calibrated_orientation(capture: CaptureFiles) -> tuple[Orientation, list[Finding]]:
    sizes = {view.off or view.on: _calibrated_size(view) for view in capture.views}
    turned = list(filter(is_stored_turned, sizes))
    # COLMAP never turns an image. Elsewhere, a quarter turn shows in the calibrated size.
    if capture.layout == "colmap" or any(
        image_size(path, "stored") == sizes[path] != image_size(path) for path in turned
    ):
        return "stored", []
    message = (
        "the image has an EXIF orientation. If the calibration is for the pixels as they are stored, "
        "give data.orientation=stored"
    )
    names = [relpath(path, capture.folder) for path in turned]
    return "upright", [
        Finding("images", names, message, is_fault=False, done="turned upright")
    ] if names else []


def _natural_order(view: ViewFiles) -> tuple[list[str | int], str]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", view.name))], view.name


def _check_files(capture: CaptureFiles, needs_on: bool) -> None:
    for split, views in capture.splits.items():
        for name, count in Counter(view.name for view in views).items():
            require(count == 1, f"{capture.folder} has {count} {split} views named {name}: keep one")
    [(usual, _)] = Counter(map(_calibrated_size, capture.views)).most_common(1)
    for view in (imager for rig in capture.views for imager in rig.imagers):
        for path in filter(None, (view.off, view.on if needs_on or not view.off else None, view.mask)):
            if capture.layout in _ONE_CAMERA:
                _check_size(path, view.orientation, usual, "the other images are")
            else:
                _check_size(path, view.orientation, _calibrated_size(view), "its intrinsics are for")


def _calibrated_size(view: ViewFiles) -> tuple[int, int]:
    return view.camera.intrinsics.width, view.camera.intrinsics.height


def _check_size(path: Path, orientation: Orientation, expected: tuple[int, int], whose: str) -> None:
    width, height = image_size(path, orientation)
    if (width, height) != expected:
        cure = "save it at the calibrated size"
        if (height, width) == expected and is_stored_turned(path):
            other = "stored" if orientation == "upright" else "upright"
            cure = f"its EXIF orientation is a quarter turn, so give data.orientation={other}"
        raise AnerfError(f"{path} is {width}×{height} but {whose} {expected[0]}×{expected[1]}: {cure}")


def _load_view(files: ViewFiles, downscale: int) -> View:
    camera = files.camera.downscaled(downscale)
    require(
        min(camera.intrinsics.width, camera.intrinsics.height) >= 8,
        f"data.downscale={downscale} leaves under 8 pixels across {files.on}: lower it",
    )
    require(
        files.needs_on or not is_recording(files.on.parent),
        f"{files.on.parent} is a recording, which gives no off images, and a passive run learns from those "
        "alone: leave out experiment=passive",
    )
    require(
        files.off or files.needs_on,
        f"{files.on} has no off image, and a passive run learns from those alone: "
        "add off images, or train with the projector's light",
    )
    undistort = Undistortion(files.camera.intrinsics, files.distortion) if files.distortion else None

    def resampled(image: Shaped[np.ndarray, "height width"]) -> Float[np.ndarray, "h w"]:
        return block_mean(undistort(image) if undistort else image, downscale)

    alpha = read_alpha(files.off or files.on, files.orientation) if files.is_cutout else None

    def over_black(image: Float[np.ndarray, "height width"]) -> Float[np.ndarray, "h w"]:
        return resampled(image if alpha is None else image * alpha)

    off = over_black(read_intensity(files.off, files.sensor, files.orientation)[0]) if files.off else None
    on, saturated = _read_on(files)
    on, coverage = over_black(on), resampled(alpha) if alpha is not None and files.uses_alpha else None
    if files.mask is not None:
        coverage = resampled(
            read_depth_as_mask(files.mask, files.orientation, files.far_is_background)
            if files.mask_is_depth
            else read_mask(files.mask, files.orientation)
        )
        require(coverage.max() >= 0.5, f"{files.mask} is empty: mark the object in it, or remove it")
    return View(
        files.name,
        camera,
        files.projector.downscaled(downscale),
        on,
        _blank(on.shape, np.float32) if off is None else off,
        resampled(saturated) > 0 if saturated.any() else _blank(on.shape, np.bool),
        coverage,
        block_mean(undistort.unseen, downscale) == 0 if undistort else None,
        has_off=off is not None,
        right=_load_view(files.right, downscale) if files.right else None,
        projector_is_known=files.projector_is_known,
    )


@cache
def _blank(shape: tuple[int, ...], kind: type) -> np.ndarray:
    """All views share it."""
    image: np.ndarray = np.zeros(shape, kind)
    image.flags.writeable = False
    return image


def _read_on(files: ViewFiles) -> tuple[Float[np.ndarray, "height width"], Bool[np.ndarray, "height width"]]:
    if files.needs_on or files.off is None:
        return read_intensity(files.on, files.sensor, files.orientation)
    try:
        _check_size(files.on, files.orientation, _calibrated_size(files), "its off image is")
        return read_intensity(files.on, files.sensor, files.orientation)
    except AnerfError:
        return read_intensity(files.off, files.sensor, files.orientation)
