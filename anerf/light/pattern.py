"""The projector's unknown pattern, as a learned image."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy.ndimage import spline_filter
from torch import Tensor, nn

from anerf.errors import require
from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera, Intrinsics
from anerf.geometry.vectors import constant
from anerf.kernels import Backend
from anerf.kernels.texture import sample_texture

_DARKEST = 0.05  # Of the mean: black has no logarithm.


def pattern_window(cameras: Sequence[Camera], projectors: Sequence[Camera], bounds: Bounds) -> Intrinsics:
    """The part of the projector's field that can fall on `bounds`, with texels as large as camera pixels."""
    lows, highs = [], []
    pairs = zip(cameras, projectors, strict=True)
    for camera, projector in ((camera, emitter) for camera, whole in pairs for emitter in whole.emitters):
        lens = camera.intrinsics
        frame = np.array([[0, 0], [lens.width, 0], [0, lens.height], [lens.width, lens.height]])
        depths = camera.project(bounds.corners)[1]
        near_and_far = np.array([max(depths.min(), depths.mean() / 3), depths.max()])
        frustum = (lens.unproject(frame) * near_and_far[:, None, None]).reshape(-1, 3)
        framed, boxed = (
            _tangents(points, projector)
            for points in (frustum @ camera.rotation.T + camera.position, bounds.corners)
        )
        lows.append(np.maximum(framed.min(0), boxed.min(0)))
        highs.append(np.minimum(framed.max(0), boxed.max(0)))
    focal = float(np.median([camera.intrinsics.focal for camera in cameras]))
    margin = 3  # Texels: a spline is not defined at an image's very edge.
    low, high = np.floor(np.min(lows, 0) * focal) - margin, np.ceil(np.max(highs, 0) * focal) + margin
    width, height = (high - low + 1).astype(int).tolist()
    return Intrinsics(focal, focal, float(-low[0]), float(-low[1]), width, height)


def _tangents(points: Float[np.ndarray, "n 3"], projector: Camera) -> Float[np.ndarray, "n 2"]:
    local = (points - projector.position) @ projector.rotation
    return (local[:, :2] / np.maximum(local[:, 2:], 1e-9)).clip(-3, 3)


AnyPattern = TypeVar("AnyPattern", bound="Pattern")


class Pattern(nn.Module):
    """An image over a window of the projector's field. Subclasses say how its texels are read."""

    is_fixed: Bool[Tensor, "height width"] | None

    def __init__(
        self, window: Intrinsics, texels_per_pixel: float, first_value: float, fixed: bool = False
    ) -> None:
        super().__init__()
        self.intrinsics = window.resized(texels_per_pixel)
        self.first_value = first_value
        self.texels = nn.Parameter(torch.full((self.intrinsics.height, self.intrinsics.width), first_value))
        self.register_buffer("is_fixed", torch.zeros_like(self.texels, dtype=torch.bool) if fixed else None)

    @property
    def free_texels(self) -> Float[Tensor, "height width"]:
        """Those that are fixed get no gradient."""
        return (
            self.texels if self.is_fixed is None else self.texels.detach().where(self.is_fixed, self.texels)
        )

    def forward(self, tangents: Float[Tensor, "*batch 2"]) -> Float[Tensor, "*batch"]:
        """Intensity in the directions (x / z, y / z). Differentiable in the directions too."""
        lens = self.intrinsics
        scale, offset = constant((lens.fx, lens.fy), tangents), constant((lens.cx, lens.cy), tangents)
        return self.read(torch.addcmul(offset, tangents, scale).reshape(-1, 2)).reshape(tangents.shape[:-1])

    def read(self, positions: Float[Tensor, "n 2"]) -> Float[Tensor, "n"]:
        """Intensity at (column, row), in texels."""
        raise NotImplementedError

    def texels_for(self, image: Float[np.ndarray, "height width"]) -> Float[np.ndarray, "height width"]:
        """Those that `read` as this image, whose mean is 1."""
        raise NotImplementedError

    @torch.no_grad()
    def start_from(self, image: Float[np.ndarray, "height width"]) -> None:
        """`image` has a value for each texel, or NaN. Those stay free even in a fixed pattern."""
        known = np.isfinite(image)
        require(
            known.any() and image[known].max() > 0,
            "model.pattern.path lights no part of the object: check data.projector",
        )
        texels = self.texels_for(np.where(known, image / image[known].mean(), 1).clip(min=_DARKEST))
        self.texels.copy_(torch.from_numpy(np.where(known, texels, self.first_value)))
        if self.is_fixed is not None:
            self.is_fixed.copy_(torch.from_numpy(known))

    @torch.no_grad()
    def image(self, lens: Intrinsics) -> Float[np.ndarray, "height width"]:
        """The pattern as a projector with these intrinsics would hold it; NaN where no view saw it."""
        own, image = self.intrinsics, np.full((lens.height, lens.width), np.nan, np.float32)
        across, down = (
            (np.arange(lens.width) - lens.cx) / lens.fx,
            (np.arange(lens.height) - lens.cy) / lens.fy,
        )
        columns, rows = np.rint(across * own.fx + own.cx), np.rint(down * own.fy + own.cy)
        # All that falls outside the texels reads a border that is never learned.
        learned = np.pad((self.texels != self.first_value).cpu().numpy(), 1)
        seen = learned[rows.clip(-1, own.height).astype(int) + 1][
            :, columns.clip(-1, own.width).astype(int) + 1
        ]
        row, column = seen.nonzero()
        image[seen] = self(self.texels.new_tensor(np.stack([across[column], down[row]])).T).cpu().numpy()
        return image


class SplinePattern(Pattern):
    """The exponential of a quadratic spline: positive, smooth, and exact for Gaussian dots."""

    def __init__(self, window: Intrinsics, texels_per_pixel: float, fixed: bool, backend: Backend) -> None:
        super().__init__(window, texels_per_pixel, 0.0, fixed)
        self.backend = backend

    def read(self, positions: Float[Tensor, "n 2"]) -> Float[Tensor, "n"]:
        return sample_texture(self.free_texels, positions, self.backend).exp()

    def texels_for(self, image: Float[np.ndarray, "height width"]) -> Float[np.ndarray, "height width"]:
        return spline_filter(np.log(image), order=2)


def one_for_each_emitter(
    projector: Camera, active: bool, make: Callable[[], AnyPattern]
) -> tuple[AnyPattern | None, nn.ModuleList]:
    """A model's `pattern` and `further_patterns`. A passive one has neither."""
    if not active:
        return None, nn.ModuleList()
    return make(), nn.ModuleList(make() for _ in projector.further_emitters)
