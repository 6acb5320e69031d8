"""How many updates a step takes: more while the surface has not come to rest.

The same rays are traced again and again. Their mean depths over one window of the run are compared with those
over the window before. A hollow that is still being dug moves them, and so does the noise in the gradients
where the dots are weak or the cells meet few rays. More updates cure both.
"""

import torch
from jaxtyping import Float
from torch import Tensor

from anerf.geometry.rays import Rays
from anerf.training.schedules import Decay, is_first_step_at
from anerf.training.surface.model import SurfaceModel, differentiable_hits

PROBES = 2048
# Shares of the run. Before them every shape moves, as it leaves the first; after them the last result holds.
_LOOKS = [percent / 100 for percent in range(21, 56)]
_LOOKS_IN_A_WINDOW = 5
_FARTHEST = 2.0  # Pixels. A ray that moves more has slipped off an edge.


class Convergence:
    def __init__(self, model: SurfaceModel, probes: Rays, decay: Decay) -> None:
        self._model, self._probes, self._rate = model, probes, decay.rate(1)
        # Checkpoints keep these.
        self.memory = {
            "depths": probes.origins.new_full((2 * _LOOKS_IN_A_WINDOW, len(probes)), torch.nan),
            "movement": torch.zeros((), device="cpu"),
        }

    @property
    def movement(self) -> float:
        """Pixels by which the surface moved from one window to the next, on average; 0 until it is known."""
        return float(self.memory["movement"])

    @torch.no_grad()
    def look(self, step: int, progress: float) -> None:
        if not any(is_first_step_at(time, step, progress) for time in _LOOKS):
            return
        depths, (depth, incidence) = self.memory["depths"], self._traced()
        depths.copy_(torch.cat([depths[1:], depth[None]]))
        before, after = depths.unflatten(0, (2, -1)).mean(1)
        moves = ((after - before) * incidence).abs().clamp(max=_FARTHEST)
        rate = self._rate(progress - _LOOKS_IN_A_WINDOW / 100)  # A falling one calms any surface.
        self.memory["movement"].copy_(moves.nanmean().nan_to_num() / rate**0.5)

    def _traced(self) -> tuple[Float[Tensor, "n"], Float[Tensor, "n"]]:
        model, rays, field = self._model, self._probes, self._model.shape()
        traced, found = model.trace(field, rays)
        points = rays.points_at(traced)
        hits = differentiable_hits(rays, traced, points, *field(points))
        return (hits.distance / model.scene.pixel_size).where(found, torch.nan), hits.incidence
