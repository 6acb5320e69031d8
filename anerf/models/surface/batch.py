"""A training step's rays: which are drawn, and all that the model says of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from anerf.capture.types import View
from anerf.errors import require
from anerf.geometry.rays import Rig
from anerf.geometry.vectors import one_after_another, unit
from anerf.models.surface.model import Captured, Hits, SurfaceModel, differentiable_hits, following
from anerf.models.surface.settings import Scales
from anerf.models.surface.silhouettes import Silhouettes
from anerf.training.losses import active_error
from anerf.training.pixels import Pixels, PixelTable, derived_seed
from anerf.training.schedules import ramp

_RIM = 1.5  # Pixels inside the outline that still mix object and background.
_OUTLINE_SHARE, _EDGE_SHARE = 1 / 12, 1 / 16  # Silhouette rays, for each ray at the object.
_USUAL_OUTLINE = 0.025  # Points on the outline of a compact object, for each of its pixels.
_SILHOUETTE_STEP = 1.2  # Cells. The field's least value along a ray takes fewer steps to find than a hit.
_FAR_SHARE, _FAR_CELLS = 0.25, 4.0  # Of the jittered samples. The others lie about a cell from their hits.
_JITTERS = 1 << 16  # They are drawn once, and each step takes its own stretch of them.


@dataclass(frozen=True)
class SilhouetteRays:
    """Rays that should just graze the surface."""

    view: Int[Tensor, "n"]
    gap: Float[Tensor, "n"]  # Pixels by which each clears the surface; negative if it cuts in.
    confidence: Float[Tensor, "n"]  # In its view's mask, from 0 to 1.
    share: float  # How many such places the images have, for the object's area, against a round one's 1.


@dataclass(frozen=True)
class Batch:
    """What a loss may use. Lengths are in the normalised frame, unless they are in pixels."""

    model: SurfaceModel
    progress: float
    pixels: Pixels
    hits: Hits
    found: Bool[Tensor, "n"]  # The ray met the surface. If not, its hit is its closest approach.
    usable: Bool[Tensor, "n"]  # It met the object, and not edge-on.
    clearance: Float[Tensor, "n"]  # The field at the hit, in pixels.
    off: Float[Tensor, "n"]  # Predicted, in the images' units.
    active: Float[Tensor, "n"]  # Predicted on − off.
    error: Float[Tensor, "n"]  # Of that, over its mean level.
    normal_pairs: tuple[Float[Tensor, "m 3"], Float[Tensor, "m 3"]]  # At a hit, and about a cell from it.
    gradients: Float[Tensor, "k 3"]  # Of the field, at every point that was read.
    outline: SilhouetteRays  # Through the masks' outlines.
    edges: SilhouetteRays  # Through the images' edges. They move only the rig, and the surface as a whole.


class Batches:
    def __init__(
        self,
        model: SurfaceModel,
        views: Sequence[View],
        rays: int,
        scales: Scales,
        late_shading: float,
        seed: int,
    ) -> None:
        self.model, self.rays, self.scales, self.late_shading, self.seed = (
            model,
            rays,
            scales,
            late_shading,
            seed,
        )
        scene, device = model.scene, model.log_mask_misfit.device
        imagers = [*views, *(view.right for view in views if view.right)]
        self.rig = Rig(scene.imagers, [view.projector for view in imagers], scene.bounds).to(device)
        self.silhouettes = Silhouettes(imagers, scene, device)
        self.interior = PixelTable.of_views(imagers, [d < -_RIM for d in self.silhouettes.distances], device)
        require(len(self.interior), "the object is too small in the images: lower data.downscale")
        jitters = torch.randn(3, _JITTERS + rays, generator=torch.Generator().manual_seed(seed))
        self._jitters = (model.shape.layout.cell * jitters).to(device).T

    def draw(self, step: int, progress: float) -> Batch:
        model, pixel_size = self.model, self.model.scene.pixel_size
        pixels = self.interior.batch(self.rays, step, self.seed)
        tables = (self.silhouettes.outlines, _OUTLINE_SHARE), (self.silhouettes.edges, _EDGE_SHARE)
        outline, edges = (table.batch(round(share * self.rays), step, self.seed) for table, share in tables)
        every_ray = self.rig.rays(
            torch.cat([pixels.view, outline.view, edges.view]),
            one_after_another([pixels.position, outline.position, edges.position]),
            model.calibration.motion(),
        )
        rays, grazing = every_ray[: self.rays], every_ray[self.rays :]

        field = model.shape()
        traced, found = field.trace(rays.origins, rays.directions)
        deepest_level = -(self.scales.mask_slack + 1) * pixel_size
        closest, _ = field.trace(grazing.origins, grazing.directions, deepest_level, _SILHOUETTE_STEP)
        points, grazed = rays.points_at(traced), grazing.points_at(closest)
        paired = slice(step % 2, None, 2)
        near, far = self._jittered(points.detach(), paired, step)
        # One query for all, because each one's backward pass fills a whole grid.
        queries = [points.detach(), grazed.detach(), near, far]
        all_values, all_gradients = field(one_after_another(queries))
        values, gradients = (part.split(list(map(len, queries))) for part in (all_values, all_gradients))

        hits = differentiable_hits(rays, traced, points, values[0], gradients[0])
        usable = found & (hits.incidence > self.scales.least_incidence) & model.is_above_table(points)
        lit = hits
        if model.pattern is not None:
            # Shading guides a rough shape, but biases a fine one.
            pull = 1 + (self.late_shading - 1) * ramp(progress, 0.3, 0.5)
            lit = replace(hits, normal=torch.lerp(hits.normal.detach(), hits.normal, pull))
        exposure = model.calibration.exposures().index_select(0, pixels.view)
        off, active = model.shade(
            field, rays, lit, Captured(pixels.off / exposure.detach(), pixels.on / exposure.detach())
        )
        off, active = exposure * off, exposure * active
        if model.pattern is not None:
            active = active + model.scene.active_level * model.stray_light(pixels.view, pixels.position)

        # Some edges are the background's, and would raise spikes.
        count, inflation = len(outline.view), model.shape.inflation
        cleared = torch.cat(
            [values[1][:count], values[1][count:].detach() + (inflation.detach() - inflation)]
        )
        gaps = (following(grazed, cleared, gradients[1]) / pixel_size).split([count, len(edges.view)])
        confidence = self.silhouettes.confidence(model.log_mask_misfit.detach().exp(), self.scales.exact_mask)
        outline_rays, edge_rays = (
            SilhouetteRays(
                drawn.view,
                gap,
                confidence.index_select(0, drawn.view),
                len(table) / len(self.interior) / _USUAL_OUTLINE,
            )
            for drawn, gap, (table, _) in zip((outline, edges), gaps, tables, strict=True)
        )
        return Batch(
            model,
            progress,
            pixels,
            hits,
            found,
            usable,
            values[0] / pixel_size,
            off,
            active,
            active_error(off, active, pixels, model.scene),
            (hits.normal[paired], unit(gradients[2])),
            all_gradients,
            outline_rays,
            edge_rays,
        )

    def _jittered(
        self, points: Float[Tensor, "n 3"], paired: slice, step: int
    ) -> tuple[Float[Tensor, "m 3"], Float[Tensor, "k 3"]]:
        """Near samples smooth the normals, and far ones keep the field a distance."""
        jitters = self._jitters[derived_seed(self.seed, step) % _JITTERS :]
        near, far = points[paired], points[step % 8 :: 8]
        return near + jitters[: len(near)], far + _FAR_CELLS * jitters[: len(far)]
