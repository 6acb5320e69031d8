"""How much of the projector's light a surface point returns to the camera."""

from jaxtyping import Float
from torch import Tensor, nn

from anerf.fields.mlp import Network, SmallMlp, fusable
from anerf.geometry.vectors import dot, side_by_side, unit
from anerf.kernels.fusing import fused

HIGHLIGHT_EXPONENTS = (16.0, 128.0)
FIRST_BOUNCE = 0.1
LEAST_HALFWAY, LEAST_FACING = 0.6, 0.1  # Cosines: the first has no highlight left, and the second divides.


class Reflectance(nn.Module):
    """With `brdf`, the result may depend on the angles; without, the surface is Lambertian."""

    def __init__(self, features: int, width: int, brdf: bool) -> None:
        super().__init__()
        self.brdf = brdf
        self.mlp = SmallMlp(features + (2 + len(HIGHLIGHT_EXPONENTS) if brdf else 0), width, 2)

    def forward(
        self,
        features: Float[Tensor, "n features"],
        normals: Float[Tensor, "n 3"],
        to_light: Float[Tensor, "n 3"],
        to_camera: Float[Tensor, "n 3"],
    ) -> tuple[Float[Tensor, "n"], Float[Tensor, "n"]]:
        """The factor on the pattern, cosine included, and the light that bounced in from elsewhere.

        A bounce blurs the dots away, so the second carries no pattern.
        """
        return _reflected(features, normals, to_light, to_camera, self.brdf, network=fusable(self.mlp))


@fused
def _reflected(
    features: Tensor, normals: Tensor, to_light: Tensor, to_camera: Tensor, brdf: bool, *, network: Network
) -> tuple[Tensor, Tensor]:
    facing_light = dot(normals, to_light)
    if brdf:
        log_halfway = dot(normals, unit(to_light + to_camera)).clamp(min=LEAST_HALFWAY).log()
        highlights = [(exponent * log_halfway).exp() for exponent in HIGHLIGHT_EXPONENTS]
        # The pattern's stretch in the image, which sets how much the lens blurs it.
        stretch = (facing_light / dot(normals, to_camera).clamp(min=LEAST_FACING)).clamp(0, 2) - 1
        features = side_by_side([features, facing_light, stretch.detach(), *highlights])
    gain, bounce = network(features).exp().unbind(1)
    return gain * facing_light.clamp(min=0), FIRST_BOUNCE * bounce
