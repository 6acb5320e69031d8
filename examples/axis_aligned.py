"""The surface model, with a prior for machined parts: faces that are nearly square to an axis are made so.

anerf train plugin=examples/axis_aligned.py model=axis_aligned data.path=SCENE out=runs/axis_aligned

The axes are those of the poses' world, so the part must stand along them.
"""

import math
from functools import partial

from anerf.training.objective import Loss
from anerf.training.surface import SurfaceConfig


def off_axis(batch, reach):
    """Each normal's sine to the nearest axis. It levels off past `reach`, which spares bores and chamfers."""
    normals = batch.hits.normal[batch.found & batch.usable]
    squared_sine = 1 - normals.square().amax(1)
    return (reach * squared_sine / (squared_sine + reach**2)).sum() / len(batch.found)


class AxisAlignedSurface(SurfaceConfig):
    name = "axis_aligned"
    axis_weight: float = 0.05  # The key model.axis_weight. At 0 this is the stock model.
    axis_degrees: float = 10.0

    def losses(self, model):
        formula = partial(off_axis, reach=math.sin(math.radians(self.axis_degrees)))
        # It waits until the dots have placed the faces.
        return [*super().losses(model), Loss("off_axis", formula, self.axis_weight, start=0.3)]
