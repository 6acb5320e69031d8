"""When each part of the signed-distance model learns, and how fast. Times are shares of the whole run."""

from collections.abc import Callable
from dataclasses import dataclass

from anerf.errors import require
from anerf.rendering.surface import SurfaceModel
from anerf.training.objective import ParameterGroup

SHAPE_STARTS = 0.05  # Until a first pattern has formed, the dots would push the surface anywhere.
SEARCHES = (0.12, 0.25)
MASKS_JUDGED = 0.35
class K:
    lv=(0.35,0.15); pstart=0.2; pose=0.06; proj=0.15; infl=0.02; stray=0.3; hold=0.4; decay=25; tex=0; blur=0; amb=0.3; trust=None; cauchy=0; outline=0.02; ns=0.3; search=SEARCHES; judged=0.35;edge=0.01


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
        ParameterGroup(model.stray_light.parameters(), _schedule(0.01, start=K.stray)),
        ParameterGroup([rig.turns, rig.shifts], _schedule(K.pose * pixel * refine.poses, start=K.pstart)),
        ParameterGroup([rig.projector_shift], _schedule(K.proj * pixel * refine.projector, SHAPE_STARTS)),
        ParameterGroup([rig.log_exposures], _schedule(3e-3 * refine.exposure)),
        ParameterGroup([model.shape.inflation], _schedule(K.infl * pixel, SHAPE_STARTS)),
    ]
    # Finer levels are noisier: they learn more slowly, and the finest two wait for the shape to settle.
    starts = [*K.lv, *[SHAPE_STARTS] * len(model.shape.levels)]
    for coarseness, (level, start) in enumerate(zip(reversed(model.shape.levels), starts, strict=False)):
        rate = rates.shape * (cell * 2**coarseness) ** 0.7
        groups.append(ParameterGroup([level], _schedule(rate / cell, start)))
    if model.pattern is not None:
        groups.append(ParameterGroup([*model.pattern.parameters(), model.pattern2.texels], _schedule(rates.pattern)))
    return groups


def shading_pull(progress: float) -> float:
    """How strongly shading turns the normals. It guides a rough shape, but biases a fine one."""
    return 1 - (1 - K.ns) * min(1, max(0, progress - 0.3) / 0.2)


def passes(time: float, step: int, progress: float) -> bool:
    """Whether this is the first step at or after `time`."""
    return step > 0 and progress * (step - 1) / step < time - 1e-9 <= progress


def _schedule(rate: float, start: float = 0.0) -> Callable[[float], float]:
    """Zero until `start`, then a short ramp; it falls 25-fold over the last 60%."""

    def rate_at(progress: float) -> float:
        ramp = min(1, max(0, progress - start) / 0.01) if start else 1
        return rate * ramp * K.decay ** -(max(0, progress - K.hold) / (1 - K.hold))

    return rate_at
