"""A mesh of a signed distance field's zero set."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Bool, Float
from skimage.measure import marching_cubes
from torch import Tensor

from anerf.errors import require
from anerf.fields.distance import DistanceField
from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera
from anerf.geometry.surface import Surface
from anerf.geometry.vectors import dot, unit
from anerf.kernels.subdivide import subdivide_and_add

_SLAB = 64  # Planes of the subdivided grid that are meshed at once, which bounds the memory.
EDGE_ON = 0.17  # The cosine of 80 degrees. Beyond it a camera sees only an outline, as in scoring.
_CHUNK = 1 << 17


@torch.no_grad()
def extract_level_set(
    field: DistanceField, bounds: Bounds, cameras: Sequence[Camera], subdivisions: int
) -> Surface:
    """The zero set, in world metres, wherever one of `cameras` sees it.

    Marching cubes runs on the field's grid, halved `subdivisions` times.
    """
    cells, faces = _march(field, subdivisions)
    points, normals = field.grid.new_empty(2, len(cells), 3)
    for start in range(0, len(cells), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        centred = (cells[chunk] - (np.array(field.layout.shape) - 1) / 2) * field.layout.cell
        points[chunk], normals[chunk] = _settle(field, field.grid.new_tensor(centred))
    del cells
    mesh = Surface(bounds.to_world(points.cpu().numpy()), faces, normals.cpu().numpy())
    seen = _seen_by_any(field, bounds, cameras, points, normals)
    require(seen.any(), "no camera sees the learned surface: check the poses and masks")
    return mesh.with_faces(seen[faces].any(1))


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


def _seen_by_any(
    field: DistanceField,
    bounds: Bounds,
    cameras: Sequence[Camera],
    points: Float[Tensor, "n 3"],
    normals: Float[Tensor, "n 3"],
) -> Bool[np.ndarray, "n"]:
    seen = points.new_zeros(len(points), dtype=torch.bool)
    for camera in cameras:
        position = points.new_tensor(bounds.to_normalised(camera.position))
        asked = (~seen & (dot(normals, unit(position - points)) > EDGE_ON)).nonzero()[:, 0]
        pixels, _ = camera.project(bounds.to_world(points[asked].cpu().numpy()))
        asked = asked[torch.from_numpy(camera.intrinsics.contains(pixels)).to(asked.device)]
        towards = unit(position - points[asked])
        seen[asked] = ~field.is_hidden(points[asked], normals[asked], towards, ~seen[asked])
    return seen.cpu().numpy()
