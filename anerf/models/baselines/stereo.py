"""`model=stereo`: what a depth camera itself offers. Its two imagers are matched, and the depths fused.

All its work is done before the one, empty step. Other views see a volume of the same depths.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy.ndimage import gaussian_filter
from torch import Tensor, nn
from torch.nn.functional import normalize

from anerf.capture.types import View
from anerf.errors import require
from anerf.fields.distance import DistanceField
from anerf.fields.grid import GridLayout
from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera
from anerf.geometry.images import Image, each, window
from anerf.geometry.planes import heights
from anerf.geometry.rays import Rays
from anerf.kernels import Backend
from anerf.kernels.spline import sample_spline
from anerf.preflight.rig.corrections import Refinement
from anerf.preflight.shape.sources import stereo_depth
from anerf.rendering.model import Model, Rendering
from anerf.rendering.scene import Scene
from anerf.results.implicit import from_depth_maps
from anerf.training.objective import Method, ParameterGroup, Scalar
from anerf.training.pixels import Step

_BAND = 3  # Cells on each side of the surface.


class DepthFrame(nn.Module):
    # From the depth of the box's centre, in normalised units: there half precision is ample.
    offsets: Float[Tensor, "height width"]

    def __init__(self, camera: Camera, bounds: Bounds) -> None:
        super().__init__()
        corners, depths = camera.project(bounds.corners)
        low, high = np.zeros(2, int), np.array([camera.intrinsics.width, camera.intrinsics.height])
        if depths.min() > 0:
            low = corners.min(0).clip(0, high - 1).astype(int)
            high = (corners.max(0) + 2).clip(low + 1, high).astype(int)
        (left, top), (right, bottom) = low.tolist(), high.tolist()
        self.camera = window(camera, left, top, right - left, bottom - top)
        self._rectangle, self._bounds = np.s_[top:bottom, left:right], bounds
        self._middle = float(camera.project(bounds.centre)[1])
        self.register_buffer("offsets", torch.zeros(bottom - top, right - left, dtype=torch.half))

    def keep(
        self, depth: Image, silhouette: Bool[np.ndarray, "height width"], is_mask: bool
    ) -> tuple[Float[np.ndarray, "n 3"], Bool[np.ndarray, "height width"]]:
        """Keeps the depths that lie in the box, and in a mask. Returns their points, and their pixels."""
        camera, bounds, pixels = self.camera, self._bounds, np.zeros_like(silhouette)
        depth, silhouette = depth[self._rectangle], silhouette[self._rectangle]
        rays = camera.intrinsics.unproject(camera.intrinsics.pixel_grid()) @ camera.rotation.T
        points = camera.position + rays * depth[..., None]
        kept = (depth > 0) & (np.abs(points - bounds.centre) < bounds.half_size).all(-1)
        kept &= silhouette | (not is_mask)
        offsets = np.select([kept, silhouette], [(depth - self._middle) / bounds.scale, np.nan], np.inf)
        self.offsets.copy_(torch.from_numpy(offsets))
        pixels[self._rectangle] = kept
        return points[kept], pixels

    def depth(self) -> Image:
        """z in metres; 0 beside the object, and NaN where it did not match."""
        depth = self._middle + self._bounds.scale * self.offsets.float().cpu().numpy()
        return np.where(np.isinf(depth), 0, depth)


class StereoModel(Model):
    pattern = None
    rays_at_once = 1 << 16

    def __init__(self, scene: Scene, resolution: int, backend: Backend) -> None:
        super().__init__()
        self.scene, self.backend = scene, backend
        self.layout = GridLayout.covering(scene.bounds, resolution)
        self._frames = [DepthFrame(camera, scene.bounds) for camera in scene.cameras]
        self.frames = nn.ModuleList(self._frames)
        self.distances = nn.Parameter(torch.zeros(self.layout.shape), requires_grad=False)  # In cells.
        self.shades = nn.Parameter(torch.zeros(self.layout.shape), requires_grad=False)

    def measured_depth(self, view: int) -> tuple[Camera, Image]:
        return self._frames[view].camera, self._frames[view].depth()

    def measure(self, views: Sequence[View], depths: Sequence[Image]) -> None:
        """Keeps each view's depths, and fuses them and the room's light into the volume."""
        scene, layout = self.scene, self.layout
        sums = np.zeros((2, *layout.shape))
        for frame, view, depth in zip(self._frames, views, depths, strict=True):
            points, pixels = frame.keep(depth, scene.silhouette(view) > 0.5, is_mask=view.mask is not None)
            cells = layout.to_cells(torch.from_numpy(scene.bounds.to_normalised(points))).round().long()
            for total, values in zip(sums, (view.room_light[pixels], 1), strict=True):
                np.add.at(total, tuple(cells.numpy().T), values)
        light, count = gaussian_filter(sums, 0.7, axes=(1, 2, 3))
        self.shades.copy_(torch.from_numpy((light + 1e-6 * scene.ambient_level) / (count + 1e-6)))

        box, cell = layout.world_bounds(scene.bounds), layout.cell * scene.bounds.scale
        maps = map(self.measured_depth, range(len(views)))
        centres = box.cell_centres(layout.shape).reshape(-1, 3)
        distances = from_depth_maps(maps, scene.bounds, round(2 / layout.cell), _BAND)(centres) / cell
        if scene.solid and scene.solid.table is not None:
            distances = np.maximum(distances, 1 - heights(scene.solid.table, centres) / cell)
        self.distances.copy_(torch.from_numpy(distances.clip(-_BAND, _BAND)).view(layout.shape))

    def albedo(self, points: Float[Tensor, "n 3"], normals: Float[Tensor, "n 3"]) -> Float[Tensor, "n"]:
        """As the room lit it, shadows and all."""
        return sample_spline(self.shades, self.layout.to_cells(points), self.backend)[0]

    def renderer(self) -> Callable[[Rays], Rendering]:
        field = DistanceField(self.distances, self.layout, self.backend)

        def render(rays: Rays) -> Rendering:
            distance, found = field.trace(rays.origins, rays.directions)
            points = rays.points_at(distance)
            normal = normalize(field(points)[1])
            off = self.albedo(points, normal) * found
            return Rendering(off, off, distance, normal, found.float())

        return render


@dataclass(frozen=True)
class StereoConfig(Method[StereoModel]):
    refine: ClassVar[Refinement] = Refinement(poses=False, projector=False, exposure=False)

    name: Literal["stereo"]
    active: bool
    resolution: int

    def __post_init__(self) -> None:
        require(8 <= self.resolution <= 256, "model.resolution must be from 8 to 256")

    def sized(self, scene: Scene, views: Sequence[View]) -> Scene:
        require(
            all(view.right for view in views),
            "model=stereo needs a right imager: add its images and leave data.right=true, or use "
            "model=surface. For a rendered scene, set rig.right and rig.layout=realsense",
        )
        return scene

    def build(self, scene: Scene, backend: Backend, device: torch.device) -> StereoModel:
        return StereoModel(scene, self.resolution, backend).to(device)

    def initialise(self, model: StereoModel, views: Sequence[View]) -> None:
        model.measure(views, each(lambda view: stereo_depth(view, model.scene.bounds, self.active), views))

    def objective(self, model: StereoModel, views: Sequence[View], seed: int) -> "_NothingToLearn":
        depths = [model.measured_depth(view)[1] for view in range(len(views))]
        gaps, pixels = np.sum([(np.isnan(depth).sum(), np.count_nonzero(depth)) for depth in depths], 0)
        return _NothingToLearn(torch.tensor(gaps / max(pixels, 1)))


@dataclass(frozen=True)
class _NothingToLearn:
    unmatched: Scalar  # The share of the depth maps' pixels that are gaps, for `curves.csv`.

    def parameter_groups(self) -> list[ParameterGroup]:
        return []

    def losses(self, step: Step, progress: float, generator: torch.Generator) -> dict[str, Scalar]:
        return {"unmatched": self.unmatched}
