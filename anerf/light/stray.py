"""What each training image holds beside the model's own light: stray light, and noise."""

from collections.abc import Sequence

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from anerf.geometry.camera import Camera
from anerf.kernels import Backend
from anerf.kernels.fusing import fused
from anerf.kernels.texture import sample_texture

PIXELS_PER_TEXEL = 12
PADDING = 2
_FIRST_NOISE = 0.1


class StrayLight(nn.Module):
    """A coarse image for each training view, added to its prediction.

    Bounces in a dent depend on where the projector is. Left unexplained, they pass for shading, and the
    dent comes out too shallow. These images are too coarse to draw dots, so depth stays the dots' to tell.
    """

    def __init__(self, cameras: Sequence[Camera], backend: Backend) -> None:
        super().__init__()
        self.backend = backend
        self.rows = max(camera.intrinsics.height for camera in cameras) // PIXELS_PER_TEXEL + 2 * PADDING + 1
        columns = max(camera.intrinsics.width for camera in cameras) // PIXELS_PER_TEXEL + 2 * PADDING + 1
        self.atlas = nn.Parameter(torch.zeros(len(cameras) * self.rows, columns))

    def forward(self, views: Int[Tensor, "n"], pixels: Float[Tensor, "n 2"]) -> Float[Tensor, "n"]:
        positions = pixels / PIXELS_PER_TEXEL + PADDING
        positions[:, 1] += views * self.rows
        return sample_texture(self.atlas, positions, self.backend)


class NoiseLevel(nn.Module):
    """A floor, as from the sensor, and a share of the projector's light, as from speckle."""

    def __init__(self) -> None:
        super().__init__()
        self.log_parts = nn.Parameter(torch.zeros(2))

    def forward(self, active: Float[Tensor, "n"], level: float) -> Float[Tensor, "n"]:
        """Relative to `level`, the mean of on − off."""
        return _noise(active, level, log_parts=self.log_parts)


@fused
def _noise(active: Float[Tensor, "n"], level: float, *, log_parts: Float[Tensor, "2"]) -> Float[Tensor, "n"]:
    floor, share = (_FIRST_NOISE * log_parts.exp()).unbind(0)
    return floor + share * active.relu() / level
