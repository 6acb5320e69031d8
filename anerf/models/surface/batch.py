"""A training step's rays: which are drawn, and all that the model says of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from anerf.capture.types import View
from anerf.errors import require
from anerf.geometry.rays import Rig
from anerf.geometry.vectors import one_after_another, unit
from anerf.models.surface.model import Captured, Hits, SurfaceModel, differentiable_hits, following
from anerf.models.surface.settings import SurfaceRecipe
from anerf.models.surface.silhouettes import Silhouettes, image_gradient, rounding
from anerf.training.losses import active_error
from anerf.training.pixels import Pixels, PixelTable, derived_seed

# Pixels either side of an outline that mix object and background. A mask's are left out. Those around a
# first shape are taken, since only they can carve it where it is too large.
_RIM = 1.5
_TABLE_MARGIN = 10.0  # Pixels of table around the object.
_SILHOUETTE_SHARES = 1 / 12, 1 / 32, 1 / 16  # Silhouette rays, for each ray at the object.
_USUAL_OUTLINE = 0.025  # Points on the outline of a compact object, for each of its pixels.
_SILHOUETTE_STEP = 1.2  # Cells. The field's least value along a ray takes fewer steps to find than a hit.
_STEEPEST = 4  # Of the mean slope: a steeper pixel gets no more rays.
_FAR_CELLS = 4.0  # From its hit to a far jittered sample. A near one lies about a cell away.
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
    confidence: Float[Tensor, "n"]  # In its view's mask, from 0 to 1.
    clearance: Float[Tensor, "n"]  # The field at the hit, in pixels.
    off: Float[Tensor, "n"]  # Predicted, in the images' units.
    active: Float[Tensor, "n"]  # Predicted on − off.
    error: Float[Tensor, "n"]  # Of that, over its mean level.
    noise: Float[Tensor, "n"]  # The error to expect.
    normal_pairs: tuple[Float[Tensor, "m 3"], Float[Tensor, "m 3"]]  # At a hit, and about a cell from it.
    gradients: Float[Tensor, "k 3"]  # Of the field, at every point that was read.
    outline: SilhouetteRays  # Through the masks' outlines.
    background: SilhouetteRays  # Through the pixels just outside them.
    edges: SilhouetteRays  # Through the images' edges.


class Batches:
    def __init__(self, model: SurfaceModel, views: Sequence[View], recipe: SurfaceRecipe, seed: int) -> None:
        self.model, self.seed, self.rays, self.scales = model, seed, recipe.rays, recipe.scales
        self.shading = recipe.weights.shading
        scene, device = model.scene, model.log_mask_misfit.device
        imagers = [*views, *(view.right for view in views if view.right)]
        self.rig = Rig(scene.imagers, [view.projector for view in imagers], scene.bounds).to(device)
        self.silhouettes = Silhouettes(imagers, scene, device)
        # One imager leaves the pattern's offset nearly free. The table is at a known depth, and so fixes it.
        self.uses_table = scene.table is not None and not scene.right_cameras
        beyond = _TABLE_MARGIN if self.uses_table else _RIM
        inside = [
            (distance < (beyond if view.mask is None else -_RIM)) & (view.valid is None or view.valid)
            for view, distance in zip(imagers, self.silhouettes.distances, strict=True)
        ]
        self.interior = PixelTable.of_views(imagers, inside, device)
        require(len(self.interior), "the object is too small in the images: lower data.downscale")
        if model.pattern is not None:
            flanks = np.concatenate([_flanks(view, part) for view, part in zip(imagers, inside, strict=True)])
            steepness = (flanks / (flanks.mean() + 1e-12)).clip(max=_STEEPEST)
            self.interior.favour(1 - recipe.rays_at_flanks + recipe.rays_at_flanks * steepness)
        jitters = torch.randn(3, _JITTERS + self.rays, generator=torch.Generator().manual_seed(seed))
        self._jitters = (model.shape.layout.cell * jitters).to(device).T

    def draw(self, step: int, progress: float) -> Batch:
        model, pixel_size = self.model, self.model.scene.pixel_size
        pixels = self.interior.batch(self.rays, step, self.seed)
        tables = self.silhouettes.outlines, self.silhouettes.background, self.silhouettes.edges
        drawn = [
            table.batch(round(share * self.rays), step, self.seed)
            for table, share in zip(tables, _SILHOUETTE_SHARES, strict=True)
        ]
        every_ray = self.rig.rays(
            torch.cat([part.view for part in (pixels, *drawn)]),
            one_after_another([part.position for part in (pixels, *drawn)]),
            model.calibration.motion(),
        )
        rays, grazing = every_ray[: self.rays], every_ray[self.rays :]

        field = model.shape()
        traced, found = model.trace(field, rays)
        deepest_level = -(self.scales.mask_slack + 1) * pixel_size
        closest, _ = model.trace(field, grazing, deepest_level, _SILHOUETTE_STEP)
        points, grazed = rays.points_at(traced), grazing.points_at(closest)
        paired = slice(step % 2, None, 2)
        near, far = self._jittered(points.detach(), paired, step)
        # One query for all, because each one's backward pass fills a whole grid.
        queries = [points.detach(), grazed.detach(), near, far]
        all_values, all_gradients = field(one_after_another(queries))
        values, gradients = (part.split(list(map(len, queries))) for part in (all_values, all_gradients))

        hits = differentiable_hits(rays, traced, points, values[0], gradients[0])
        lit, usable = hits, found
        if self.uses_table:
            lit, usable = hits.where(found, model.table_hits(rays)), found | pixels.coverage.isnan()
        usable = usable & (lit.incidence > self.scales.least_incidence)
        if model.pattern is not None:
            # Shading shows relief that the dots are too sparse for, but at full strength it biases the shape.
            lit = replace(lit, normal=torch.lerp(lit.normal.detach(), lit.normal, self.shading))
        exposure = model.calibration.exposures().index_select(0, pixels.view)
        off, active = model.shade(
            field, rays, lit, Captured(pixels.off / exposure.detach(), pixels.on / exposure.detach())
        )
        off, active = exposure * off, exposure * active
        if model.pattern is not None:
            active = active + model.scene.active_level * model.stray_light(pixels.view, pixels.position)

        cleared = following(grazed, values[1], gradients[1])
        counts = [len(part.view) for part in drawn]
        at_outline, beside, at_edges = (cleared / pixel_size).split(counts)
        on_outline = slice(counts[0])
        rounded = rounding(field, grazed[on_outline], cleared[on_outline], self.scales.blur * pixel_size)
        gaps = at_outline - rounded / pixel_size, beside, at_edges
        confidence = self.silhouettes.confidence(model.log_mask_misfit.detach().exp(), self.scales.exact_mask)
        usual = _USUAL_OUTLINE * len(self.interior)
        silhouette_rays = [
            SilhouetteRays(part.view, gap, confidence.index_select(0, part.view), len(table) / usual)
            for part, gap, table in zip(drawn, gaps, tables, strict=True)
        ]
        return Batch(
            model,
            progress,
            pixels,
            hits,
            found,
            usable,
            confidence.index_select(0, pixels.view),
            values[0] / pixel_size,
            off,
            active,
            active_error(off, active, pixels, model.scene),
            model.noise(active.detach().relu() / model.scene.active_level),
            (hits.normal[paired], unit(gradients[2])),
            all_gradients,
            *silhouette_rays,
        )

    def _jittered(
        self, points: Float[Tensor, "n 3"], paired: slice, step: int
    ) -> tuple[Float[Tensor, "m 3"], Float[Tensor, "k 3"]]:
        """Near samples smooth the normals, and far ones keep the field a distance."""
        jitters = self._jitters[derived_seed(self.seed, step) % _JITTERS :]
        near, far = points[paired], points[step % 8 :: 8]
        return near + jitters[: len(near)], far + _FAR_CELLS * jitters[: len(far)]


def _flanks(view: View, chosen: Bool[np.ndarray, "height width"]) -> Float[np.ndarray, "n"]:
    """The slope of on − off along the baseline. Only where that is steep does a pixel tell depth."""
    x, y, _ = (view.projector.position - view.camera.position) @ view.camera.rotation
    dx, dy = image_gradient(cv2.GaussianBlur(view.on - view.off, (0, 0), 0.7))
    angle = math.atan2(y, x)
    return np.abs(math.cos(angle) * dx[chosen] + math.sin(angle) * dy[chosen])
