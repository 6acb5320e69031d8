"""The signed-distance model's losses. `SurfaceConfig.losses` gives each its weight."""

import torch
from jaxtyping import Float
from torch import Tensor

from anerf.geometry.vectors import dot
from anerf.training.losses import bend, charbonnier
from anerf.training.objective import Scalar
from anerf.training.schedules import ramp
from anerf.training.surface.batch import Batch

_TRACKED = 0.05  # Of the hold on poses, if they are only as good as matched depth.
_EDGE_INSET = 0.04  # Pixels by which an image's edge lies inside the silhouette, as the rim is darker.


def active(batch: Batch, small_error: float) -> Scalar:
    """On − off is as predicted. Each pixel counts by how little noise is expected in it."""
    noise = batch.noise.detach()
    relative = noise / noise.mean()
    return (charbonnier(batch.error / relative, small_error) * batch.usable).mean()


def ambient(batch: Batch) -> Scalar:
    """The off image is as predicted. It counts for more where its parallax must place the surface."""
    weight = batch.usable * batch.ambient_weight
    return ((batch.off - batch.pixels.off).abs() * weight).mean() / batch.model.scene.ambient_level


def noise(batch: Batch) -> Scalar:
    """The noise level is the median error, and each mask's misfit its median gap. It moves only those two."""
    pixels = ((batch.noise - batch.error.detach().abs()).abs() * batch.usable).mean()
    misfit = batch.model.log_mask_misfit.index_select(0, batch.outline.view).exp()
    return 1e-3 * (pixels + _mean((misfit - batch.outline.gap.detach().abs()).abs()))


def eikonal(batch: Batch, ridge: float) -> Scalar:
    """‖∇f‖ = 1. It levels off where the slope falls short, as it must in the middle of a thin part."""
    excess = (dot(batch.gradients, batch.gradients) + 1e-12).sqrt() - 1
    penalty = excess.relu().square() + ridge**2 * (excess.clamp(max=0) / ridge).square().log1p()
    return (penalty * batch.is_read).sum() / batch.is_read.sum()


def smoothness(batch: Batch, crease: float) -> Scalar:
    """Normals a cell apart agree. It levels off across a real edge."""
    per_length = 2 * batch.model.scene.pixel_size / batch.model.shape.layout.cell
    bends = (bend(*batch.normal_pairs) / crease).atan().mean()
    return bends * (crease * per_length * max(batch.scarcity, 1)) * batch.prior_strength


def fairness(batch: Batch, kink: float) -> Scalar:
    """Curvature changes slowly, where the room's light shows no relief. It levels off past `kink` radians.

    The trapezoid rule holds along a chord of a plane, a sphere or a cylinder. So this shrinks none of them,
    and can be strong enough to remove the bumps that speckle leaves.
    """
    chords, pixel_size = batch.chords, batch.model.scene.pixel_size
    length = (dot(chords.offset, chords.offset) + pixel_size**2).sqrt()
    angle = (chords.rise - dot(chords.mean_gradient, chords.offset)) / length
    kinks = (charbonnier(angle / kink, 0.1).atan() * chords.plainness).mean()
    return kinks * (kink * batch.scarcity) * batch.prior_strength**4


def outline(batch: Batch, slack: float) -> Scalar:
    """Rays through a mask's outline graze the surface, as closely as the mask deserves.

    An exact mask places the surface to a tenth of a pixel, and one that is two pixels off would ruin it.
    Every mask is at least a fence, `slack` pixels out.
    """
    rays = batch.outline
    tight = rays.confidence * charbonnier(rays.gap, 1.0)
    # A first shape errs on the large side, so only a mask keeps the surface from shrinking.
    fence = (-rays.gap - slack).relu() + (rays.gap - slack).relu() * (rays.confidence > 0)
    stray = _mean((0.5 - batch.background.gap - slack * (1 - batch.background.confidence)).relu())
    holes = (
        (batch.clearance - slack * (1 - batch.confidence)).relu()
        * (~batch.found & (batch.pixels.coverage > 0))
    ).mean()
    return batch.prior_strength * (rays.share * (_mean(tight + fence) + stray) + 4 * holes)


def edges(batch: Batch, reach: float) -> Scalar:
    """Where masks are rough or missing, rays through the images' edges graze the surface.

    An edge that is much over `reach` pixels from the silhouette is taken for some other edge.
    """
    rays, reach = batch.edges, reach * (2.5 - 1.5 * ramp(batch.progress, 0.3, 0.6))
    squared = (rays.gap + _EDGE_INSET).square()
    misses = (1 - rays.confidence) ** 2 * squared / (1 + squared / reach**2)
    return _mean(misses) * rays.share * batch.prior_strength**2


def rig(batch: Batch, exact: float) -> Scalar:
    """The rig stays as it was given, unless the images say otherwise. Well over `exact`, it lets go."""
    calibration, pixel_size = batch.model.calibration, batch.model.scene.pixel_size

    def held(moves: Tensor) -> Scalar:
        return exact * (charbonnier(moves / (pixel_size * exact), 0.2)).log1p().mean()

    # Stripes say nothing of where the projector is along them, so it is never let go altogether.
    projector = calibration.projector_shift()
    tether = 0.01 * (projector / pixel_size).square().mean()
    poses = held(torch.cat([calibration.turns, calibration.shifts]))
    return poses * (_TRACKED if batch.model.scene.is_tracked else 1) + 0.1 * held(projector) + tether


def _mean(values: Float[Tensor, "n"]) -> Scalar:
    return torch.sum(values) / max(len(values), 1)
