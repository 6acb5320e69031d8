"""When each part of the signed-distance model learns, and how fast. Times are shares of the whole run."""

from collections.abc import Callable
from dataclasses import dataclass

from anerf.errors import require
from anerf.models.surface.model import SurfaceModel
from anerf.training.objective import ParameterGroup

SHAPE_STARTS = 0.05  # Until a first pattern has formed, the dots would push the surface anywhere.
SEARCHES = (0.12, 0.25)
MASKS_JUDGED = 0.35
_RIG_STARTS = 0.3  # Any earlier, and the rig would bend to fit the dents that are not yet carved.
_FINE_LEVELS_START = (0.35, 0.15)


@dataclass(frozen=True)
class Rates:
    shape: float
    pattern: float

    def __post_init__(self) -> None:
        require(self.shape > 0 and self.pattern > 0, "model.rates must be above 0")


@dataclass(frozen=True)
class Refinement:
    poses: bool
    projector: bool
    exposure: bool


def parameter_groups(model: SurfaceModel, rates: Rates, refine: Refinement) -> list[ParameterGroup]:
    pixel, cell, rig = model.scene.pixel_size, model.shape.layout.cell, model.calibration
    groups = [
        ParameterGroup(model.features.parameters(), _schedule(0.02)),
        ParameterGroup([*model.ambient.parameters(), *model.reflectance.parameters()], _schedule(5e-3)),
        # Late, because until the dents are carved their shading is a guide that it would explain away.
        ParameterGroup(model.stray_light.parameters(), _schedule(0.01, start=0.3)),
        ParameterGroup([rig.turns, rig.shifts], _schedule(0.06 * pixel * refine.poses, _RIG_STARTS)),
        ParameterGroup([rig.along_baseline], _schedule(0.15 * pixel * refine.projector, _RIG_STARTS)),
        ParameterGroup([rig.across_baseline], _schedule(0.15 * pixel * refine.projector, SHAPE_STARTS)),
        ParameterGroup([rig.log_exposures], _schedule(3e-3 * refine.exposure)),
        ParameterGroup([model.shape.inflation], _schedule(0.02 * pixel, SHAPE_STARTS)),
    ]
    # Finer levels are noisier: they learn more slowly, and the finest two wait for the shape to settle.
    starts = [*_FINE_LEVELS_START, *[SHAPE_STARTS] * len(model.shape.levels)]
    for coarseness, (level, start) in enumerate(zip(reversed(model.shape.levels), starts, strict=False)):
        rate = rates.shape * (cell * 2**coarseness) ** 0.7
        groups.append(ParameterGroup([level], _schedule(rate / cell, start)))
    if model.pattern is not None:
        groups.append(ParameterGroup(model.pattern.parameters(), _schedule(rates.pattern)))
    return groups


def shading_pull(progress: float) -> float:
    """How strongly shading turns the normals. It guides a rough shape, but biases a fine one."""
    return 1 - 0.7 * _ramp(progress, 0.3, 0.5)


def edge_reach(progress: float) -> float:
    """In pixels: an edge much farther from the surface's silhouette is taken for some other edge."""
    return 1.5 - 0.9 * _ramp(progress, 0.3, 0.6)


def passes(time: float, step: int, progress: float) -> bool:
    """Whether this is the first step at or after `time`."""
    return step > 0 and progress * (step - 1) / step < time - 1e-9 <= progress


def _schedule(rate: float, start: float = 0.0) -> Callable[[float], float]:
    """Zero until `start`, then a short ramp; it falls 25-fold over the last 60%."""

    def rate_at(progress: float) -> float:
        ramp = _ramp(progress, start, start + 0.01) if start else 1
        return rate * ramp * 25 ** -_ramp(progress, 0.4, 1)

    return rate_at


def _ramp(progress: float, start: float, end: float) -> float:
    return min(1, max(0, progress - start) / (end - start))
