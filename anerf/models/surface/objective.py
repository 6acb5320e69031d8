"""The signed-distance model's losses. `fused/` computes the same numbers, faster."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from anerf.capture.outlines import outline_distance
from anerf.capture.types import View
from anerf.errors import require
from anerf.fields.distance import DistanceField
from anerf.geometry.rays import Rays, Rig
from anerf.geometry.vectors import dot, one_after_another, unit
from anerf.models.surface import schedule as schedule
from anerf.models.surface.edges import edge_errors, edge_table, find_edges
from anerf.models.surface.exact_masks import masks_are_exact
from anerf.models.surface.model import Clues, Hits, SurfaceModel, differentiable_hits
from anerf.models.surface.outline import RIM, SLACK, Outlines
from anerf.models.surface.plane_sweep import recut_by_search
from anerf.rendering.scene import Scene
from anerf.training.objective import ParameterGroup
from anerf.training.pixels import Pixels, PixelTable, derived_seed, joined

Scalar = Float[Tensor, ""]

LEAST_INCIDENCE = 0.1  # A pixel that sees the surface more edge-on than this covers too much of it.
NOISE = 0.05  # Of the mean of on − off. Errors under it are squared, and larger ones are not.
DARK = 0.1  # Of the ambient level. Darker pixels say little about the surface's texture.
SMALL_BEND = 1e-3  # Of a normal's squared turn. Less counts as its square, and more as itself.
CREASE = 0.4  # A normal that turns much more than this has crossed a real edge, and is pulled less.
RIDGE = 0.25  # A slope that falls much further short of 1 lies in the middle of a thin part, likewise.
HOLE_WEIGHT = 4  # Of rays inside a mask that miss the surface, beside the outline's 1.
SKIMMING_STEP = 1.2  # Cells. These rays look for the field's least value, which needs fewer steps than a hit.
_THIN_OUTLINE_WEIGHT = 4  # Thin parts have several times as many pixels on their outline, for their area.
_FAR_EVERY, _FAR_CELLS = 4, 4.0  # The other companions lie about one cell from their points.
_COMPANION_CHOICES = 1 << 14  # They are drawn once, and each step takes its own stretch of them.
_TELLING_BASELINE = 0.02  # Of the distance. With less, the dots cannot judge a mask.


@dataclass(frozen=True)
class LossWeights:
    ambient: float
    eikonal: float
    smoothness: float
    outline: float
    edges: float

    def __post_init__(self) -> None:
        require(min(vars(self).values()) >= 0, "model.weights must be 0 or more")


class SurfaceObjective:
    def __init__(
        self,
        model: SurfaceModel,
        views: Sequence[View],
        rays: int,
        groups: list[ParameterGroup],
        weights: LossWeights,
        seed: int,
    ) -> None:
        self.model, self.views, self.rays, self.weights, self.seed = model, views, rays, weights, seed
        self._groups = groups
        scene, device = model.scene, model.mask_misfit.device
        self.rig = Rig(scene.cameras, scene.projectors, scene.bounds).to(device)
        self.pixel_size = scene.pixel_size
        distances = [_outline_distance(view, scene) for view in views]
        self.regions = [distance < 0 for distance in distances]
        interior = PixelTable.of_views(views, [distance < -RIM for distance in distances], device)
        require(len(interior), "the object is too small in the images: lower data.downscale")
        self.outlines = Outlines(views, distances, model.mask_misfit)
        baseline = float(self.rig.light_in_camera[:, :2].norm(dim=1).mean()) / scene.camera_distance
        self.dots_tell_depth = model.pattern is not None and baseline > _TELLING_BASELINE

        # Most rays are aimed at the object. The others skim its silhouette, at the masks or at the edges.
        rims = (self.outlines.rim, 3 * rays // 32), (self.outlines.beyond, rays // 32)
        found = [
            find_edges(view.off / scene.ambient_level, d) for view, d in zip(views, distances, strict=True)
        ]
        edges, self.most_edge_rays = edge_table(found, device), rays // 16
        # A few stray edges make a small batch, and so have little say.
        edge_rays = min(self.most_edge_rays, len(edges) // 4) * self.dots_tell_depth
        self.draws = [
            (interior, rays),
            *((rim, size * bool(len(rim))) for rim, size in rims),
            (edges, edge_rays),
        ]
        self.skimming_level = -(SLACK + 1) * self.pixel_size
        # Thin parts hold too few dots to stand without their masks, however rough those are.
        self._trusts_at_first = scene.thin_width is not None or masks_are_exact(views, found)
        self.outline_weight = weights.outline * (1 if scene.thin_width is None else _THIN_OUTLINE_WEIGHT)

        is_far = torch.arange(2 * rays + _COMPANION_CHOICES * _FAR_EVERY) % _FAR_EVERY == 0
        normal = torch.randn(len(is_far), 3, generator=torch.Generator().manual_seed(seed))
        spread = model.shape.layout.cell * torch.where(is_far, _FAR_CELLS, 1.0)
        self._companions = (normal * spread[:, None]).to(device)
        self.smoothness_weights = (weights.smoothness * ~is_far[:rays] / (~is_far[:rays]).sum()).to(device)

    def parameter_groups(self) -> list[ParameterGroup]:
        return self._groups

    @torch.no_grad()
    def prepare(self, step: int, progress: float) -> None:
        """What only a few steps begin with."""
        if self.dots_tell_depth and any(schedule.passes(time, step, progress) for time in schedule.SEARCHES):
            recut_by_search(self.model, self.views, self.regions)
        if step == 0:
            pixels = self.draws[0][0].batch(self.rays, step, self.seed)
            rays = self.rig.rays(pixels.view, pixels.position)
            traced, found = self.model.shape().trace(rays.origins, rays.directions)
            if found.any():
                self.model.calibration.distance.copy_((traced * rays.z_per_distance)[found].median())

    def companions(self, step: int) -> Float[Tensor, "n 3"]:
        """From each ray's point to a second. Near ones smooth the normals; far ones keep it a distance."""
        first = derived_seed(self.seed, step) % _COMPANION_CHOICES * _FAR_EVERY
        return self._companions[first : first + sum(size for _, size in self.draws)]

    def doubt(self, progress: float) -> Float[Tensor, "views"]:
        """In each view's mask."""
        if not self.dots_tell_depth:
            return self.outlines.doubt(trust=True)
        return self.outlines.doubt(trust=None if progress > schedule.MASKS_JUDGED else self._trusts_at_first)

    def losses(self, step: int, progress: float, generator: torch.Generator) -> dict[str, Scalar]:
        self.prepare(step, progress)
        field = self.model.shape()
        pixels, *rims, edges = (table.batch(size, step, self.seed) for table, size in self.draws)
        rim = joined(rims)
        everything = joined([pixels, rim, edges])
        all_rays = self.rig.rays(everything.view, everything.position, self.model.calibration.motion())
        rays, skimming = all_rays[: self.rays], all_rays[self.rays :]
        traced, found = field.trace(rays.origins, rays.directions)
        deepest, _ = field.trace(skimming.origins, skimming.directions, self.skimming_level, SKIMMING_STEP)

        points, skimmed = rays.points_at(traced), skimming.points_at(deepest)
        companions = one_after_another([points, skimmed]) + self.companions(step)
        values, gradients, eikonal = _query(field, [points, skimmed, companions])

        hits = differentiable_hits(rays, traced, points, values[0], gradients[0])
        usable = found & (hits.incidence > LEAST_INCIDENCE)
        errors = self._image_errors(field, rays, hits, pixels, progress)
        losses = {name: (error * usable).mean() for name, error in errors.items()}
        turn = hits.normal - unit(gradients[2][: self.rays])
        bend = (dot(turn, turn) + SMALL_BEND).sqrt()
        losses["smoothness"] = CREASE * (bend / CREASE).atan() @ self.smoothness_weights
        losses["eikonal"] = self.weights.eikonal * eikonal

        doubt = self.doubt(progress)
        by_pose = dot(gradients[1].detach(), skimmed - skimmed.detach())
        count = len(rim.view)
        if count:
            outline = self.outlines.loss(rim, (values[1] + by_pose)[:count] / self.pixel_size, doubt)
            missed_by = (values[0] / self.pixel_size - SLACK * doubt.index_select(0, pixels.view)).relu()
            holes = (missed_by * (~found & (pixels.coverage > 0))).mean()
            losses["outline"] = self.outline_weight * (outline + HOLE_WEIGHT * holes)
        if len(edges.view):
            # Some edges are the background's. They would raise spikes, so all move only the whole surface.
            inflation = self.model.shape.inflation
            gaps = (values[1].detach() + (inflation.detach() - inflation) + by_pose)[count:] / self.pixel_size
            misses = edge_errors(gaps, schedule.edge_reach(progress)) * doubt.index_select(0, edges.view)
            losses["edges"] = self.weights.edges * misses.sum() / self.most_edge_rays
        return losses

    def _image_errors(
        self, field: DistanceField, rays: Rays, hits: Hits, pixels: Pixels, progress: float
    ) -> dict[str, Float[Tensor, "n"]]:
        model, scene = self.model, self.model.scene
        exposure = model.calibration.exposures().index_select(0, pixels.view)
        if model.pattern is None:
            # Without dots, the surface's own texture is what places it, so the features move the hit.
            off = exposure * model.ambient_light(rays, hits, model.features(rays.points_at(hits.distance)))
            return {"ambient": (off - pixels.off).abs() / scene.ambient_level}

        hits = replace(
            hits, normal=torch.lerp(hits.normal.detach(), hits.normal, schedule.shading_pull(progress))
        )
        features = model.features(hits.point)
        off = exposure * model.ambient_light(rays, hits, features)
        dark = DARK * scene.ambient_level
        texture = ((pixels.off.relu() + dark) / (off.detach() + dark)).log()
        captured = pixels.on - pixels.off
        clues = Clues(texture, captured / exposure.detach())
        error = (
            exposure * model.active_light(field, rays, hits, features, clues) - captured
        ) / scene.active_level
        error = error + model.stray_light(pixels.view, pixels.position)
        # A saturated pixel says only "at least this bright".
        error = torch.where(pixels.saturated, error.clamp(max=0), error)
        return {
            "active": (error.square() + NOISE**2).sqrt(),
            "ambient": self.weights.ambient / scene.ambient_level * (off - pixels.off).abs(),
        }


def _outline_distance(view: View, scene: Scene) -> Float[np.ndarray, "height width"]:
    if view.mask is not None:
        return view.outline_distance
    assert scene.solid is not None
    return outline_distance(scene.solid.silhouette(view.camera).astype(np.float32))


def _query(
    field: DistanceField, batches: list[Float[Tensor, "_ 3"]]
) -> tuple[Sequence[Float[Tensor, "_"]], Sequence[Float[Tensor, "_ 3"]], Scalar]:
    """Values and gradients for each batch, and how far all the gradients are from unit length.

    One query for all, because each one's backward pass fills a whole grid.
    """
    sizes = [len(batch) for batch in batches]
    values, gradients = field(one_after_another([batch.detach() for batch in batches]))
    gradients = gradients.T.contiguous()
    excess = (gradients.square().sum(0) + 1e-12).sqrt() - 1
    eikonal = torch.where(excess < 0, RIDGE**2 * (excess / RIDGE).square().log1p(), excess.square()).mean()
    return values.split(sizes), [part.T for part in gradients.split(sizes, 1)], eikonal
