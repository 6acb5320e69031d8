"""A mesh from depth maps, by Open3D's truncated signed distance fusion."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float, Int

from anerf.errors import require
from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera
from anerf.geometry.open3d_import import require_open3d
from anerf.geometry.surface import Surface

_BLOCK = 8  # Voxels along the side of a block, the unit in which Open3D allocates.
_FIRST_BLOCKS = 10_000  # It makes room for more as it needs them.
_NO_SURFACE = (
    "the depth maps hold no surface: raise train.steps, choose another extract.fusion.depth, "
    "or check the poses and masks"
)


def fuse_depth_maps(
    depth_maps: Iterable[tuple[Camera, Float[np.ndarray, "height width"]]],
    bounds: Bounds,
    voxels: int,
    truncation: float,
) -> Surface:
    """The surface in world metres, wherever one map or more saw it. Depths are z in metres, 0 for none.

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
        matrix = camera.intrinsics.matrix
        matrix[:2, 2] += 0.5  # Open3D truncates pixel coordinates, where OpenCV's centres call for rounding.
        grid.integrate(
            grid.compute_unique_block_coordinates(cloud, float(truncation)),
            o3d.t.geometry.Image(normalised),
            o3d.core.Tensor(matrix),
            o3d.core.Tensor(np.linalg.inv(pose)),
            depth_scale=1.0,
            depth_max=2 * float(normalised.max()),
            trunc_voxel_multiplier=float(truncation),
        )
    require(grid.hashmap().size(), _NO_SURFACE)
    mesh = grid.extract_triangle_mesh(weight_threshold=0.5).to_legacy()  # By default it wants four views.
    require(mesh.has_triangles(), _NO_SURFACE)
    points, faces = _in_fixed_order(np.asarray(mesh.vertices), np.asarray(mesh.triangles))
    mesh = o3d.geometry.TriangleMesh(o3d.utility.Vector3dVector(points), o3d.utility.Vector3iVector(faces))
    normals = np.array(mesh.compute_vertex_normals().vertex_normals)
    return Surface(bounds.to_world(points), faces, normals)


def _in_fixed_order(
    points: Float[np.ndarray, "n 3"], faces: Int[np.ndarray, "m 3"]
) -> tuple[Float[np.ndarray, "k 3"], Int[np.ndarray, "j 3"]]:
    """Open3D's threads emit them in any order, and the cloud that is sampled from them would follow it."""
    points, renumbered = np.unique(points, axis=0, return_inverse=True)
    faces = renumbered.ravel()[faces].astype(np.int32)
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(1)]
    return points, faces[np.lexsort(faces.T)]
