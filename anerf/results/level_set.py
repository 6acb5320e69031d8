"""A mesh of a signed distance field's zero set."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy.sparse import csr_array
from skimage.measure import marching_cubes
from torch import Tensor

from anerf.errors import require
from anerf.fields.distance import DistanceField
from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera
from anerf.geometry.surface import Surface
from anerf.geometry.vectors import dot, unit
from anerf.kernels.subdivide import subdivide_and_add
from anerf.results.visibility import Vectors, view_support

_SLAB = 64  # Planes of the subdivided grid that are meshed at once, which bounds the memory.
_SMOOTHING_ROUNDS = 20
_CHUNK = 1 << 17


@torch.no_grad()
def extract_level_set(
    field: DistanceField,
    bounds: Bounds,
    cameras: Sequence[Camera],
    subdivisions: int,
    least_support: Callable[[Vectors], Float[np.ndarray, "n"]] | None = None,
) -> Surface:
    """The zero set, in world metres, wherever `cameras` give it more `view_support` than the least.

    Marching cubes runs on the field's grid, halved `subdivisions` times.
    """
    cells, faces = _march(field, subdivisions)
    points, normals = field.grid.new_empty(2, len(cells), 3)
    for start in range(0, len(cells), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        centred = (cells[chunk] - (np.array(field.layout.shape) - 1) / 2) * field.layout.cell
        points[chunk], normals[chunk] = _settle(field, field.grid.new_tensor(centred))
    del cells
    world, outwards = bounds.to_world(points.cpu().numpy()), normals.cpu().numpy()

    def is_occluded(camera: Camera, points: Vectors, normals: Vectors) -> Bool[np.ndarray, "n"]:
        eye, at = (field.grid.new_tensor(bounds.to_normalised(one)) for one in (camera.position, points))
        every = at.new_ones(len(at), dtype=torch.bool)
        return field.is_hidden(at, at.new_tensor(normals), unit(eye - at), every).cpu().numpy()

    least = least_support(world) if least_support else np.zeros(1)
    spare = view_support(cameras, world, outwards, is_occluded, enough=3 * float(least.max())) - least
    seen = (_smoothed(spare, faces) if least.any() else spare) > 0
    require(seen.any(), "no camera sees the learned surface: check the poses and masks")
    return Surface(world, faces, outwards).with_faces(seen[faces].any(1))


def _march(field: DistanceField, subdivisions: int) -> tuple[Float[np.ndarray, "n 3"], np.ndarray]:
    """Vertices in the field's cells, and faces wound outwards."""
    factor, rows = 2**subdivisions, field.layout.shape[0]
    vertices, faces, count = [], [], 0
    for start in range(1, rows - 1, _SLAB // factor):
        # One more cell on each side, where subdivision has no neighbours to go by, is cut off again.
        end = min(start + _SLAB // factor, rows - 1)
        slab = field.grid[start - 1 : end + 2].contiguous()
        for _ in range(subdivisions):
            slab = subdivide_and_add(slab, slab.new_zeros([2 * size for size in slab.shape]), field.backend)
        shared_plane = end < rows - 1
        volume = slab[factor : factor * (end - start + 1) + shared_plane, factor:-factor, factor:-factor]
        if len(volume) > 1 and volume.min() < 0 < volume.max():
            points, triangles, _, _ = marching_cubes(volume.contiguous().cpu().numpy(), 0.0)
            vertices.append((points.astype(float) + 0.5) / factor - 0.5 + [start, 1, 1])
            faces.append(triangles + count)
            count += len(points)
    require(vertices, "training left no surface: check the poses and masks")
    points = np.concatenate(vertices)
    seams = np.flatnonzero(((points[:, 0] + 0.5) * factor - 0.5 - factor) % _SLAB == 0)
    _, first, inverse = np.unique(points[seams], axis=0, return_index=True, return_inverse=True)
    welded = np.arange(count, dtype=np.int32)
    welded[seams] = seams[first][inverse]
    return points, welded[np.concatenate(faces)]


def _settle(
    field: DistanceField, points: Float[Tensor, "n 3"]
) -> tuple[Float[Tensor, "n 3"], Float[Tensor, "n 3"]]:
    """Moves points onto the spline's own zero set: marching cubes only interpolates its coefficients."""
    reach = field.layout.cell / 4
    for _ in range(2):
        values, gradients = field(points)
        steps = (values * (dot(gradients, gradients) + 1e-6).rsqrt()).clamp(-reach, reach)
        points = points - steps[:, None] * unit(gradients)
    return points, unit(field(points)[1])


def _smoothed(values: Float[np.ndarray, "n"], faces: np.ndarray) -> Float[np.ndarray, "n"]:
    """Over a few edges of the mesh, so that a bump that happens to face a camera is not kept for it."""
    ends = faces.ravel(), np.roll(faces, 1, 1).ravel()
    links = csr_array((np.ones(faces.size, np.float32), ends), (len(values), len(values)))
    neighbours = links.sum(1).clip(min=1)
    for _ in range(_SMOOTHING_ROUNDS):
        values = links @ values / neighbours
    return values
