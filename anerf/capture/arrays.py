"""A capture given as arrays. It is saved and read back, so that it meets the same checks as any other."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imageio.v3 as iio
import numpy as np
from jaxtyping import Float, Shaped

from anerf.capture.calibration import as_array, pinhole_matrix, rigid_pose
from anerf.capture.distortion import COEFFICIENTS
from anerf.capture.layouts.nerfstudio import PIXEL_CENTRE
from anerf.errors import require

Image = Shaped[np.ndarray, "height width *channels"]
Images = Sequence[Image] | Shaped[np.ndarray, "views height width *channels"]
Position = Sequence[float] | Float[np.ndarray, "3"]

_PATH_KEYS = {
    "off": "file_path",
    "on": "on_file_path",
    "right_off": "right_file_path",
    "right_on": "right_on_file_path",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Capture:
    """Images are uint8, uint16 or floats from 0 to 1; grey, RGB or RGBA. Lengths are in metres.

    Poses are camera-to-world with OpenCV axes, unless `data.poses` overrides say otherwise. Without
    them, they are found from markers in the images.
    """

    on: Images
    off: Images | None = None
    poses: Sequence[Float[np.ndarray, "4 4"]] | Float[np.ndarray, "views 4 4"] | None = None
    intrinsics: Float[np.ndarray, "*views 3 3"]  # OpenCV's: pixel centres are at integers.
    projector_position: Position | None = (
        None  # In the camera's frame. Needed unless there is a right imager.
    )
    further_emitters: Sequence[Position] | None = None  # Likewise, if the projector has several.
    masks: Sequence[Image | None] | Shaped[np.ndarray, "views height width"] | None = None
    distortion: Sequence[float] = ()  # OpenCV's k1, k2, p1, p2, k3, k4, k5, k6, or the first few.
    right_on: Images | None = None  # A second imager, with the first one's intrinsics and facing its way.
    right_off: Images | None = None
    right_position: Position | None = None  # In the first one's frame.

    def __post_init__(self) -> None:
        views = len(self.on)
        require(views >= 2, "Capture needs two views or more")
        counted: dict[str, Any] = {name: getattr(self, name) for name in (*_PATH_KEYS, "poses", "masks")}
        if np.ndim(self.intrinsics) == 3:
            counted["intrinsics"] = self.intrinsics
        for name, values in counted.items():
            count = views if values is None else len(values)
            require(count == views, f"Capture has {views} on images but {count} {name}: give one a view")
        require(np.size(self.distortion) <= len(COEFFICIENTS), "Capture.distortion has at most 8 numbers")
        has_right = self.right_on is not None
        require(
            (self.right_position is not None) == has_right
            and (self.right_off is not None) == (has_right and self.off is not None),
            "Capture's right imager needs right_on and right_position, with right_off just if off is given",
        )

    def save(self, folder: Path | str) -> None:
        """Losslessly, in the nerfstudio layout, into a new or empty folder."""
        folder = Path(folder)
        require(not any(folder.glob("*")), f"{folder} is not empty: give a new folder")
        coefficients = as_array([*np.ravel(self.distortion), *[0] * 8][:8], (8,), "Capture.distortion")
        positions = {
            name: as_array(position, (3,), f"Capture.{name}").tolist()
            for name in ("projector_position", "right_position")
            if (position := getattr(self, name)) is not None
        }
        if self.further_emitters is not None:
            positions["further_emitters"] = [
                as_array(one, (3,), "Capture.further_emitters").tolist() for one in self.further_emitters
            ]
        frames = [self._calibration(index) for index in range(len(self.on))]
        for index, frame in enumerate(frames):
            mask = None if self.masks is None else self.masks[index]
            for kind, key in _PATH_KEYS.items():
                if (images := getattr(self, kind)) is not None:
                    frame[key] = _write_image(folder, kind, index, images[index])
            if mask is not None:
                marked = np.asarray(mask) > np.max(mask) / 2
                frame["mask_path"] = _write_image(folder, "masks", index, marked * np.uint8(255))
        transforms = {
            "poses": {"axes": "opencv"},
            **positions,
            "camera_model": "FULL_OPENCV",
            **dict(zip(COEFFICIENTS, coefficients.tolist(), strict=True)),
            "frames": frames,
        }
        (folder / "transforms.json").write_text(json.dumps(transforms, indent=1) + "\n", encoding="utf-8")

    def _calibration(self, index: int) -> dict[str, Any]:
        matrix = self.intrinsics[index] if np.ndim(self.intrinsics) == 3 else self.intrinsics
        matrix = pinhole_matrix(as_array(matrix, (3, 3), "Capture.intrinsics"), "Capture.intrinsics")
        (fx, _, cx), (_, fy, cy), _ = matrix.tolist()
        lens = {"fl_x": fx, "fl_y": fy, "cx": cx + PIXEL_CENTRE, "cy": cy + PIXEL_CENTRE}
        if self.poses is None:
            return lens
        pose = as_array(self.poses[index], (4, 4), f"Capture.poses[{index}]")
        rigid_pose(pose, f"Capture.poses[{index}]")
        return lens | {"transform_matrix": pose.tolist()}


def _write_image(folder: Path, kind: str, index: int, values: Image) -> str:
    image, source = np.atleast_3d(np.asarray(values)), f"Capture.{kind}[{index}]"
    require(
        np.ndim(values) in (2, 3) and image.shape[2] in (1, 3, 4),
        f"{source} has shape {np.shape(values)}: give (height, width), or 1, 3 or 4 channels last",
    )
    is_float = image.dtype.kind == "f"
    require(
        is_float or image.dtype in (np.uint8, np.uint16),
        f"{source} holds {image.dtype}: give uint8, uint16, or floats from 0 to 1",
    )
    name = f"{kind}/{index}.{'tif' if is_float else 'png'}"
    (folder / kind).mkdir(parents=True, exist_ok=True)
    if is_float:  # Only the mean of the colours is ever read, and few programs open float colour.
        iio.imwrite(folder / name, image[..., :3].mean(-1).astype(np.float32), plugin="pillow")
    else:
        iio.imwrite(folder / name, image[..., :3] if image.shape[2] > 1 else image[..., 0], plugin="opencv")
    return name
