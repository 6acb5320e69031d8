"""Measured depth maps as a model. The mesh is fused from them, and other views see a volume of the same."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from jaxtyping import Float
from scipy.ndimage import gaussian_filter
from torch import Tensor, nn
from torch.nn.functional import normalize

from anerf.capture.types import View
from anerf.extraction.implicit import from_depth_maps
from anerf.fields.distance import DistanceField
from anerf.fields.grid import GridLayout
from anerf.geometry.camera import Camera
from anerf.geometry.rays import Rays
from anerf.geometry.solid import heights
from anerf.kernels import Backend
from anerf.kernels.spline import sample_spline
from anerf.matching.images import Image
from anerf.models.stereo.depth import DepthFrame
from anerf.rendering.model import Model, Rendering
from anerf.rendering.scene import Scene

_BAND = 3  # Cells on each side of the surface.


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
