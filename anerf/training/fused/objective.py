"""Launches the kernels of one step, on buffers that last the whole run."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from anerf.fields.ambient import AmbientRadiance
from anerf.fields.features import FeatureGrid
from anerf.fields.mlp import SmallMlp
from anerf.geometry.rays import RigPoses
from anerf.kernels.features import scatter_to_features
from anerf.kernels.launch import kernel_array
from anerf.kernels.mlp import BlockedMlp
from anerf.kernels.spline import scatter_to_spline
from anerf.kernels.texture import scatter_to_texture
from anerf.kernels.trace import Tracing
from anerf.light.pattern import SplinePattern
from anerf.light.reflectance import Reflectance
from anerf.light.stray import StrayLight
from anerf.rendering.surface import SurfaceModel
from anerf.training import surface_schedule as schedule
from anerf.training.fused import columns, geometry, shading
from anerf.training.fused.silhouette import Silhouette, compare_silhouettes
from anerf.training.objective import ParameterGroup
from anerf.training.surface_objective import HOLE_WEIGHT, SKIMMING_STEP, Scalar, SurfaceObjective

_STOCK_PARTS = {
    "features": FeatureGrid,
    "ambient": AmbientRadiance,
    "reflectance": Reflectance,
    "stray_light": StrayLight,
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
        self.twin, self.model = twin, twin.model
        model, rays, device = twin.model, twin.rays, twin.model.mask_misfit.device
        self._sizes = [size for _, size in twin.draws]
        count = sum(self._sizes)

        def zeros(*shape: int) -> Any:
            return kernel_array(torch.zeros(shape, device=device))

        self._aimed, self._skimming = Tracing(rays, device), Tracing(count - rays, device)
        self._pixels, self._in_camera = torch.zeros(count, 8, device=device), zeros(count, 3)
        self._rays, self._traced = zeros(count, 6), zeros(count)
        self._found = kernel_array(torch.zeros(count, dtype=torch.bool, device=device))
        self._hits = torch.zeros(count, columns.HIT_COLUMNS, device=device)
        self._shared = {
            "pixels": kernel_array(self._pixels),
            "hits": kernel_array(self._hits),
            "d_hits": zeros(count, columns.DIFFERENTIABLE_COLUMNS),
            "terms": zeros(count, columns.TERM_COLUMNS),
        }
        self._spline = {name: zeros(2 * count, 3) for name in ("points", "slopes", "d_slopes")}
        self._spline["d_values"] = zeros(2 * count)
        self._material = {"features": zeros(rays, 4), "d_features": zeros(rays, 4), "off": zeros(rays)}
        self._feature_points = zeros(rays, 3)
        self._lookups = {name: zeros(rays, 2) for name in ("texel_positions", "atlas_positions")}
        self._lookups |= {name: zeros(rays) for name in ("d_texel_values", "d_atlas_values")}
        self._ambient = BlockedMlp(list(model.ambient.mlp.parameters()), rays)
        self._reflectance = BlockedMlp(list(model.reflectance.mlp.parameters()), rays)
        self._centre = kernel_array((torch.tensor(model.shape.layout.shape, device=device) - 1) / 2)
        self._smoothness_weights = kernel_array(nn.functional.pad(twin.smoothness_weights, (0, count - rays)))
        if model.pattern is not None:
            lens = model.pattern.intrinsics
            self._lens = kernel_array(
                torch.tensor([[lens.fx, lens.fy], [lens.cx, lens.cy]], device=device).float()
            )

    def parameter_groups(self) -> list[ParameterGroup]:
        return self.twin.parameter_groups()

    def losses(self, step: int, progress: float, generator: torch.Generator) -> dict[str, Scalar]:
        twin, model, calibration = self.twin, self.model, self.model.calibration
        twin.prepare(step, progress)
        grid, poses = model.shape().grid, twin.rig.poses(calibration.motion())
        exposures = calibration.exposures()
        record = self._meet(step, kernel_array(grid), poses)
        scale, offset = calibration.pattern_alignment(model.shape.inflation)
        self._shade(record.grid, kernel_array(exposures), scale, offset, progress)
        self._compare_silhouettes(progress)
        geometry.pull(len(self._pixels), record)

        by_view = grid.new_zeros(len(exposures), columns.TERM_COLUMNS)
        geometry.sum_by_view(len(self._pixels), by_view, record.pixels, record.terms)
        twin.outlines.note_misfit(by_view[:, columns.MISFIT_CHANGE], by_view[:, columns.MISFIT_RAYS])
        sums, d_grid = by_view.sum(0), torch.zeros_like(grid)
        scatter_to_spline(len(record.points), d_grid, record.points, record.d_values, record.d_slopes)
        pulls = [
            (grid, d_grid),
            (poses.world_from_camera, by_view[:, : columns.D_ORIGIN_IN_PROJECTOR].unflatten(1, (3, 4))),
            (poses.origin_in_projector, by_view[:, columns.D_ORIGIN_IN_PROJECTOR : columns.D_EXPOSURE]),
            (exposures, by_view[:, columns.D_EXPOSURE]),
            (scale, sums[columns.D_SCALE]),
            (offset, sums[columns.D_OFFSET : columns.D_INFLATION]),
            (model.shape.inflation, sums[columns.D_INFLATION]),
        ]
        _backpropagate(pulls, [*model.shape.parameters(), *calibration.parameters()])
        return self._named(sums)

    def _meet(self, step: int, grid: Any, poses: RigPoses) -> geometry.Geometry:
        twin, cell, count = self.twin, self.model.shape.layout.cell, len(self._pixels)
        rig = {name: kernel_array(table.contiguous()) for name, table in vars(poses).items()}
        cameras = rig.pop("camera_from_pixel"), rig["world_from_camera"], self._centre, cell
        spans = pairwise(accumulate(self._sizes, initial=0))
        for (table, size), (start, end) in zip(twin.draws, spans, strict=True):
            if size:
                outputs = (
                    array[start:end] for array in (self._shared["pixels"], self._in_camera, self._rays)
                )
                geometry.cast(size, table.rows, *table.draw(size, step, twin.seed), *cameras, *outputs)
        arrays = self._rays, self._traced, self._found
        self._aimed.run(grid, *(array[: twin.rays] for array in arrays))
        level = twin.skimming_level / cell
        self._skimming.run(grid, *(array[twin.rays :] for array in arrays), level, SKIMMING_STEP)
        record = geometry.Geometry(
            in_camera=self._in_camera,
            rays=self._rays,
            traced=self._traced,
            found=self._found,
            companions=kernel_array(twin.companions(step)),
            smoothness_weights=self._smoothness_weights,
            grid=grid,
            cell=np.float32(cell),
            share=np.float32(1 / twin.rays),
            eikonal_weight=np.float32(twin.weights.eikonal / (2 * count)),
            **rig | self._shared | self._spline,
        )
        geometry.meet(count, record)
        return record

    def _shade(
        self, grid: Any, exposures: Any, scale: Scalar, offset: Float[Tensor, "2"], progress: float
    ) -> None:
        model, rays, is_passive = self.model, self.twin.rays, self.model.pattern is None
        common = self._shared | self._material | {"exposures": exposures}
        common["shading_pull"] = np.float32(1 if is_passive else schedule.shading_pull(progress))
        ambient = shading.Ambient(
            feature_grid=kernel_array(model.features.values),
            feature_points=self._feature_points,
            feature_cell=np.float32(model.features.layout.cell),
            level=np.float32(model.scene.ambient_level),
            weight=np.float32(1 if is_passive else self.twin.weights.ambient),
            features_move_hits=is_passive,
            **common | self._ambient.arrays,
        )
        shading.feed_ambient(rays, ambient)
        self._ambient.forward()
        shading.compare_off(rays, ambient)
        if not is_passive:
            self._shade_active(grid, torch.cat([scale.detach()[None], offset.detach()]), common)
        self._ambient.backward()
        shading.pull_ambient(rays, ambient)
        scatter_to_features(rays, _cleared(model.features.values), self._feature_points, ambient.d_features)

    def _shade_active(self, grid: Any, alignment: Float[Tensor, "3"], common: dict[str, Any]) -> None:
        model, rays, pattern, atlas = (
            self.model,
            self.twin.rays,
            self.model.pattern,
            self.model.stray_light.atlas,
        )
        assert pattern is not None
        active = shading.Active(
            grid=grid,
            lens=self._lens,
            alignment=kernel_array(alignment),
            texels=kernel_array(pattern.texels),
            atlas=kernel_array(atlas),
            atlas_rows=model.stray_light.rows,
            cell=np.float32(model.shape.layout.cell),
            ambient_level=np.float32(model.scene.ambient_level),
            level=np.float32(model.scene.active_level),
            light_distance=np.float32(model.light_distance),
            **common | self._lookups | self._reflectance.arrays,
        )
        shading.feed_reflectance(rays, active)
        self._reflectance.forward()
        shading.compare_on(rays, active)
        self._reflectance.backward()
        shading.pull_reflectance(rays, active)
        d_texels = _cleared(pattern.texels)
        scatter_to_texture(rays, d_texels, active.texel_positions, active.d_texel_values)
        if pattern.is_fixed is not None:
            d_texels.masked_fill_(pattern.is_fixed, 0)
        if atlas.requires_grad:
            scatter_to_texture(rays, _cleared(atlas), active.atlas_positions, active.d_atlas_values)

    def _compare_silhouettes(self, progress: float) -> None:
        twin, weights, rim_rays = self.twin, self.twin.weights, sum(self._sizes[1:-1])
        record = Silhouette(
            found=self._found,
            misfit=kernel_array(twin.outlines.misfit),
            doubt=kernel_array(twin.doubt(progress)),
            first_rim=twin.rays,
            first_edge=twin.rays + rim_rays,
            pixel_size=np.float32(twin.pixel_size),
            edge_reach=np.float32(schedule.edge_reach(progress)),
            hole_weight=np.float32(weights.outline * HOLE_WEIGHT / twin.rays * bool(rim_rays)),
            rim_weight=np.float32(weights.outline / max(rim_rays, 1)),
            edge_weight=np.float32(weights.edges / twin.most_edge_rays),
            **self._shared,
        )
        compare_silhouettes(len(self._pixels), record)

    def _named(self, sums: Float[Tensor, "terms"]) -> dict[str, Scalar]:
        names = "active", "ambient", "smoothness", "eikonal", "outline", "edges"
        present = self.model.pattern is not None, True, True, True, sum(self._sizes[1:-1]), self._sizes[-1]
        losses = zip(names, sums[columns.ACTIVE_LOSS :], present, strict=True)
        return {name: loss for name, loss, is_present in losses if is_present}


def _cleared(parameter: Tensor) -> Tensor:
    parameter.grad = torch.zeros_like(parameter)
    return parameter.grad


def _backpropagate(pulls: Sequence[tuple[Tensor, Tensor]], parameters: Sequence[nn.Parameter]) -> None:
    """From (tensor, gradient) pairs. Unlike `backward`, it makes no copy of a grid's gradient."""
    learning = [parameter for parameter in parameters if parameter.requires_grad]
    if learning:
        tensors, gradients = zip(*(pull for pull in pulls if pull[0].requires_grad), strict=True)
        for parameter, gradient in zip(
            learning, torch.autograd.grad(tensors, learning, gradients), strict=True
        ):
            parameter.grad = gradient.contiguous()
