"""The accuracy of every capture in a folder, under each of some settings.

python -m benchmarks.accuracy CAPTURES [--cases default passive ...] [--only carved] [--out runs/accuracy]

A capture without truth is trained on its even views and on its odd ones, and scored by how well they agree.
"""

import argparse
import json
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import imageio.v3 as iio
import numpy as np
from scipy.spatial.transform import Rotation

from anerf.adjustment.optics import Optics
from anerf.capture.projector import projector_position
from anerf.capture.reading import captures_in, find_capture
from anerf.capture.refined import write_calibration
from anerf.capture.types import CaptureFiles
from benchmarks.commands import anerf, print_header, print_row, train

COLUMNS = (
    "surface_mm",
    "chamfer_mm",
    "agreement_mean_mm",
    "projector_mm",
    "command_seconds",
    "peak_memory_gb",
)
TRUST_COLUMNS = (
    "verdict",
    "expected_error_mm",
    "surface_mm",
    "agreement_mean_mm",
    "least_certain_error_ratio",
)
SETTINGS = {
    "default": "",
    "passive": "experiment=passive",
    "no_brdf": "experiment=no_brdf",
    "high": "quality=high",
    "draft": "quality=draft",
    "12_views": "data.views=12",
    "6_views": "data.views=6",
    "no_masks": "data.masks=false",
    "no_masks_one_imager": "data.masks=false data.right=false",
    "frozen_rig": "model.refine.poses=false model.refine.projector=false",
    "activenerf": "model=activenerf",
    "activenerf_passive": "model=activenerf experiment=passive",
}


def rough_poses(
    capture: CaptureFiles, scratch: Path, metres: float = 1e-3, degrees: float = 0.2
) -> list[str]:
    """Each pose is off by so much, root mean square. The score follows a rigid alignment."""
    generator, poses = np.random.default_rng(0), []
    for view in capture.splits["train"]:
        error = np.eye(4)
        error[:3, :3] = Rotation.from_rotvec(
            generator.normal(0, degrees / 3**0.5, 3), degrees=True
        ).as_matrix()
        error[:3, 3] = generator.normal(0, metres / 3**0.5, 3)
        poses.append(view.camera.world_from_camera @ error)
    return with_poses(capture, scratch, poses)


def with_poses(
    capture: CaptureFiles, scratch: Path, poses: Sequence[np.ndarray], focal: float = 1
) -> list[str]:
    views = [view.at(pose) for view, pose in zip(capture.splits["train"], poses, strict=True)]
    cameras, projectors = [view.camera for view in views], [view.projector for view in views]
    write_calibration(
        scratch / "poses.json",
        [view.name for view in views],
        cameras,
        projectors,
        Optics(float(np.log(focal))),
    )
    return [f"data.calibration={scratch / 'poses.json'}", "protocol.align=icp"]


def rough_projector(capture: CaptureFiles, _: Path) -> list[str]:
    """The projector's position is 5 mm off, equally along each axis."""
    return [f"data.projector.position={(true_position(capture) + 5e-3 / 3**0.5).tolist()}"]


def rough_masks(capture: CaptureFiles, scratch: Path) -> list[str]:
    """Each mask is grown or shrunk by up to 3 pixels, and shifted by up to 2."""
    generator, copy = np.random.default_rng(0), copied(capture, scratch)
    for view in copy.splits["train"]:
        if view.mask is not None:
            growth = int(generator.integers(-3, 4))
            disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * abs(growth) + 1,) * 2)
            mask = (cv2.dilate if growth > 0 else cv2.erode)(iio.imread(view.mask), disc)
            iio.imwrite(view.mask, np.roll(mask, generator.integers(-2, 3, 2), (0, 1)))
    return [f"data.path={copy.folder}"]


def rough_sensor(capture: CaptureFiles, scratch: Path) -> list[str]:
    """Exposures ±20% about one that saturates the dots, gamma 2.2, and a black level of 16."""
    generator, copy = np.random.default_rng(0), copied(capture, scratch)
    for view in copy.splits["train"]:
        gain = 2.5 * generator.uniform(0.8, 1.2) / 255
        for path in view.images:
            iio.imwrite(
                path, (16 + 239 * (gain * iio.imread(path)).clip(0, 1) ** (1 / 2.2)).round().astype(np.uint8)
            )
    return [f"data.path={copy.folder}"]


Spoiler = Callable[[CaptureFiles, Path], list[str]]  # Writes into the folder, and gives the overrides.
SPOILERS: dict[str, Spoiler] = {
    spoil.__name__: spoil for spoil in (rough_poses, rough_projector, rough_masks, rough_sensor)
}


def copied(capture: CaptureFiles, scratch: Path) -> CaptureFiles:
    for calibration in capture.folder.parent.glob("*.npy"):
        shutil.copyfile(calibration, scratch / calibration.name)
    folder = scratch / capture.folder.name
    return find_capture(
        shutil.copytree(capture.folder, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
    )


def true_position(capture: CaptureFiles) -> np.ndarray:
    view = capture.splits["train"][0]
    return projector_position(view.camera, view.projector)


def measure(capture: CaptureFiles, case: str, out: Path, common: list[str]) -> dict[str, Any]:
    if case in SPOILERS:
        (scratch := out.with_name(f"{out.name}-input")).mkdir(parents=True, exist_ok=True)
        overrides = SPOILERS[case](capture, scratch) + common
    else:
        overrides = SETTINGS[case].split() + common
    if capture.truth is not None:
        metrics = train(capture.folder, out, *overrides)
        found = json.loads((out / "calibration.json").read_bytes())["projector_position"]
        return metrics | {"projector_mm": 1000 * float(np.linalg.norm(found - true_position(capture)))}
    count = len(capture.splits["train"])
    for first, half in enumerate(("even", "odd")):
        metrics = train(capture.folder, out / half, f"data.views={list(range(first, count, 2))}", *overrides)
    return metrics | json.loads(anerf("eval", f"run={out / 'even'}", f"against={out / 'odd'}").printed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("captures", type=Path)
    parser.add_argument("--cases", nargs="+", choices=[*SETTINGS, *SPOILERS], default=list(SETTINGS)[:3])
    parser.add_argument("--only", nargs="+", help="the names of the captures to take")
    parser.add_argument("--set", nargs="+", default=[], help="overrides for every run")
    parser.add_argument("--out", type=Path, default=Path("runs/accuracy"), help="finished runs here are kept")
    parser.add_argument("--trust", action="store_true", help="print the uncertainty against the true error")
    options = parser.parse_args()
    folders = [path for path in captures_in(options.captures) if path.name in (options.only or [path.name])]
    if not folders:
        raise SystemExit(f"{options.captures} holds no capture")
    columns = TRUST_COLUMNS if options.trust else COLUMNS
    print_header("capture", "case", *columns)
    for folder in sorted(folders):
        name = "-".join(folder.relative_to(options.captures).parts) or folder.name
        for case in options.cases:
            metrics = measure(
                find_capture(folder), case, options.out.resolve() / f"{name}-{case}", options.set
            )
            print_row([name, case, *(metrics.get(column) for column in columns)])


if __name__ == "__main__":
    main()
