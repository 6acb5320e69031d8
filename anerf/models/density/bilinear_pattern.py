"""The pattern as the paper stores it."""

from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import grid_sample, softplus

from anerf.light.pattern import Pattern

_SOFTPLUS_BETA = 5


class BilinearPattern(Pattern):
    """Texels made positive by a softplus, then read bilinearly. Beyond its edges the image is mirrored."""

    def read(self, positions: Float[Tensor, "n 2"]) -> Float[Tensor, "n"]:
        image = softplus(self.texels, _SOFTPLUS_BETA)
        centred = positions * (2 / (positions.new_tensor(image.shape[::-1]) - 1)) - 1
        values = grid_sample(
            image[None, None], centred[None, None], padding_mode="reflection", align_corners=True
        )
        return values.flatten()
