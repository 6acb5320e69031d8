"""The sites at which a mesh is examined, and what a model shows cameras there, in arrays and metres."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int

from anerf.capture.types import View
from anerf.geometry.camera import Camera
from anerf.geometry.rays import Rays, Rig
from anerf.geometry.sampling import lengths, surface_area
from anerf.geometry.surface import Surface
from anerf.rendering.model import Model, Rendering
from anerf.results.visibility import Vectors, incidence

_MOST_SITES = 3500
_LEAST_WIDTH = 3.0  # Pixels.
_FACES_FOR_AREA = 5000
_OWN_SURFACE = 3.0  # Pixels: a hit this little in front of a point does not hide it.

Indices = Int[np.ndarray, "n"]
Pixels = Float[np.ndarray, "n 2"]


@dataclass(frozen=True, eq=False)
class Sites:
    points: Float[np.ndarray, "sites 3"]  # A vertex in the middle of each, in world metres.
    normals: Float[np.ndarray, "sites 3"]
    shares: Float[np.ndarray, "sites"]  # Of the mesh.
    width: float  # Metres.
    of_vertex: Int[np.ndarray, "vertices"]


def sites_of(mesh: Surface, pixel: float) -> Sites:
    """The vertices that share a voxel and face the same way, so that a thin wall's two sides stay apart."""
    assert mesh.faces is not None and mesh.normals is not None
    stride = len(mesh.faces) // _FACES_FOR_AREA + 1
    area = stride * surface_area(Surface(mesh.points, mesh.faces[::stride]))
    width = max(_LEAST_WIDTH * pixel, (area / _MOST_SITES) ** 0.5)
    cells = ((mesh.points - mesh.points[0]) / width).astype(np.float32)
    facing = np.hstack([mesh.normals, -mesh.normals]).argmax(1)
    keys = np.floor(cells).astype(np.int64) @ [1 << 43, 1 << 23, 1 << 3] + facing
    _, of_vertex, counts = np.unique(keys, return_inverse=True, return_counts=True)
    middles = np.stack([np.bincount(of_vertex, axis) / counts for axis in cells.T], 1)
    aside, least = lengths(cells - middles[of_vertex]), np.full(len(counts), np.inf)
    np.minimum.at(least, of_vertex, aside)
    central, nearest = np.empty(len(counts), int), np.flatnonzero(aside == least[of_vertex])
    central[of_vertex[nearest]] = nearest
    return Sites(mesh.points[central], mesh.normals[central], counts / counts.sum(), width, of_vertex)


class Predicted(NamedTuple):
    off: Float[np.ndarray, "n"]
    active: Float[np.ndarray, "n"]  # What the projector adds.
    slope: Float[np.ndarray, "n"]  # Of that, for each metre by which the surface lay further along the ray.
    distance: Float[np.ndarray, "n"]  # Infinite where nothing is seen.


def calibrated_view(model: Model, view: View) -> View:
    """From where training found it to be."""
    camera, projector = model.calibrated(view.name, view.camera, view.projector)
    motion = camera.world_from_camera @ np.linalg.inv(view.camera.world_from_camera)
    right = view.right and replace(view.right, camera=view.right.camera.moved(motion), projector=projector)
    return replace(view, camera=camera, projector=projector, right=right)


@dataclass(frozen=True, eq=False)
class Viewer:
    model: Model
    render: Callable[[Rays], Rendering]
    cameras: Sequence[Camera]
    projectors: Sequence[Camera]
    are_trained: bool = True  # They are the scene's own imagers, in its order.

    @property
    def pixel(self) -> float:
        """The width that a training pixel covers."""
        return self.model.scene.pixel_size * self.model.scene.bounds.scale

    @torch.no_grad()
    def hits(self, cameras: Indices, pixels: Pixels) -> Float[np.ndarray, "n"]:
        """Distances, infinite where nothing is seen."""
        chunks = [self._metres(self.render(rays)).cpu() for rays in self._rays(cameras, pixels)]
        return torch.cat([torch.zeros(0), *chunks]).numpy()

    def incidences(self, points: Vectors, normals: Vectors) -> Float[np.ndarray, "cameras n"]:
        return np.array([incidence(camera, points, normals, self._is_occluded) for camera in self.cameras])

    def _is_occluded(self, camera: Camera, points: Vectors, normals: Vectors) -> Bool[np.ndarray, "n"]:
        hits = self.hits(np.full(len(points), self.cameras.index(camera)), camera.project(points)[0])
        ways = camera.position - points
        return (1 - hits / lengths(ways)) * np.einsum("ij,ij->i", ways, normals) >= _OWN_SURFACE * self.pixel

    @torch.enable_grad()
    def predicted(self, cameras: Indices, pixels: Pixels) -> Predicted:
        chunks = [torch.zeros(4, 0)]
        for rays in self._rays(cameras, pixels):
            # Sliding a ray in the projector's frame alone moves the pattern as depth would, and nothing else.
            further = rays.origins.new_zeros(len(rays), requires_grad=True)
            slide = further[:, None] / self.model.scene.bounds.scale * rays.directions_in_projector
            seen = self.render(replace(rays, origins_in_projector=rays.origins_in_projector + slide))
            (slope,) = torch.autograd.grad((seen.on + 0 * further).sum(), further)
            chunks.append(
                torch.stack([seen.off, seen.on - seen.off, slope, self._metres(seen)]).detach().cpu()
            )
        return Predicted(*torch.cat(chunks, 1).numpy())

    @cached_property
    def _rig(self) -> Rig:
        scene, device = self.model.scene, next(self.model.parameters()).device
        return Rig(
            self.cameras, self.projectors, scene.bounds, scene.sources if self.are_trained else None
        ).to(device)

    def _rays(self, cameras: Indices, pixels: Pixels) -> Iterator[Rays]:
        like = self._rig.world_from_camera
        for start in range(0, len(pixels), self.model.rays_at_once):
            chunk = slice(start, start + self.model.rays_at_once)
            yield self._rig.rays(
                torch.as_tensor(cameras[chunk], device=like.device), like.new_tensor(pixels[chunk])
            )

    def _metres(self, seen: Rendering) -> Float[torch.Tensor, "n"]:
        return self.model.scene.bounds.scale * seen.distance.where(seen.opacity >= 0.5, torch.inf)
