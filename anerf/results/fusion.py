"""A mesh from depth maps, by Open3D's truncated signed distance fusion."""

from collections.abc import Iterable

import cv2
import numpy as np
from jaxtyping import Float, Int

from anerf.errors import require
from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera
from anerf.geometry.open3d_import import require_open3d
from anerf.geometry.surface import Surface

_BLOCK = 8  # Voxels along the side of a block, the unit in which Open3D allocates.
_FIRST_BLOCKS = 10_000  # It makes room for more as it needs them.
_ENLARGEMENT = 4
_CLIFF = 6.0  # Pixels' widths of depth between neighbours, from which they show different surfaces.
_NO_SURFACE = (
    "the depth maps hold no surface: raise train.steps, choose another extract.fusion.depth, "
    "lower extract.fusion.least_views, or check the poses and masks"
)


def fuse_depth_maps(
    depth_maps: Iterable[tuple[Camera, Float[np.ndarray, "height width"]]],
    bounds: Bounds,
    voxels: int,
    truncation: float,
    least_views: int = 1,
) -> Surface:
    """The surface in world metres, wherever `least_views` maps saw it. Depths are z in metres, 0 for none.

    `voxels` span the longest side of `bounds`, and `truncation` is in voxels.
    """
    o3d = require_open3d()
    # Open3D works in float32, so it is given the normalised frame.
    grid = o3d.t.geometry.VoxelBlockGrid(
        ("tsdf", "weight"), (o3d.core.float32, o3d.core.float32), (1, 1), 2 / voxels, _BLOCK, _FIRST_BLOCKS
    )
    for camera, depth in depth_maps:
        normalised = np.ascontiguousarray(np.nan_to_num(depth) / bounds.scale, np.float32)
        rows, columns = np.nonzero(normalised)
        if not len(rows):
            continue
        pose = camera.world_from_camera.copy()
        pose[:3, 3] = bounds.to_normalised(camera.position)
        # Left to find the blocks itself, Open3D looks at one pixel in sixteen, and so misses thin parts.
        seen = camera.intrinsics.unproject(np.stack([columns, rows], 1)) * normalised[rows, columns, None]
        cloud = o3d.t.geometry.PointCloud((seen @ pose[:3, :3].T + pose[:3, 3]).astype(np.float32))
        left, top = columns.min(), rows.min()
        enlarged = _enlarged(
            normalised[top : rows.max() + 1, left : columns.max() + 1], camera.intrinsics.focal
        )
        matrix = camera.intrinsics.matrix
        # Open3D truncates pixel coordinates, where OpenCV's centres call for rounding.
        matrix[:2, 2] += 0.5 - np.array([left, top])
        matrix[:2] *= _ENLARGEMENT
        grid.integrate(
            grid.compute_unique_block_coordinates(cloud, float(truncation)),
            o3d.t.geometry.Image(enlarged),
            o3d.core.Tensor(matrix),
            o3d.core.Tensor(np.linalg.inv(pose)),
            depth_scale=1.0,
            depth_max=2 * float(normalised.max()),
            trunc_voxel_multiplier=float(truncation),
        )
    require(grid.hashmap().size(), _NO_SURFACE)
    try:
        mesh = grid.extract_triangle_mesh(weight_threshold=least_views - 0.5).to_legacy()
    except RuntimeError as error:  # Open3D cannot colour a mesh without vertices.
        require("SetVertexColors" not in str(error), _NO_SURFACE)
        raise
    require(mesh.has_triangles(), _NO_SURFACE)
    points, faces = _in_fixed_order(np.asarray(mesh.vertices), np.asarray(mesh.triangles))
    mesh = o3d.geometry.TriangleMesh(o3d.utility.Vector3dVector(points), o3d.utility.Vector3iVector(faces))
    normals = np.array(mesh.compute_vertex_normals().vertex_normals)
    return Surface(bounds.to_world(points), faces, normals)


def _enlarged(depth: Float[np.ndarray, "height width"], focal: float) -> Float[np.ndarray, "_ _"]:
    """Open3D reads the nearest pixel, which makes a staircase of a slope. Cliffs are not smoothed over."""
    nearest, smooth = (
        cv2.resize(depth, None, fx=_ENLARGEMENT, fy=_ENLARGEMENT, interpolation=way)
        for way in (cv2.INTER_NEAREST, cv2.INTER_LINEAR)
    )
    block = np.ones((_ENLARGEMENT + 1, _ENLARGEMENT + 1), np.uint8)
    is_cliff = cv2.morphologyEx(nearest, cv2.MORPH_GRADIENT, block) * focal > _CLIFF * nearest
    return np.where(is_cliff, nearest, smooth)


def _in_fixed_order(
    points: Float[np.ndarray, "n 3"], faces: Int[np.ndarray, "m 3"]
) -> tuple[Float[np.ndarray, "k 3"], Int[np.ndarray, "j 3"]]:
    """Open3D's threads emit them in any order, and the cloud that is sampled from them would follow it."""
    points, renumbered = np.unique(points, axis=0, return_inverse=True)
    faces = renumbered.ravel()[faces].astype(np.int32)
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(1)]
    return points, faces[np.lexsort(faces.T)]
