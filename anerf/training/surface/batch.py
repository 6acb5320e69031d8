"""All that the model says of a training step's rays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from anerf.capture.types import View, imagers_of
from anerf.fields.distance import DistanceField
from anerf.geometry.rays import Rays, Rig
from anerf.geometry.vectors import constant, one_after_another, perpendicular, unit
from anerf.kernels.fusing import fused
from anerf.training.losses import PerRay, active_error
from anerf.training.pixels import Pixels, Step
from anerf.training.surface.model import Captured, Hits, SurfaceModel, following
from anerf.training.surface.occlusions import Occlusions
from anerf.training.surface.rays import RaySource
from anerf.training.surface.settings import SurfaceRecipe
from anerf.training.surface.silhouettes import rounding

_SILHOUETTE_STEP = 1.2  # Cells. The field's least value along a ray takes fewer steps to find than a hit.
_GRID_BLUR = 0.25  # Cells by which the spline rounds an edge.
_CLEAN = 1.3  # Times the usual noise. Parallax has its full say from half as much again.
_BELOW_TABLE = 0.02  # Normalised.
_LEAST_NEED = 0.1  # With less, it is not worth its time.
_USUAL_IMAGERS = 24
_SHARP_CELL = 1.2  # Pixels. A wider cell rounds an edge, and would shift the surface to match it.
_HITS_PER_PAIR = 4
_FAR_CELLS = 4.0  # From its hit to a far jittered sample. A near one lies about a cell away.
_JITTERS, _JITTER_STRIDE = 1 << 16, 40503  # They are drawn once, and each step takes its own stretch of them.

Vectors = Float[Tensor, "n 3"]


@dataclass(frozen=True)
class SilhouetteRays:
    """Rays that should just graze the surface."""

    view: Int[Tensor, "n"]
    gap: Float[Tensor, "n"]  # Pixels by which each clears the surface; negative if it cuts in.
    confidence: Float[Tensor, "n"]  # In its view's mask, from 0 to 1.
    share: float  # How many such places the images have, for the object's area, against a round one's 1.


@dataclass(frozen=True)
class Chords:
    """From a hit to a point several pixels from it, along the surface."""

    offset: Float[Tensor, "n 3"]
    rise: Float[Tensor, "n"]  # Of the field, from the one end to the other.
    mean_gradient: Float[Tensor, "n 3"]  # Of those at the two ends.
    plainness: Float[Tensor, "n"]  # 1 where the room's light shows no relief at all, and 0 off the surface.


@dataclass(frozen=True)
class Batch:
    """What a loss may use. Lengths are in the normalised frame, unless they are in pixels."""

    model: SurfaceModel
    field: DistanceField
    progress: float
    pixels: Pixels
    hits: Hits
    found: Bool[Tensor, "n"]  # The ray met the surface. If not, its hit is its closest approach.
    usable: Bool[Tensor, "n"]  # It met the object, and not edge-on.
    confidence: Float[Tensor, "n"]  # In its view's mask, from 0 to 1.
    ambient_weight: Float[Tensor, "n"] | float  # Over 1 where the texture's parallax must place the surface.
    clearance: Float[Tensor, "n"]  # The field at the hit, in pixels.
    off: Float[Tensor, "n"]  # Predicted, in the images' units.
    active: Float[Tensor, "n"]  # Predicted on − off.
    error: Float[Tensor, "n"]  # Of that, over its mean level.
    noise: Float[Tensor, "n"]  # The error to expect.
    prior_strength: Float[Tensor, ""] | float  # The noisier the images, the more all else must count.
    scarcity: float  # The fewer they are, the more smoothing must. It is 1 for 24 of them.
    normal_pairs: tuple[Float[Tensor, "m 3"], Float[Tensor, "m 3"]]  # At a hit, and about a cell from it.
    chords: Chords
    gradients: Float[Tensor, "k 3"]  # Of the field, at every point that was read.
    is_read: Bool[Tensor, "k"]  # False for those that only fill a GPU's batch.
    outline: SilhouetteRays  # Through the masks' outlines.
    background: SilhouetteRays  # Through the pixels just outside them.
    edges: SilhouetteRays  # Through the images' edges.


class Batches:
    def __init__(self, model: SurfaceModel, views: Sequence[View], recipe: SurfaceRecipe, seed: int) -> None:
        self.model, self.recipe, self.seed = model, recipe, seed
        scene, device = model.scene, model.log_mask_misfit.device
        imagers = imagers_of(views)
        self.rig = Rig(scene.imagers, [view.projector for view in imagers], scene.bounds, scene.sources).to(
            device
        )
        self.source = RaySource(imagers, model, self.rig, recipe)
        self.scarcity = max(_USUAL_IMAGERS / len(imagers), 0.5)
        # Exact masks hold the edges of a smooth object, for less work.
        self._splits_pixels = max(scene.measured, scene.intricacy) > 0
        sharpness = min(_SHARP_CELL * scene.pixel_size / model.shape.layout.cell, 1) ** 2
        # Among few views, the noise on one outline would raise a spike that no other sees.
        self._edge_pull = sharpness * max(scene.measured, scene.intricacy) / max(self.scarcity, 1) ** 2
        jitters = torch.randn(6, _JITTERS + self.source.count, generator=torch.Generator().manual_seed(seed))
        self._jitters = jitters.to(device)
        self._pairs = torch.arange(self.source.count // _HITS_PER_PAIR, device=device)

    def render(self, step: Step, progress: float) -> Batch:
        model, scales, pixel_size = self.model, self.recipe.scales, self.model.scene.pixel_size
        pixels, *places = self.source.draw(step, self.seed)
        motion, views = model.calibration.motion(), torch.cat([part.view for part in places])
        rays = self.rig.rays(pixels.view, pixels.position, motion)
        grazing = self.rig.rays(views, one_after_another([part.position for part in places]), motion)

        field = model.shape()
        count, of_rays, occlusions = len(rays), pixels, None
        if self._splits_pixels and progress >= self.recipe.starts.shape:
            occlusions = Occlusions.find(field, rays, scales.footprint * pixel_size)
            rays, of_rays = occlusions.rays(rays), pixels[occlusions.pixel_of_ray]
        traced, found = model.trace(field, rays, starts=occlusions.starts if occlusions else None)
        closest, _ = model.trace(field, grazing, -(scales.mask_slack + 1) * pixel_size, _SILHOUETTE_STEP)
        points, grazed = rays.points_at(traced), grazing.points_at(closest)
        paired = self._pairs * _HITS_PER_PAIR + step % _HITS_PER_PAIR
        jittered, chord = self._jittered(field, points.detach().T.index_select(1, paired).T, step)
        # One query for all, because each one's backward pass fills a whole grid.
        queries = [points.detach(), grazed.detach(), *jittered]
        queries += [occlusions.points] if occlusions else []
        all_values, all_gradients = field(one_after_another(queries))
        sizes = list(map(len, queries))
        values, gradients = all_values.split(sizes), [part.T for part in all_gradients.T.split(sizes, 1)]
        at_starts = gradients[0].T.index_select(1, paired).T

        is_read = torch.ones_like(all_values, dtype=torch.bool)
        if occlusions:
            is_read[count : sizes[0]] = is_read[len(is_read) - sizes[-1] :] = occlusions.is_cut

        hits = lit = model.hits(field, rays, traced, points, values[0], gradients[0])
        is_shaded = found
        if model.scene.table is not None:
            lit, is_shaded = hits.where(found, model.table_hits(rays)), found | ~(of_rays.coverage > 0)
        usable = is_shaded & (lit.incidence > scales.least_incidence)
        confidence = self.source.silhouettes.confidence(model.log_mask_misfit.detach(), scales.exact_mask)
        parallax = self._need_of_parallax(confidence, of_rays)
        off, active = self._predicted(field, rays, lit, of_rays, parallax, progress)
        plainness = self.source.plainness.index_select(0, pixels.row[paired]) * found[paired]
        if occlusions:
            covered = occlusions.covered(values[-1])
            covered = covered.detach().lerp(
                covered, self._edge_pull * self._is_modelled(occlusions.sides(lit.point)[1])
            )
            off, active = (_mixed(occlusions, light, covered, is_shaded, pixels) for light in (off, active))
            near, far = occlusions.sides(found)
            usable, found = occlusions.of_pixels(usable, near), occlusions.of_pixels(found, near | far)
            hits = hits.first(count)
        ambient_weight = 1.0 if parallax is None else 1 + parallax[:count]
        if progress >= self.recipe.starts.paint:
            ambient_weight = ambient_weight * model.scene.by_intricacy(self.recipe.intricate.ambient)
        noise = model.noise(active.detach(), model.scene.active_level)
        pairs = at_starts, values[0].index_select(0, paired), gradients[2], gradients[3], values[3]
        *normal_pairs, rise, mean_gradient = _between(*pairs)

        gaps = self._gaps(field, grazed, values[1], gradients[1], places)
        outline, background, edges = (
            SilhouetteRays(part.view, gap, confidence.index_select(0, part.view), share)
            for part, gap, share in zip(places, gaps, self.source.shares, strict=True)
        )
        return Batch(
            model=model,
            field=field,
            progress=progress,
            pixels=pixels,
            hits=hits,
            found=found,
            usable=usable,
            confidence=confidence.index_select(0, pixels.view),
            ambient_weight=ambient_weight if model.pattern else 1.0,
            clearance=values[0][:count] / pixel_size,
            off=off,
            active=active,
            error=active_error(off, active, pixels, model.scene),
            noise=noise,
            prior_strength=1.0
            if model.pattern is None
            else (noise.detach().mean() / scales.usual_noise).sqrt(),
            scarcity=self.scarcity,
            normal_pairs=(normal_pairs[0], normal_pairs[1]),
            chords=Chords(chord, rise, mean_gradient, plainness),
            gradients=all_gradients,
            is_read=is_read,
            outline=outline,
            background=background,
            edges=edges,
        )

    def _is_modelled(self, behind: Float[Tensor, "m 3"]) -> Float[Tensor, "m"] | float:
        """Beyond the box, the room's light is a guess, whose error an edge would move to make up for."""
        scene = self.model.scene
        if scene.table is None or scene.has_off:  # Then the room's light is taken off.
            return 1.0
        # The table counts even where the box ends above it, as for an object that stands on a thin tip.
        half_size, upwards = scene.bounds.normalised_half_size, abs(scene.table[:3])
        gap = max(scene.table[3] - upwards @ half_size + _BELOW_TABLE, 0)
        return (behind.detach().abs() < constant(half_size + gap * upwards, behind)).all(1).float()

    @torch.no_grad()
    def _need_of_parallax(
        self, confidence: Float[Tensor, "imagers"], pixels: Pixels
    ) -> Float[Tensor, "n"] | None:
        """Clean dots fix the shape's slow waves, and so do exact masks. Neither fixes fine detail."""
        model = self.model
        if model.pattern is None or not model.scene.has_off:
            return None
        noise = model.noise(torch.ones_like(confidence), 1.0)
        need = _need(confidence, noise, self.recipe.scales.usual_noise, model.scene.intricacy)
        is_needed = need.max() > _LEAST_NEED
        return None if need.is_cpu and not is_needed else (need * is_needed).index_select(0, pixels.view)

    def _predicted(
        self,
        field: DistanceField,
        rays: Rays,
        hits: Hits,
        pixels: Pixels,
        parallax: Float[Tensor, "n"] | None,
        progress: float,
    ) -> tuple[Float[Tensor, "n"], Float[Tensor, "n"]]:
        """Off and on − off, with what belongs to each training view: its exposure and its stray light."""
        model = self.model
        if model.pattern is not None:
            # Shading shows relief that the dots are too sparse for, but at full strength it biases the shape.
            # It keeps pace with strong dots, which would otherwise lock on to their nearest likeness.
            strength = max(1, self.source.dot_strength / self.recipe.scales.usual_flanks)
            pull = (
                self.recipe.weights.shading
                * strength ** (1.5 * (1 - model.scene.measured))  # Matched depth starts at the right dot.
                * min(self.scarcity, 1) ** 0.5  # The more views, the less the dots leave to it.
            )
            slides = parallax if progress >= self.recipe.starts.paint else None
            if slides is not None:  # Within a pixel, relief averages its shading out, which would flatten it.
                pull *= model.scene.by_intricacy(self.recipe.intricate.shading)
            point, normal = _held_back(hits.point, hits.normal, slides, min(pull, 1))
            hits = replace(hits, point=point, normal=normal)
        exposure = model.calibration.exposures().index_select(0, pixels.view)
        captured = Captured(pixels.off / exposure.detach(), pixels.on / exposure.detach())
        off, active = model.shade(field, rays, hits, captured)
        if model.pattern is None:
            return exposure * off, active
        sheen = None  # A view's own gloss would pass for parallax.
        if parallax is not None:
            sheen = model.log_sheen(pixels.view, pixels.position) * parallax.any()
        stray = model.stray_light(pixels.view, pixels.position)
        return _exposed(off, active, exposure, sheen, stray, model.scene.active_level)

    def _gaps(
        self,
        field: DistanceField,
        points: Float[Tensor, "n 3"],
        values: Float[Tensor, "n"],
        gradients: Float[Tensor, "n 3"],
        places: list[Pixels],
    ) -> list[Float[Tensor, "_"]]:
        """In pixels, for each kind of silhouette ray. A mask outlines the object before any blur."""
        pixel_size, sizes = self.model.scene.pixel_size, [len(part.view) for part in places]
        blur = max(self.recipe.scales.blur * pixel_size, _GRID_BLUR * field.layout.cell)
        masks = slice(sizes[0])
        rounded = rounding(field, points[masks], values[masks], gradients[masks], blur)
        outline, *others = (following(points, values, gradients) / pixel_size).split(sizes)
        return [outline - rounded / pixel_size, *others]

    @torch.no_grad()
    def _jittered(self, field: DistanceField, points: Vectors, step: Step) -> tuple[list[Vectors], Vectors]:
        """Points around these, and chords. Near ones smooth the normals, and far ones keep a distance."""
        jitters = self._jitters.index_select(1, self._pairs + step * _JITTER_STRIDE % _JITTERS).T
        chord = self.recipe.scales.chord * self.model.scene.pixel_size
        return _around(points, field(points)[1], jitters, field.layout.cell, chord)


@fused
def _around(
    points: Vectors, gradients: Vectors, jitters: Float[Tensor, "n 6"], cell: float, length: float
) -> tuple[list[Vectors], Vectors]:
    near, far = jitters[:, :3], jitters[:, 3:]
    chord = length * perpendicular(far, unit(gradients))
    return [points + cell * near, points + chord, points + _FAR_CELLS * cell * far], chord


@fused
def _between(
    at_starts: Vectors, start_values: PerRay, at_near: Vectors, at_ends: Vectors, end_values: PerRay
) -> tuple[Vectors, Vectors, PerRay, Vectors]:
    """From the field's gradients and values: a pair of normals, and a chord's rise and mean gradient."""
    return unit(at_starts), unit(at_near), end_values - start_values, (at_starts + at_ends) / 2


@fused
def _need(confidence: PerRay, noise: PerRay, usual_noise: float, intricacy: float) -> PerRay:
    noisiness = 2 * (noise / (_CLEAN * usual_noise) - 1)
    return ((1 - confidence) * noisiness.clamp(0, 1)).clamp(min=intricacy)


@fused
def _held_back(
    point: Vectors, normal: Vectors, slides: PerRay | None, pull: float
) -> tuple[Vectors, Vectors]:
    """With only a share of their gradients. The texture lies on the surface, so only a slide changes it."""
    still, upright = point.detach(), normal.detach()
    moved = still if slides is None else still + slides[:, None] * perpendicular(point - still, upright)
    return moved, upright.lerp(normal, pull)


@fused
def _exposed(
    off: PerRay, active: PerRay, exposure: PerRay, log_sheen: PerRay | None, stray: PerRay, level: float
) -> tuple[PerRay, PerRay]:
    return exposure * (off if log_sheen is None else off * log_sheen.exp()), exposure * active + level * stray


def _mixed(
    occlusions: Occlusions,
    light: Float[Tensor, "n+m"],
    covered: Float[Tensor, "m"],
    is_shaded: Bool[Tensor, "n+m"],
    pixels: Pixels,
) -> Float[Tensor, "n"]:
    """Where nothing lies behind an edge, a mask says that something should. Without one, it is not known."""
    near, far = occlusions.sides(light)
    unknown = near.detach() * pixels.coverage[occlusions.straddling].isnan()
    return occlusions.of_pixels(light, far.where(occlusions.sides(is_shaded)[1], unknown).lerp(near, covered))
