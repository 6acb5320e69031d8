"""Lens distortion, which is removed on loading: everything after that sees pinhole cameras."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Bool, Float, Shaped

from anerf.errors import require
from anerf.geometry.camera import Intrinsics

COEFFICIENTS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")  # In OpenCV's order.
_FISHEYE_COEFFICIENTS = ("k1", "k2", "k3", "k4")
# COLMAP's names, which nerfstudio shares. nerfstudio's OPENCV has a k4 too, but not OpenCV's k4.
_PLAIN_MODELS = ("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV")
_FISHEYE_MODELS = ("SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "OPENCV_FISHEYE")
_COEFFICIENTS_OF = (
    dict.fromkeys(_PLAIN_MODELS, COEFFICIENTS[:5])
    | {"FULL_OPENCV": COEFFICIENTS}
    | dict.fromkeys(_FISHEYE_MODELS, _FISHEYE_COEFFICIENTS)
)


@dataclass(frozen=True)
class Distortion:
    coefficients: tuple[float, ...]
    fisheye: bool


def named_distortion(model: str, values: Mapping[str, float], source: str) -> Distortion | None:
    """None for a pinhole camera."""
    require(
        model in _COEFFICIENTS_OF,
        f"{source} has the camera model {model}: calibrate with one of {', '.join(_COEFFICIENTS_OF)}",
    )
    names, fisheye = _COEFFICIENTS_OF[model], model in _FISHEYE_MODELS
    foreign = [name for name in COEFFICIENTS if values.get(name) and name not in names]
    require(
        not foreign,
        f"{source} gives {', '.join(foreign)}, which the camera model {model} lacks: "
        "set camera_model to FULL_OPENCV or OPENCV_FISHEYE, whichever was calibrated",
    )
    coefficients = tuple(values.get(name, 0.0) for name in names)
    return Distortion(coefficients, fisheye) if fisheye or any(coefficients) else None


class Undistortion:
    """Resamples a lens's images into the pinhole camera that has the same intrinsics."""

    def __init__(self, lens: Intrinsics, distortion: Distortion) -> None:
        make_maps = cv2.fisheye.initUndistortRectifyMap if distortion.fisheye else cv2.initUndistortRectifyMap
        coefficients, size = np.array(distortion.coefficients), (lens.width, lens.height)
        self._u, self._v = make_maps(lens.matrix, coefficients, np.eye(3), lens.matrix, size, cv2.CV_32FC1)

    def __call__(self, image: Shaped[np.ndarray, "height width"]) -> Float[np.ndarray, "height width"]:
        values = image.astype(np.float32)
        return cv2.remap(values, self._u, self._v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    @property
    def unseen(self) -> Bool[np.ndarray, "height width"]:
        """The pixels whose rays missed the sensor."""
        height, width = self._u.shape
        return (np.abs(self._u - (width - 1) / 2) > width / 2) | (
            np.abs(self._v - (height - 1) / 2) > height / 2
        )
