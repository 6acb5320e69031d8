"""The surface model, with a list of spots that add to its features. It grows and prunes that list.

anerf train plugin=examples/growing.py model=growing data.path=SCENE out=runs/growing
"""

import torch

from anerf.training.schedules import is_first_step_at
from anerf.training.surface import SurfaceConfig


class Spots(torch.nn.Module):
    """Adds Gaussians to the stock features. Each row has a centre, and four values."""

    def __init__(self, features):
        super().__init__()
        self.features = features
        self.rows = torch.nn.Parameter(torch.cat([torch.rand(4, 3) - 0.5, torch.zeros(4, 4)], 1))

    def forward(self, points):
        centres, values = self.rows.split([3, 4], 1)
        nearness = (-20 * (points[:, None] - centres).square().sum(2)).exp()
        return self.features(points) + nearness @ values

    def grow(self):
        """Drops the faintest quarter, and gives each of the rest a faint neighbour."""
        rows = self.rows.detach()
        kept = rows[rows[:, 3:].norm(dim=1).argsort()[len(rows) // 4 :]]
        neighbours = torch.cat([kept[:, :3] + 0.2 * kept[:, :3].roll(1, 1), 0 * kept[:, 3:]], 1)
        self.rows = torch.nn.Parameter(torch.cat([kept, neighbours]))  # The kept rows keep Adam's state.


class GrowingSurface(SurfaceConfig):
    name = "growing"

    def build(self, scene, backend, device):
        model = super().build(scene, backend, device)
        model.features = Spots(model.features).to(device)
        return model

    def objective(self, model, views, seed):
        def grow(step, progress):
            if any(is_first_step_at(time, step, progress) for time in (0.25, 0.5)):
                model.features.grow()

        objective = super().objective(model, views, seed)
        objective.hooks.append(grow)
        return objective
