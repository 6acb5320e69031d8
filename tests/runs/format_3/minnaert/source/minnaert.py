"""The surface model, with Minnaert's law in place of its BRDF network.

anerf train plugin=examples/minnaert.py model=minnaert data.path=SCENE out=runs/minnaert
"""

import torch

from anerf.geometry.vectors import dot
from anerf.training.surface import SurfaceConfig


class Minnaert(torch.nn.Module):
    def __init__(self, exponent):
        super().__init__()
        self.exponent = torch.nn.Parameter(torch.tensor(exponent))

    def forward(self, features, normals, to_light, to_camera):
        """The factor on the pattern, and the bounced light."""
        lit, seen = (dot(normals, way).clamp(min=0.05) for way in (to_light, to_camera))
        albedo, bounce = features[:, 0].exp(), 0.1 * features[:, 1].exp()
        return albedo * lit**self.exponent * seen ** (self.exponent - 1), bounce


class MinnaertSurface(SurfaceConfig):
    name = "minnaert"
    exponent: float = 1.0  # The key model.exponent, which training starts from. 1 is Lambert's law.

    def build(self, scene, backend, device):
        model = super().build(scene, backend, device)
        model.reflectance = Minnaert(self.exponent).to(device)
        return model
