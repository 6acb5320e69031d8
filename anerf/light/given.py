"""A pattern that is known beforehand: an image, or what an earlier run learned."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float
from scipy.ndimage import gaussian_filter

from anerf.capture.images import read_intensity
from anerf.errors import require
from anerf.geometry.camera import Intrinsics
from anerf.light.pattern import Pattern
from anerf.runs.folder import pattern_file

_CAMERA_BLUR = 0.45  # Training pixels: the pixel's own area, and a lens's typical softness.


@dataclass(frozen=True)
class GivenPattern:
    path: Path | None
    fixed: bool

    def __post_init__(self) -> None:
        require(self.path or not self.fixed, "model.pattern.fixed needs a pattern: give model.pattern.path")

    def start(self, patterns: Sequence[Pattern], projector: Intrinsics, camera_focal: float) -> None:
        """Each image fills `projector`. A further emitter that has none starts blank."""
        if self.path is None:
            return
        first = self.path / "pattern.png" if self.path.is_dir() else self.path
        for emitter, pattern in enumerate(patterns):
            if (file := pattern_file(first, emitter)).exists() or not emitter:
                pattern.start_from(self._resampled(file, projector, pattern.intrinsics, camera_focal))

    def _resampled(
        self, file: Path, projector: Intrinsics, onto: Intrinsics, camera_focal: float
    ) -> Float[np.ndarray, "h w"]:
        """The pattern on the texels of `onto`; NaN where it is not known."""
        require(file.is_file(), f"{file} is missing: give model.pattern.path an image, or a finished run")
        image = read_intensity(file)[0]
        height, width = image.shape
        require(
            image.any(), f"{file} is black: give the projector's pattern, or a run that used the projector"
        )
        require(
            abs(width / projector.width * projector.height - height) < 0.01 * height + 2,
            f"{file} is {width}×{height}, not the shape of the projector's frame: "
            "give data.projector.intrinsics=[fx,fy,cx,cy,width,height] for it",
        )
        # Downscaling cuts an odd pixel off, which is no part of the factor.
        factor = width / projector.width
        whole = width // projector.width
        lens = projector.resized(whole if whole and width // whole == projector.width else factor)
        if self.path and self.path.is_dir():  # It was learned.
            image[image == 0] = np.nan
        else:
            image = gaussian_filter(image, _CAMERA_BLUR * lens.focal / camera_focal)
        return cv2.warpAffine(
            image,
            (lens.matrix @ np.linalg.inv(onto.matrix))[:2],
            (onto.width, onto.height),
            flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
            borderValue=(np.nan,),
        )
