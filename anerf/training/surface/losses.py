"""The signed-distance model's losses. `SurfaceConfig.losses` gives each its weight."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from anerf.geometry.vectors import dot
from anerf.kernels.fusing import fused
from anerf.rendering.calibration import Mount
from anerf.training.losses import PerRay, bend, charbonnier
from anerf.training.objective import Scalar
from anerf.training.schedules import ramp
from anerf.training.surface.batch import Batch, Chords, SilhouetteRays

_TRACKED = 0.05  # Of the hold on poses, if they are only as good as matched depth.
_EDGE_INSET = 0.04  # Pixels by which an image's edge lies inside the silhouette, as the rim is darker.

Flags = Bool[Tensor, "n"]
Vectors = Float[Tensor, "n 3"]
Factor = Scalar | float


def active(batch: Batch, small_error: float) -> Scalar:
    """On − off is as predicted. Each pixel counts by how little noise is expected in it."""
    noise = batch.noise.detach()
    return _active(batch.error, noise, noise.mean(), batch.usable, small_error).mean()


@fused
def _active(error: PerRay, noise: PerRay, mean_noise: Scalar, usable: Flags, small_error: float) -> PerRay:
    return charbonnier(error / (noise / mean_noise), small_error) * usable


def ambient(batch: Batch) -> Scalar:
    """The off image is as predicted. It counts for more where its parallax must place the surface."""
    weight = batch.ambient_weight / batch.model.scene.ambient_level
    return _missed(batch.off, batch.pixels.off, batch.usable, weight).mean()


@fused
def _missed(predicted: PerRay, captured: PerRay, usable: Flags, weight: PerRay | float) -> PerRay:
    return (predicted - captured).abs() * usable * weight


def noise(batch: Batch) -> Scalar:
    """The noise level is the median error, and each mask's misfit its median gap. It moves only those two."""
    pixels = _missed(batch.noise, batch.error.detach().abs(), batch.usable, 1.0).mean()
    misfit = batch.model.log_mask_misfit.index_select(0, batch.outline.view).exp()
    return 1e-3 * (pixels + _mean((misfit - batch.outline.gap.detach().abs()).abs()))


def eikonal(batch: Batch, ridge: float) -> Scalar:
    """‖∇f‖ = 1. It levels off where the slope falls short, as it must in the middle of a thin part."""
    return _eikonal(batch.gradients, batch.is_read, batch.is_read.count_nonzero().float(), ridge).sum()


@fused
def _eikonal(gradients: Vectors, is_read: Flags, count: Scalar, ridge: float) -> PerRay:
    excess = (dot(gradients, gradients) + 1e-12).sqrt() - 1
    penalty = excess.relu().square() + ridge**2 * (excess.clamp(max=0) / ridge).square().log1p()
    return penalty * is_read / count


def smoothness(batch: Batch, crease: float) -> Scalar:
    """Normals a cell apart agree. It levels off across a real edge."""
    per_length = 2 * batch.model.scene.pixel_size / batch.model.shape.layout.cell
    return _bends(
        *batch.normal_pairs, crease, per_length * max(batch.scarcity, 1), batch.prior_strength
    ).mean()


@fused
def _bends(normals: Vectors, others: Vectors, crease: float, weight: float, strength: Factor) -> PerRay:
    return (bend(normals, others) / crease).atan() * (crease * weight * strength)


def fairness(batch: Batch, kink: float) -> Scalar:
    """Curvature changes slowly, where the room's light shows no relief. It levels off past `kink` radians.

    The trapezoid rule holds along a chord of a plane, a sphere or a cylinder. So this shrinks none of them,
    and can be strong enough to remove the bumps that speckle leaves.
    """
    return _kinks(
        batch.chords, batch.model.scene.pixel_size, kink, batch.scarcity, batch.prior_strength
    ).mean()


@fused
def _kinks(chords: Chords, pixel_size: float, kink: float, scarcity: float, strength: Factor) -> PerRay:
    length = (dot(chords.offset, chords.offset) + pixel_size**2).sqrt()
    angle = (chords.rise - dot(chords.mean_gradient, chords.offset)) / length
    return charbonnier(angle / kink, 0.1).atan() * chords.plainness * (kink * scarcity * strength**4)


def outline(batch: Batch, slack: float) -> Scalar:
    """Rays through a mask's outline graze the surface, as closely as the mask deserves.

    An exact mask places the surface to a tenth of a pixel, and one that is two pixels off would ruin it.
    Every mask is at least a fence, `slack` pixels out.
    """
    around = _mean(_off_outline(batch.outline, slack)) + _mean(_stray(batch.background, slack))
    holes = _holes(batch.clearance, batch.confidence, batch.found, batch.pixels.coverage, slack).mean()
    return batch.prior_strength * (batch.outline.share * around + holes)


@fused
def _off_outline(rays: SilhouetteRays, slack: float) -> PerRay:
    # A first shape errs on the large side, so only a mask keeps the surface from shrinking.
    fence = (-rays.gap - slack).relu() + (rays.gap - slack).relu() * (rays.confidence > 0)
    return rays.confidence * charbonnier(rays.gap, 1.0) + fence


@fused
def _stray(rays: SilhouetteRays, slack: float) -> PerRay:
    return (0.5 - rays.gap - slack * (1 - rays.confidence)).relu()


@fused
def _holes(clearance: PerRay, confidence: PerRay, found: Flags, coverage: PerRay, slack: float) -> PerRay:
    return 4 * (clearance - slack * (1 - confidence)).relu() * (~found & (coverage > 0))


def edges(batch: Batch, reach: float) -> Scalar:
    """Where masks are rough or missing, rays through the images' edges graze the surface.

    An edge that is much over `reach` pixels from the silhouette is taken for some other edge.
    """
    reach *= 2.5 - 1.5 * ramp(batch.progress, 0.3, 0.6)
    return _mean(_off_edge(batch.edges, reach, batch.prior_strength))


@fused
def _off_edge(rays: SilhouetteRays, reach: float, strength: Factor) -> PerRay:
    squared = (rays.gap + _EDGE_INSET).square()
    return (1 - rays.confidence) ** 2 * squared / (1 + squared / reach**2) * (rays.share * strength**2)


def rig(batch: Batch, exact: float) -> Scalar:
    """The rig stays as it was given, unless the images say otherwise. Well over `exact`, it lets go."""
    calibration, scene = batch.model.calibration, batch.model.scene
    poses, hold = (calibration.turns, calibration.shifts), _TRACKED if scene.is_tracked else 1.0
    return _moved(*poses, hold, scene.pixel_size, exact, mount=calibration.mount()).mean()


@fused
def _moved(
    turns: Vectors, shifts: Vectors, hold: float, pixel_size: float, exact: float, *, mount: Mount
) -> PerRay:
    def held(moves: Tensor) -> Tensor:
        return exact * charbonnier(moves / (pixel_size * exact), 0.2).log1p().sum(-1) / 3

    # Stripes say nothing of where the projector is along them, so it is never let go altogether.
    projector = mount.shift()
    tether = 0.01 * (projector / pixel_size).square().sum(-1) / 3
    return hold * (held(turns) + held(shifts)) / 2 + 0.1 * held(projector) + tether


def _mean(values: PerRay) -> Scalar:
    return values.mean() if len(values) else torch.sum(values)
