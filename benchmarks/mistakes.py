"""What becomes of a capture with one ordinary mistake in it.

python -m benchmarks.mistakes CAPTURE [--cases half_mask ...] [--out runs/mistakes]

CAPTURE needs truth, masks, and twelve views or more. `surface_mm` follows a rigid alignment.
"""

import argparse
import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2
import imageio.v3 as iio
import numpy as np

from anerf.capture.reading import find_capture
from anerf.capture.refined import read_calibration
from anerf.capture.types import CaptureFiles
from benchmarks.accuracy import Spoiler, copied, rough_poses, true_position, with_poses
from benchmarks.commands import print_header, print_row, train

_VIEW, _OTHER_VIEW = 5, 11  # The ones that are spoiled.

Change = Callable[[np.ndarray], np.ndarray]


def images(kind: str, change: Change, only_one: bool = False) -> Spoiler:
    """`kind` is on, off or mask."""

    def spoil(capture: CaptureFiles, scratch: Path) -> list[str]:
        copy = copied(capture, scratch)
        views = copy.splits["train"]
        for view in [views[_VIEW]] if only_one else views:
            for path in filter(None, (getattr(imager, kind) for imager in view.imagers)):
                image = iio.imread(path)
                white = 1 if image.dtype == bool else np.iinfo(image.dtype).max
                iio.imwrite(path, np.clip(change(image), 0, white).round().astype(image.dtype))
        return [f"data.path={copy.folder}"]

    return spoil


def left_half(mask: np.ndarray) -> np.ndarray:
    half = mask.copy()
    half[:, int(np.median(mask.nonzero()[1])) :] = 0
    return half


def another_object(mask: np.ndarray) -> np.ndarray:
    """A disc of a quarter of the object's height, beside it."""
    left, top, _, height = cv2.boundingRect((mask.reshape(*mask.shape[:2], -1)[..., 0] > 0).view(np.uint8))
    disc = cv2.circle(
        np.zeros(mask.shape, np.uint8), (left // 2, top + height // 2), height // 8, (1,) * 4, -1
    )
    return disc * mask.max()


def projector(change: Change) -> Spoiler:
    return lambda capture, _: [f"data.projector.position={change(true_position(capture)).tolist()}"]


def poses(change: Change = np.copy, focal: float = 1) -> Spoiler:
    def spoil(capture: CaptureFiles, scratch: Path) -> list[str]:
        given = np.array([view.camera.world_from_camera for view in capture.splits["train"]])
        return with_poses(capture, scratch, list(change(given)), focal)

    return spoil


def two_far_off(given: np.ndarray) -> np.ndarray:
    ways = np.random.default_rng(0).normal(size=(2, 3))
    given[[_VIEW, _OTHER_VIEW], :3, 3] += 0.03 * ways / np.linalg.norm(ways, axis=1, keepdims=True)
    return given


def another_views(given: np.ndarray) -> np.ndarray:
    given[_VIEW] = given[_OTHER_VIEW]
    return given


def scaled(given: np.ndarray, factor: float = 1.03) -> np.ndarray:
    given[:, :3, 3] *= factor
    return given


def rough_poses_true_scale(capture: CaptureFiles, scratch: Path) -> list[str]:
    """Random errors also change the cameras' spread a little, which one imager cannot tell from size."""
    rough_poses(capture, scratch, 5e-3, 1)
    rough = np.array(list(read_calibration(scratch / "poses.json").poses.values()))
    true = np.array([view.camera.position for view in capture.splits["train"]])
    spreads = [np.linalg.norm(positions - positions.mean(0)) for positions in (true, rough[:, :3, 3])]
    return with_poses(capture, scratch, list(scaled(rough, float(spreads[0] / spreads[1]))))


MISTAKES: dict[str, Spoiler] = {
    "none": lambda *_: [],
    "half_mask": images("mask", left_half, only_one=True),
    "other_mask": images("mask", another_object, only_one=True),
    "projector_sign": projector(lambda position: position * [-1, 1, 1]),
    "projector_55_for_26": projector(lambda position: position * [55 / 26.25, 1, 1]),
    "projector_x_as_y": projector(lambda position: position[[1, 0, 2]]),
    "poses_5mm_1deg": partial(rough_poses, metres=5e-3, degrees=1),
    "poses_5mm_1deg_true_scale": rough_poses_true_scale,
    "two_poses_30mm": poses(two_far_off),
    "another_views_pose": poses(another_views),
    "off_gain_1.5": images("off", lambda image: 1.5 * image),
    "on_gain_0.6": images("on", lambda image: 0.6 * image),
    "dark_on_frame": images("on", lambda image: 0.02 * image, only_one=True),
    "focal_1_percent": poses(focal=1.01),
    "focal_3_percent": poses(focal=1.03),
    "scale_3_percent": poses(scaled),
    "four_views": lambda *_: ["data.views=4"],
    "shuffled_poses": poses(np.random.default_rng(0).permutation),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("capture", type=Path)
    parser.add_argument("--cases", nargs="+", choices=MISTAKES, default=list(MISTAKES))
    parser.add_argument("--set", nargs="+", default=[], help="overrides for every run")
    parser.add_argument("--out", type=Path, default=Path("runs/mistakes"), help="finished runs here are kept")
    options = parser.parse_args()
    capture = find_capture(options.capture)
    print_header("mistake", "surface_mm", "expected_error_mm", "verdict", "findings")
    for case in options.cases:
        out = options.out.resolve() / f"{capture.folder.name}-{case}"
        results, refusal = out / "metrics.json", ""
        if not results.exists():
            (scratch := out.with_name(f"{out.name}-input")).mkdir(parents=True, exist_ok=True)
            overrides = dict.fromkeys([*MISTAKES[case](capture, scratch), "protocol.align=icp", *options.set])
            try:
                train(capture.folder, out, *overrides)
            except SystemExit as error:  # A refusal is a result.
                refusal = f"exited: {str(error).strip().splitlines()[-1]}"
            shutil.rmtree(scratch)
        metrics = {}
        with suppress(FileNotFoundError):
            metrics = json.loads(results.read_bytes())
        findings = "; ".join(metrics.get("findings", [])) or refusal
        print_row([case, *map(metrics.get, ("surface_mm", "expected_error_mm", "verdict")), findings])


if __name__ == "__main__":
    main()
