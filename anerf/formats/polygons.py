"""Polygons to the triangles that cover just them."""

import mapbox_earcut
import numpy as np
from jaxtyping import Float, Int


def check_corners(corners: Int[np.ndarray, "..."], vertex_count: int) -> None:
    if corners.size and not 0 <= corners.min() <= corners.max() < vertex_count:
        raise ValueError(f"a face uses a vertex beyond the {vertex_count} that it has; export it again")


def triangulate(
    points: Float[np.ndarray, "n 3"], corners: Int[np.ndarray, "corners"], sides: Int[np.ndarray, "polygons"]
) -> Int[np.ndarray, "m 3"]:
    """`corners` lists one polygon after another, and `sides` says how many each has."""
    check_corners(corners, len(points))
    corners = corners.astype(np.int64, copy=False)
    if (sides == 3).all():
        return corners.reshape(-1, 3)
    if sides.max() < 3:
        raise ValueError("none of its faces has three corners; export it with faces, or as a cloud")
    starts, counts = np.cumsum(sides) - sides, (sides - 2).clip(min=0)
    owners = np.repeat(np.arange(len(sides)), counts)
    steps = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    fans = corners[starts[owners, None] + np.stack([0 * steps, steps + 1, steps + 2], 1)]
    # A fan covers just its polygon unless one of its triangles faces backwards.
    areas = np.cross(*(points[fans[:, i]] - points[fans[:, 0]] for i in (1, 2)))
    normals = np.stack([np.bincount(owners, axis, len(sides)) for axis in areas.T], 1)
    folded = np.unique(owners[np.einsum("ij,ij->i", areas, normals[owners]) < 0])
    clipped = [_clip_ears(points, corners[starts[i] :][: sides[i]], normals[i]) for i in folded]
    return np.concatenate([fans[~np.isin(owners, folded)], *clipped])


def _clip_ears(
    points: Float[np.ndarray, "n 3"], ring: Int[np.ndarray, "sides"], normal: Float[np.ndarray, "3"]
) -> Int[np.ndarray, "m 3"]:
    axis = np.abs(normal).argmax()
    flat = np.ascontiguousarray(points[ring][:, [axis - 2, axis - 1]])
    triangles = ring[mapbox_earcut.triangulate_float64(flat, np.array([len(ring)], np.uint32))].reshape(-1, 3)
    return triangles if normal[axis] > 0 else triangles[:, ::-1]  # They all come anticlockwise.
