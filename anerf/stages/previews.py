"""Cheap looks at a model while it trains. They only read it, so they cannot change the result."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float

from anerf.capture.types import View
from anerf.evaluation.images import psnr
from anerf.evaluation.regions import thinned
from anerf.geometry.camera import Camera, Intrinsics
from anerf.geometry.rays import Rig
from anerf.geometry.sampling import sample_surface_independently
from anerf.geometry.surface import Surface
from anerf.rendering.model import Model
from anerf.reports.pictures import bright_level, normal_colours, window_around
from anerf.stages.fitting import Preview, TrainedRun
from anerf.stages.scoring import References, compared_pixels, image_pairs

_MOST_PIXELS = 24_000
_PANEL_PIXELS = 320  # A smaller picture is enlarged.
_RAYS_AT_TRUTH = 2048
_MOST_FACES = 50_000  # Of the truth, to aim at.


@dataclass(frozen=True)
class Previewer:
    references: References

    def __call__(self, run: TrainedRun) -> Preview | None:
        """None if training left out every view that is kept for scoring."""
        scene, views = run.model.scene, self.references.views  # Held-out ones come first.
        if not (
            usable := [(of, view) for of, view in views if of != "train" or view.name in scene.view_names]
        ):
            return None
        split, view = usable[0]
        name, prefix = (view.name, "train_") if split == "train" else (None, "")
        view = _around_object(view, scene.bounds.corners)
        images = run.render(split, view.name, view.camera, view.projector)
        view = run.corrections.of_view(view, name)
        pairs = image_pairs(view, images, active=run.model.pattern is not None)
        inside = compared_pixels(view, images)
        scores = {f"{prefix}psnr_{light}": psnr(*pair, inside) for light, pair in pairs.items()}
        if (truth := self.references.truth) and len(points := _points_towards(run.model, self._targets)):
            scores["accuracy_mm"] = 1000 * float(truth.index.distances(points).mean())

        captured, rendered = pairs.get("on", (view.off, images.off))
        greys = np.hstack([captured, rendered]) / bright_level(captured)
        picture = np.hstack([np.dstack([greys] * 3), normal_colours(images.normal)])
        zoom = max(_PANEL_PIXELS // max(captured.shape), 1)
        return Preview(scores, picture.repeat(zoom, 0).repeat(zoom, 1))

    @cached_property
    def _targets(self) -> Float[np.ndarray, "n 3"]:
        assert self.references.truth is not None
        truth = self.references.truth.surface
        if truth.faces is None:
            return thinned(truth, _RAYS_AT_TRUTH).points
        some = Surface(truth.points, truth.faces[:: len(truth.faces) // _MOST_FACES + 1])
        return sample_surface_independently(some, _RAYS_AT_TRUTH, seed=0).points


def _around_object(view: View, corners: Float[np.ndarray, "8 3"]) -> View:
    """Every nth pixel of the object's rectangle. A mean over those is unbiased, which shrinking is not."""
    lens, shown = view.camera.intrinsics, view.mask
    if shown is None:
        grid, box = lens.pixel_grid(), view.camera.project(corners)[0]
        shown = ((grid >= box.min(0)) & (grid <= box.max(0))).all(-1)
    rows, columns = window_around(shown > 0)
    step = math.ceil(math.sqrt(shown[rows, columns].size / _MOST_PIXELS))
    kept = np.s_[rows.start : rows.stop : step, columns.start : columns.stop : step]
    height, width = shown[kept].shape
    centre = (lens.cx - columns.start) / step, (lens.cy - rows.start) / step
    camera = Camera(
        Intrinsics(lens.fx / step, lens.fy / step, *centre, width, height), view.camera.world_from_camera
    )
    mask = None if view.mask is None else view.mask[kept]
    on, off, saturated = view.on[kept], view.off[kept], view.saturated[kept]
    return View(view.name, camera, view.projector, on, off, saturated, mask, has_off=view.has_off)


@torch.no_grad()
def _points_towards(model: Model, targets: Float[np.ndarray, "m 3"]) -> Float[np.ndarray, "n 3"]:
    """Where rays from the training cameras towards `targets` meet the model. It spares extracting a mesh."""
    scene, device = model.scene, next(model.parameters()).device
    views, pixels = [], []
    for index, camera in enumerate(scene.cameras):
        aims = camera.project(targets[index :: len(scene.cameras)])[0]
        pixels.append(aims[camera.intrinsics.contains(aims)])
        views += [index] * len(pixels[-1])
    rays = (
        Rig(scene.cameras, scene.projectors, scene.bounds)
        .to(device)
        .rays(
            torch.tensor(views, dtype=torch.long, device=device),
            torch.tensor(np.concatenate(pixels), dtype=torch.float32, device=device),
        )
    )
    render, points = model.renderer(), [np.empty((0, 3))]
    for start in range(0, len(views), model.rays_at_once):
        some = rays[start : start + model.rays_at_once]
        seen = render(some)
        points.append(some.points_at(seen.distance)[seen.opacity >= 0.5].cpu().numpy())
    return scene.bounds.to_world(np.concatenate(points))
