"""A COLMAP model of the off images, with the on images and masks in folders beside them."""

from functools import cache
from os.path import relpath
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote

import numpy as np

from anerf.capture.config import ReadingConfig
from anerf.capture.conventions import PoseConvention
from anerf.capture.distortion import Distortion, named_distortion
from anerf.capture.images import ImageFolder, image_finder
from anerf.capture.layouts.colmap_text import write_plain_copy
from anerf.capture.layouts.names import view_names
from anerf.capture.layouts.nerfstudio import PIXEL_CENTRE
from anerf.capture.projector import declared_position, projector_beside
from anerf.capture.quiet import quiet_decoders
from anerf.capture.records import relative_path
from anerf.capture.types import CaptureFiles, ViewFiles
from anerf.errors import AnerfError, require
from anerf.findings import Finding
from anerf.geometry.camera import Camera, Intrinsics

_USUAL = PoseConvention("world_to_camera", "opencv")


def recognises(folder: Path) -> bool:
    return bool(_model_folders(folder))


def read_capture(folder: Path, config: ReadingConfig, needs_on: bool) -> CaptureFiles:
    models = _model_folders(folder)
    require(len(models) == 1, f"{folder / 'sparse'} holds {len(models)} COLMAP models: keep one there")
    convention = config.poses.over(_USUAL)
    require(
        convention.units is not None,
        f"the COLMAP model in {models[0]} has no scale: give the metres in its unit as data.poses.units",
    )
    position = declared_position(
        config.projector, needs_on, f"the COLMAP model in {models[0]} has no projector"
    )
    model = _read_model(models[0])
    images = [image for image in model.images.values() if image.has_pose]
    find, off_folder = image_finder(), folder / "images"
    offs = [find(relative_path(off_folder, image.name)) for image in images]
    require(images, f"the COLMAP model in {models[0]} lists no posed images: export it again")
    listed = cache(ImageFolder)
    views = []
    for image, off, name in zip(images, offs, view_names(offs), strict=True):
        path = Path(relpath(off, off_folder))
        source = f"{image.name} in {models[0]}"
        intrinsics, distortion = _lens(image.camera, source)
        pose = np.vstack([image.cam_from_world().matrix(), [0, 0, 0, 1]])
        camera = Camera(intrinsics, convention.read(pose, f"the pose of {source}"))
        on = listed(folder / "images_on" / path.parent).expected(path.stem)
        # COLMAP's own masks are named like 1.jpg.png.
        mask = listed(folder / "masks" / path.parent).optional(path.stem, path.name)
        projector = projector_beside(camera, position)
        views.append(ViewFiles(name, camera, projector, on, off, mask, distortion=distortion))
    posed = {view.on for view in views}
    findings = []
    if unposed := [
        on for inner in sorted({on.parent for on in posed}) for on in listed(inner) if on not in posed
    ]:
        names = [relpath(on, folder) for on in unposed]
        message = f"{len(unposed)} on images have no pose in {models[0]}"
        findings.append(Finding("poses", names, message, is_fault=False, done="left out"))
    return CaptureFiles(
        folder, {"train": views, "val": [], "test": []}, "colmap", convention, findings=findings
    )


def _model_folders(folder: Path) -> list[Path]:
    candidates = [folder / "sparse", *folder.glob("sparse/[!.]*/")]
    return [
        model for model in candidates if any((model / f"cameras.{kind}").exists() for kind in ("bin", "txt"))
    ]


def _read_model(path: Path) -> Any:
    try:
        import pycolmap
    except ImportError as error:
        raise AnerfError(f"reading {path} needs pycolmap: pip install 'anerf[colmap]'") from error
    try:
        with quiet_decoders, TemporaryDirectory() as copy:
            if (path / "cameras.bin").exists():
                return pycolmap.Reconstruction(path)
            write_plain_copy(path, Path(copy))
            model = pycolmap.Reconstruction(copy)
            for image in model.images.values():
                image.name = unquote(image.name)
            return model
    except (ValueError, LookupError, RuntimeError, MemoryError) as error:
        raise AnerfError(
            f"{path} is not a whole COLMAP model: export its cameras, images and points3D again"
        ) from error


def _lens(camera: Any, source: str) -> tuple[Intrinsics, Distortion | None]:
    values = dict(zip(camera.params_info.split(", "), camera.params.tolist(), strict=False))
    distortion = named_distortion(camera.model.name, {"k1": values.get("k", 0.0)} | values, source)
    fx, fy = camera.focal_length_x, camera.focal_length_y
    require(min(fx, fy) > 0, f"the focal length of {source} must be above 0, in pixels")
    cx, cy = (values[name] - PIXEL_CENTRE for name in ("cx", "cy"))
    return Intrinsics(fx, fy, cx, cy, camera.width, camera.height), distortion
