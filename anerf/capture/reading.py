"""From a folder to views: recognise the layout, check the files, and decode them."""

import re
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from anerf.capture import blender, realsense
from anerf.capture.images import block_mean, image_size, read_depth_as_mask, read_intensity, read_mask
from anerf.capture.types import SPLITS, CaptureFiles, View, ViewFiles
from anerf.errors import require


def find_capture(folder: Path) -> CaptureFiles:
    """Reads calibration and image headers only."""
    folder = folder.resolve()
    require(folder.is_dir(), f"{folder} is not a folder: give the scene's folder, the one that holds train/")
    train = folder / "train"
    require(train.is_dir(), f"{folder} has no train/ in it: give the scene's folder")
    is_blender = (train / "transforms.json").exists()
    require(
        is_blender or realsense.view_folders(train),
        f"{train} holds neither transforms.json nor view folders with img_ir_on.png: restore them",
    )
    read_split = blender.read_split if is_blender else realsense.read_split
    splits = {
        split: sorted(read_split(folder / split), key=_natural_order) if _has_files(folder / split) else []
        for split in SPLITS
    }
    require(splits["train"], f"{train} lists no views: add some")
    _check_sizes([view for views in splits.values() for view in views])
    return CaptureFiles(folder, splits)


def load_views(views: Sequence[ViewFiles], downscale: int) -> list[View]:
    with ThreadPoolExecutor(max_workers=4) as pool:
        return list(pool.map(lambda files: _load_view(files, downscale), views))


def _load_view(files: ViewFiles, downscale: int) -> View:
    camera = files.camera.downscaled(downscale)
    require(
        min(camera.intrinsics.width, camera.intrinsics.height) >= 8,
        f"data.downscale={downscale} leaves under 8 pixels across {files.on}: lower it",
    )
    on, saturated = read_intensity(files.on)
    off, _ = read_intensity(files.off)
    coverage = None
    if files.mask is not None:
        mask = read_depth_as_mask(files.mask) if files.mask_is_depth else read_mask(files.mask)
        require(mask.any(), f"{files.mask} is empty: mark the object in it, or remove its view")
        coverage = block_mean(mask, downscale)
    return View(
        files.name,
        camera,
        files.projector.downscaled(downscale),
        block_mean(on, downscale),
        block_mean(off, downscale),
        block_mean(saturated, downscale) > 0,
        coverage,
    )


def _has_files(split: Path) -> bool:
    return any(split.glob("[!.]*"))


def _natural_order(view: ViewFiles) -> list[str | int]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", view.name))]


def _check_sizes(views: Sequence[ViewFiles]) -> None:
    sizes = {path: image_size(path) for view in views for path in (view.on, view.off, view.mask) if path}
    [(usual, _)] = Counter(sizes.values()).most_common(1)
    for path, size in sizes.items():
        require(
            size == usual,
            f"{path} is {size[0]}×{size[1]} but the other images are {usual[0]}×{usual[1]}: "
            "save them all at the calibrated size",
        )
