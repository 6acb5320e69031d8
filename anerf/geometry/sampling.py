"""Points spread evenly over the area of a mesh."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from jaxtyping import Float, Int

from anerf.errors import require
from anerf.geometry.surface import Surface
from anerf.runs.process import available_cores

GOLDEN_RATIO = (1 + 5**0.5) / 2
BATCH = 16_384  # Small enough for the temporaries to stay in cache.


def sample_surface(mesh: Surface, count: int, seed: int) -> Surface:
    """`count` evenly spaced points with unit normals: the mesh's own, interpolated, or else its faces'.

    The triangles are laid end to end by area, and a Fibonacci lattice is laid over that strip.
    """
    shift, turn = np.random.default_rng(seed).random(2)
    index = np.arange(count)
    turns = index * GOLDEN_RATIO + turn
    return _place(mesh, (index + shift) / count, turns - np.floor(turns))


def sample_surface_independently(mesh: Surface, count: int, seed: int) -> Surface:
    """As `sample_surface`, but with the clumps and gaps of independent draws, as other tools sample."""
    generator = np.random.default_rng(seed)
    return _place(mesh, np.sort(generator.random(count)), generator.random(count))


def face_vectors(mesh: Surface) -> Float[np.ndarray, "m 3"]:
    """Each face's normal, as long as its area."""
    assert mesh.faces is not None
    vectors = np.empty((len(mesh.faces), 3))
    for start in range(0, len(vectors), BATCH):
        a, b, c = (mesh.points.take(corner, axis=0) for corner in mesh.faces[start : start + BATCH].T)
        vectors[start : start + BATCH] = np.cross(b - a, c - a) / 2
    return vectors


def surface_area(mesh: Surface) -> float:
    return float(lengths(face_vectors(mesh)).sum())


def lengths(vectors: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n"]:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def unit(vectors: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n 3"]:
    """Zero vectors stay zero."""
    return vectors / np.maximum(lengths(vectors), 1e-30)[:, None]


def _place(mesh: Surface, along: Float[np.ndarray, "n"], across: Float[np.ndarray, "n"]) -> Surface:
    """Maps the unit square onto the mesh, preserving area."""
    assert mesh.faces is not None
    vectors = face_vectors(mesh)
    areas = lengths(vectors)
    require(areas.sum() > 0, "the mesh has no area to sample: every triangle is degenerate")
    order = _nearby_order(mesh.points).take(mesh.faces[:, 0]).argsort(kind="stable")
    order = order[areas[order] > 0]
    edges = np.concatenate([[0], np.cumsum(areas[order])])
    edges /= edges[-1]

    vertices = mesh.points if mesh.normals is None else np.hstack([mesh.points, mesh.normals])
    points, normals = np.empty((len(along), 3)), np.empty((len(along), 3), np.float32)

    corners = mesh.faces

    def place(start: int) -> None:
        batch = slice(start, start + BATCH)
        slot = np.searchsorted(edges[1:-1], along[batch], side="right")
        radius = np.sqrt((along[batch] - edges[slot]) / (edges[slot + 1] - edges[slot]))
        weights = np.stack([1 - radius, radius * (1 - across[batch]), radius * across[batch]], 1)
        faces = order[slot]
        blend = (weights[:, None] @ vertices.take(corners.take(faces, axis=0), axis=0))[:, 0]
        points[batch] = blend[:, :3]
        normals[batch] = unit(vectors.take(faces, axis=0) if mesh.normals is None else blend[:, 3:])

    with ThreadPoolExecutor(len(available_cores())) as pool:
        list(pool.map(place, range(0, len(along), BATCH)))
    return Surface(points, normals=normals)


def _nearby_order(points: Float[np.ndarray, "n 3"]) -> Int[np.ndarray, "n"]:
    """Morton codes. Sorted by them, triangles too small for a sample each share theirs with neighbours."""
    offsets = points - points.min(0)
    cells = (offsets * (1023 / offsets.max())).astype(np.int64)
    spread = sum((np.arange(1024) >> bit & 1) << 3 * bit for bit in range(10))
    return np.take(spread, cells) @ [1, 2, 4]
