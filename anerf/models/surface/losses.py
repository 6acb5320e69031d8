"""The signed-distance model's losses. `SurfaceConfig.losses` gives each its weight."""

import torch
from jaxtyping import Float
from torch import Tensor

from anerf.geometry.vectors import dot
from anerf.models.surface.batch import Batch
from anerf.training.losses import bend, charbonnier
from anerf.training.objective import Scalar
from anerf.training.schedules import ramp


def active(batch: Batch, small_error: float) -> Scalar:
    """On − off is as predicted. Each pixel counts by how little noise is expected in it."""
    noise = batch.noise.detach() ** 1
    relative = noise / noise.mean()
    return (charbonnier(batch.error / relative, small_error) * batch.usable).mean()


def ambient(batch: Batch) -> Scalar:
    """The off image is as predicted."""
    return ((batch.off - batch.pixels.off).abs() * batch.usable).mean() / batch.model.scene.ambient_level


def noise(batch: Batch) -> Scalar:
    """The noise level is the median error, and each mask's misfit its median gap. It moves only those two."""
    pixels = ((batch.noise - batch.error.detach().abs()).abs() * batch.usable).mean()
    misfit = batch.model.log_mask_misfit.index_select(0, batch.outline.view).exp()
    return 1e-3 * (pixels + _mean((misfit - batch.outline.gap.detach().abs()).abs()))


def eikonal(batch: Batch, ridge: float) -> Scalar:
    """‖∇f‖ = 1. It levels off where the slope falls short, as it must in the middle of a thin part."""
    excess = (dot(batch.gradients, batch.gradients) + 1e-12).sqrt() - 1
    return (excess.relu().square() + ridge**2 * (excess.clamp(max=0) / ridge).square().log1p()).mean()


def smoothness(batch: Batch, crease: float, usual_noise: float) -> Scalar:
    """Normals a cell apart agree, the more so the noisier the images. It levels off across a real edge."""
    strength = 1 if batch.model.pattern is None else (batch.noise.detach().mean() / usual_noise) ** 0.5
    strength = strength * 2 * batch.model.scene.pixel_size / batch.model.shape.layout.cell
    return strength * crease * (bend(*batch.normal_pairs) / crease).atan().mean()


def outline(batch: Batch, slack: float) -> Scalar:
    """Rays through a mask's outline graze the surface, as closely as the mask deserves.

    An exact mask places the surface to a tenth of a pixel, and one that is two pixels off would ruin it.
    Every mask is at least a fence, `slack` pixels out.
    """
    rays = batch.outline
    tight = rays.confidence * charbonnier(rays.gap, 1.0)
    fence = (rays.gap.abs() - slack).relu()
    stray = _mean((0.5 - batch.background.gap - slack * (1 - batch.background.confidence)).relu())
    holes = (
        (batch.clearance - slack * (1 - batch.confidence)).relu()
        * (~batch.found & (batch.pixels.coverage > 0))
    ).mean()
    return rays.share * (_mean(tight + fence) + stray) + 4 * holes


def edges(batch: Batch, reach: float) -> Scalar:
    """Where masks are rough or missing, rays through the images' edges graze the surface.

    An edge that is much over `reach` pixels from the silhouette is taken for some other edge.
    """
    rays, reach = batch.edges, reach * (2.5 - 1.5 * ramp(batch.progress, 0.3, 0.6))
    return rays.share * _mean(
        (1 - rays.confidence) ** 2 * rays.gap.square() / (1 + (rays.gap / reach).square())
    )


def rig(batch: Batch) -> Scalar:
    """The rig stays as it was given, unless the images clearly say otherwise."""
    calibration = batch.model.calibration
    moves = (
        torch.cat([calibration.turns.flatten(), calibration.shifts.flatten()]) / batch.model.scene.pixel_size
    )
    projector = calibration.projector_shift() / batch.model.scene.pixel_size
    return charbonnier(moves, 0.05).mean() + charbonnier(projector, 0.05).mean() / 10


def _mean(values: Float[Tensor, "n"]) -> Scalar:
    return torch.sum(values) / max(len(values), 1)
