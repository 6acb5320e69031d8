"""NeRF's own layout: a `transforms_SPLIT.json` for each split, of photographs whose alpha is the mask."""

from dataclasses import replace
from pathlib import Path

from anerf.capture.config import ReadingConfig
from anerf.capture.layouts import nerfstudio
from anerf.capture.types import SPLITS, CaptureFiles


def recognises(folder: Path) -> bool:
    return (folder / "transforms_train.json").exists() and not nerfstudio.recognises(folder)


def read_capture(folder: Path, config: ReadingConfig, needs_on: bool) -> CaptureFiles:
    paths = {split: folder / f"transforms_{split}.json" for split in SPLITS}
    read = {
        split: nerfstudio.read_transforms(path, config, needs_on)
        for split, path in paths.items()
        if path.exists()
    }
    splits = {split: read[split].views if split in read else [] for split in SPLITS}
    capture = replace(read["train"], splits=splits, layout="nerf")
    return capture.with_each(lambda view: replace(view, is_cutout=view.mask is None))
