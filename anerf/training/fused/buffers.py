"""The kernels' records. Each array is a view of a parameter or of a buffer, and lasts the whole run."""

from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from anerf.kernels.launch import kernel_array
from anerf.kernels.mlp import BlockedMlp
from anerf.models.surface.objective import HOLE_WEIGHT, SurfaceObjective
from anerf.training.fused import columns
from anerf.training.fused.geometry import Geometry
from anerf.training.fused.rig import Corrections
from anerf.training.fused.shading import Active, Ambient
from anerf.training.fused.silhouette import Silhouette

Record = TypeVar("Record", bound=Corrections | Geometry | Ambient | Active | Silhouette)

_SET_AT_EACH_STEP = dict.fromkeys(("grid", "companions", "doubt", "shading_pull", "edge_reach"))


class Buffers:
    """Fields of the same name are the same array in every record."""

    def __init__(self, twin: SurfaceObjective) -> None:
        model, scene, rays = twin.model, twin.model.scene, twin.rays
        sizes = [size for _, size in twin.draws]
        self.count, self.rim_rays, self.edge_rays = sum(sizes), sum(sizes[1:-1]), sizes[-1]
        self.rig_parameters = {
            "inflation": model.shape.inflation,
            **dict(model.calibration.named_parameters()),
        }
        self.tensors = _scratch(self.count, rays, len(scene.cameras), model.mask_misfit) | _rig(twin)
        for name, parameter in self.rig_parameters.items():
            values = parameter.detach()
            self.tensors[name] = values[None] if name == "across_baseline" or not values.ndim else values
            self.tensors[f"d_{name}"] = torch.zeros_like(self.tensors[name])

        self.corrections = self._record(Corrections)
        self.geometry = self._record(
            Geometry,
            smoothness_weights=pad(twin.smoothness_weights, (0, self.count - rays)),
            cell=model.shape.layout.cell,
            share=1 / rays,
            eikonal_weight=twin.weights.eikonal / (2 * self.count),
        )
        self.silhouette = self._record(
            Silhouette,
            misfit=model.mask_misfit,
            first_rim=rays,
            first_edge=rays + self.rim_rays,
            pixel_size=twin.pixel_size,
            hole_weight=float(twin.outline_weight * HOLE_WEIGHT / rays * bool(self.rim_rays)),
            rim_weight=twin.outline_weight / max(self.rim_rays, 1),
            edge_weight=twin.weights.edges / twin.most_edge_rays,
        )
        self.ambient_mlp = BlockedMlp(list(model.ambient.mlp.parameters()), rays)
        self.ambient = self._record(
            Ambient,
            feature_grid=model.features.values,
            feature_cell=model.features.layout.cell,
            level=scene.ambient_level,
            weight=1.0 if model.pattern is None else twin.weights.ambient,
            features_move_hits=model.pattern is None,
            **self.ambient_mlp.ends,
        )
        if model.pattern is not None:
            lens = model.pattern.intrinsics
            self.reflectance_mlp = BlockedMlp(list(model.reflectance.mlp.parameters()), rays)
            self.active = self._record(
                Active,
                lens=model.mask_misfit.new_tensor([[lens.fx, lens.fy], [lens.cx, lens.cy]]),
                texels=model.pattern.texels,
                atlas=model.stray_light.atlas,
                atlas_rows=model.stray_light.rows,
                cell=model.shape.layout.cell,
                ambient_level=scene.ambient_level,
                level=scene.active_level,
                light_distance=model.light_distance,
                **self.reflectance_mlp.ends,
            )

    def _record(self, kind: type[Record], **own: Any) -> Any:
        values: dict[str, Any] = _SET_AT_EACH_STEP | self.tensors | own
        return kind._make(_for_kernels(values[name]) for name in kind._fields)


def _for_kernels(value: object) -> object:
    if isinstance(value, Tensor):
        return kernel_array(value)
    return np.float32(value) if isinstance(value, float) else value


def _scratch(count: int, aimed: int, views: int, like: Tensor) -> dict[str, Tensor]:
    sized = [
        ("traced", (count,)),
        ("in_camera", (count, 3)),
        ("rays", (count, 6)),
        ("pixels", (count, 8)),
        ("hits", (count, columns.HIT_COLUMNS)),
        ("d_hits", (count, columns.DIFFERENTIABLE_COLUMNS)),
        ("terms", (count, columns.TERM_COLUMNS)),
        ("d_values", (2 * count,)),
        ("points slopes d_slopes", (2 * count, 3)),
        ("off d_texel_values d_atlas_values", (aimed,)),
        ("texel_positions atlas_positions", (aimed, 2)),
        ("feature_points", (aimed, 3)),
        ("features d_features", (aimed, 4)),
        ("exposures", (views,)),
        ("origin_in_projector light_positions", (views, 3)),
        ("world_from_camera", (views, 3, 4)),
        ("by_view", (views, columns.TERM_COLUMNS)),
        ("alignment", (3,)),
    ]
    tensors = {name: like.new_zeros(shape) for names, shape in sized for name in names.split()}
    return tensors | {"found": like.new_zeros(count, dtype=torch.bool)}


def _rig(twin: SurfaceObjective) -> dict[str, Tensor]:
    rig, calibration = twin.rig, twin.model.calibration
    return {
        "given_poses": rig.world_from_camera.contiguous(),
        "light_in_camera": rig.light_in_camera.contiguous(),
        "projector_from_camera": rig.projector_from_camera.contiguous(),
        "outwards": calibration.outwards.contiguous(),
        "baseline_direction": normalize(calibration.baseline, dim=0)[None],
        "baseline_in_projector": calibration.projector_from_camera @ calibration.baseline,
        "distance": calibration.distance[None],
    }
