"""Launches the kernels of one step."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from anerf.fields.ambient import AmbientRadiance
from anerf.fields.features import FeatureGrid
from anerf.fields.mlp import SmallMlp
from anerf.kernels.compiling import rehearsal
from anerf.kernels.features import scatter_to_features
from anerf.kernels.launch import is_simulated, kernel_array
from anerf.kernels.spline import scatter_to_spline
from anerf.kernels.texture import scatter_to_texture
from anerf.kernels.trace import Tracing
from anerf.light.pattern import SplinePattern
from anerf.light.reflectance import Reflectance
from anerf.light.stray import StrayLight
from anerf.models.surface import schedule as schedule
from anerf.models.surface.model import SurfaceModel
from anerf.models.surface.objective import SKIMMING_STEP, Scalar, SurfaceObjective
from anerf.rendering.calibration import Calibration
from anerf.training.fused import columns, geometry, shading
from anerf.training.fused.buffers import Buffers
from anerf.training.fused.rig import correct_rig, pull_rig
from anerf.training.fused.silhouette import compare_silhouettes
from anerf.training.objective import ParameterGroup

_STOCK_PARTS = {
    "features": FeatureGrid,
    "ambient": AmbientRadiance,
    "reflectance": Reflectance,
    "stray_light": StrayLight,
    "calibration": Calibration,
}


def can_be_fused(model: SurfaceModel) -> bool:
    """The kernels compute the stock parts. A model with any other, even a subclass, trains by autograd."""
    parts = [(getattr(model, name), stock) for name, stock in _STOCK_PARTS.items()]
    parts += [(model, SurfaceModel), *([(model.pattern, SplinePattern)] if model.pattern else [])]
    return all(type(part) is stock for part, stock in parts) and all(
        type(head.mlp) is SmallMlp for head in (model.ambient, model.reflectance)
    )


class FusedObjective:
    """`losses` also sets every learning parameter's gradient."""

    def __init__(self, twin: SurfaceObjective) -> None:
        self.twin, self.model, self._buffers = twin, twin.model, Buffers(twin)
        device, record = twin.model.mask_misfit.device, self._buffers.geometry
        self._aimed, self._skimming = (
            Tracing(twin.rays, device),
            Tracing(self._buffers.count - twin.rays, device),
        )
        centre = kernel_array((torch.tensor(self.model.shape.layout.shape, device=device) - 1) / 2)
        cameras = (
            kernel_array(twin.rig.camera_from_pixel.contiguous()),
            record.world_from_camera,
            centre,
            record.cell,
        )
        spans = pairwise(accumulate((size for _, size in twin.draws), initial=0))
        self._casts = [
            (
                table,
                size,
                (*cameras, record.pixels[start:end], record.in_camera[start:end], record.rays[start:end]),
            )
            for (table, size), (start, end) in zip(twin.draws, spans, strict=True)
            if size
        ]
        if device.type == "cpu" and not is_simulated():
            self._compile()

    def _compile(self) -> None:
        """All the kernels of a step and of a picture, together. Nothing is computed, so nothing changes."""
        one_ray = self.twin.rig.rays(torch.zeros(1, dtype=torch.long), torch.zeros(1, 2))
        with rehearsal():
            self.losses(step=1, progress=0, generator=torch.Generator())
            with torch.no_grad():
                self.model.renderer()(one_ray)
        self.model.zero_grad()

    def parameter_groups(self) -> list[ParameterGroup]:
        return self.twin.parameter_groups()

    def losses(self, step: int, progress: float, generator: torch.Generator) -> dict[str, Scalar]:
        twin, buffers, count = self.twin, self._buffers, self._buffers.count
        twin.prepare(step, progress)
        grid = self.model.shape().grid
        record = buffers.geometry._replace(
            grid=kernel_array(grid), companions=kernel_array(twin.companions(step))
        )
        correct_rig(buffers.corrections)
        self._trace(step, record)
        geometry.meet(count, record)
        self._shade(record.grid, progress)
        doubt, reach = kernel_array(twin.doubt(progress)), np.float32(schedule.edge_reach(progress))
        compare_silhouettes(count, buffers.silhouette._replace(doubt=doubt, edge_reach=reach))
        geometry.pull(count, record)

        by_view = buffers.tensors["by_view"].zero_()
        geometry.sum_by_view(count, by_view, record.pixels, record.terms)
        twin.outlines.note_misfit(by_view[:, columns.MISFIT_CHANGE], by_view[:, columns.MISFIT_RAYS])
        pull_rig(buffers.corrections)
        for name, parameter in buffers.rig_parameters.items():
            parameter.grad = buffers.tensors[f"d_{name}"].view_as(parameter)
        if grid.requires_grad:
            self._pull_shape(grid, record)
        return self._named(by_view.sum(0))

    def _trace(self, step: int, record: geometry.Geometry) -> None:
        for table, size, arrays in self._casts:
            geometry.cast(size, table.rows, *table.draw(size, step, self.twin.seed), *arrays)
        rays, traced, found, aimed = record.rays, record.traced, record.found, self.twin.rays
        self._aimed.run(record.grid, rays[:aimed], traced[:aimed], found[:aimed])
        if self._buffers.count > aimed:
            level = self.twin.skimming_level / self.model.shape.layout.cell
            self._skimming.run(record.grid, rays[aimed:], traced[aimed:], found[aimed:], level, SKIMMING_STEP)

    def _shade(self, grid: Any, progress: float) -> None:
        buffers, rays, pattern = self._buffers, self.twin.rays, self.model.pattern
        pull = np.float32(1 if pattern is None else schedule.shading_pull(progress))
        ambient = buffers.ambient._replace(shading_pull=pull)
        shading.feed_ambient(rays, ambient)
        buffers.ambient_mlp.forward()
        shading.compare_off(rays, ambient)
        if pattern is not None:
            self._shade_active(pattern, buffers.active._replace(grid=grid, shading_pull=pull))
        buffers.ambient_mlp.backward()
        shading.pull_ambient(rays, ambient)
        scatter_to_features(
            rays, _cleared(self.model.features.values), ambient.feature_points, ambient.d_features
        )

    def _shade_active(self, pattern: SplinePattern, active: shading.Active) -> None:
        rays, mlp, atlas = self.twin.rays, self._buffers.reflectance_mlp, self.model.stray_light.atlas
        shading.feed_reflectance(rays, active)
        mlp.forward()
        shading.compare_on(rays, active)
        mlp.backward()
        shading.pull_reflectance(rays, active)
        d_texels = _cleared(pattern.texels)
        scatter_to_texture(rays, d_texels, active.texel_positions, active.d_texel_values)
        if pattern.is_fixed is not None:
            d_texels.masked_fill_(pattern.is_fixed, 0)
        if atlas.requires_grad:
            scatter_to_texture(rays, _cleared(atlas), active.atlas_positions, active.d_atlas_values)

    def _pull_shape(self, grid: Float[Tensor, "x y z"], record: geometry.Geometry) -> None:
        """Autograd does the rest, so any field that yields a grid will do. `backward` would copy a grid."""
        d_grid = torch.zeros_like(grid)
        scatter_to_spline(len(record.points), d_grid, record.points, record.d_values, record.d_slopes)
        learning = [parameter for parameter in self.model.shape.parameters() if parameter.requires_grad]
        for parameter, gradient in zip(learning, torch.autograd.grad(grid, learning, d_grid), strict=True):
            parameter.grad = gradient.contiguous() if parameter.grad is None else parameter.grad + gradient

    def _named(self, sums: Float[Tensor, "terms"]) -> dict[str, Scalar]:
        names = "active", "ambient", "smoothness", "eikonal", "outline", "edges"
        present = (
            self.model.pattern is not None,
            True,
            True,
            True,
            self._buffers.rim_rays,
            self._buffers.edge_rays,
        )
        losses = zip(names, sums[columns.ACTIVE_LOSS :], present, strict=True)
        return {name: loss for name, loss, is_present in losses if is_present}


def _cleared(parameter: Tensor) -> Tensor:
    parameter.grad = torch.zeros_like(parameter)
    return parameter.grad
