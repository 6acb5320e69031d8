"""One closed solid for each piece that the cameras saw, cut flat where it stands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from scipy.ndimage import binary_dilation, distance_transform_edt
from skimage.measure import marching_cubes
from torch.nn.functional import interpolate

from anerf.errors import require
from anerf.formats.writing import vertex_normals
from anerf.geometry.camera import Camera
from anerf.geometry.pieces import pieces_of, supported
from anerf.geometry.planes import Plane, heights
from anerf.geometry.sampling import face_vectors, lengths
from anerf.geometry.solid import Solid
from anerf.geometry.surface import Surface
from anerf.geometry.upright import standing_frame
from anerf.geometry.voxels import Volume
from anerf.results.implicit import Distances, Implicit, Points
from anerf.results.visibility import MeshOcclusion, view_support

_MOST_NODES = 3_000_000  # The mesh is made on a grid with eight times as many.
_BAND = 1.5  # Cells from the surface within which that finer grid is sampled, and not interpolated.
_LEAST_VALUE = 0.003  # Cells. It keeps vertices apart, since readers of STL join them by position.
_LIFT = 0.1  # Cells above the surface at which a line of sight starts.
_LEAST_SEEN_AREA, _LEAST_SEEN_SHARE = 6, 0.1  # Of a real piece: in square cells, and of its own area.
_LEAST_ISLAND = 0.02  # Of all that is seen, to have a say in where the base is.
_WIDEST_BALL = 10  # Cells in radius.
_SLACK = 1.5  # Cells by which a ball reaches into the solid, so that it leaves the surface as it is.
_DOWNWARDS = 0.3  # A cosine.
_MOST_GUESSED = 0.12
_NOTHING = "no camera sees a solid in this run: check the poses and masks, and train to the end"


@dataclass(frozen=True, eq=False)
class Part:
    mesh: Surface  # In metres, standing on z = 0.
    world_from_upright: Float[np.ndarray, "4 4"]
    seen: Bool[np.ndarray, "n"]  # By some training camera, for each vertex.
    pieces: int
    volume: float  # In cubic metres.
    unseen_share: float  # Of the area, the base included.
    guessed_share: float  # Of the area that does not face down.
    moved: tuple[float, float] | None = None  # By a budget of triangles: the mean and the most, in metres.

    @property
    def size(self) -> Float[np.ndarray, "3"]:
        return np.ptp(self.mesh.points, axis=0)

    @property
    def doubt(self) -> str | None:
        """Why its size and volume are not to be trusted, if they are not."""
        if self.guessed_share <= _MOST_GUESSED:
            return None
        seen = " x ".join(f"{1000 * side:.1f}" for side in np.ptp(self.mesh.points[self.seen], axis=0))
        return (
            f"{self.guessed_share:.0%} of its top and sides was not measured, so its size and volume are "
            f"probably too large: scan it from all round. What was measured spans {seen} mm"
        )

    @property
    def mesh_in_world(self) -> Surface:
        assert self.mesh.normals is not None
        normals = self.mesh.normals @ self.world_from_upright[:3, :3].T
        return Surface(_moved(self.mesh.points, self.world_from_upright), self.mesh.faces, normals)


def closed_part(
    implicit: Implicit, cameras: Sequence[Camera], first_shape: Solid | None, floor: Plane | None = None
) -> Part:
    """A first look finds how the object stands. The grid then stands likewise, so its floor is the cut.

    `first_shape` may know the table, which wins over `floor`. A piece that does not reach that shape belongs
    to the surroundings.
    """
    table = floor if first_shape is None or first_shape.table is None else first_shape.table
    bounds = implicit.bounds
    cell = max(implicit.cell, float(np.prod(2 * bounds.half_size) / _MOST_NODES) ** (1 / 3))
    nodes = _grid(bounds.centre - bounds.half_size - cell / 2, bounds.centre + bounds.half_size + cell, cell)
    distances = implicit(nodes.reshape(-1, 3)).reshape(nodes.shape[:3])
    rough = _meshed(distances / cell, nodes[0, 0, 0], cell)
    assert rough.normals is not None and rough.faces is not None
    occlusion = MeshOcclusion(rough, _LIFT * cell)
    seen = view_support(cameras, rough.points, rough.normals, occlusion) > 0
    seen &= implicit.is_measured(rough.points)
    if table is not None:
        seen &= heights(table, rough.points) > cell / 2
    require(seen.any(), _NOTHING)
    # An island that is glimpsed of the free surface under the object must not prop it up.
    islands = pieces_of(rough.faces[seen[rough.faces].all(1)], len(seen))
    seen &= supported(islands, seen, _LEAST_ISLAND * seen.sum())
    upright_from_world = standing_frame(
        Surface(rough.points[seen], None, rough.normals[seen]), cameras, table
    )
    world_from_upright = np.linalg.inv(upright_from_world)

    def in_cells(points: Points) -> Distances:
        # Just above a table the field cannot tell it from the object, so walls go straight down from there.
        lifted = points if table is None else np.maximum(points, [-np.inf, -np.inf, cell / 2])
        return implicit(_moved(lifted, world_from_upright)) / cell

    near = _moved(nodes[distances < cell], upright_from_world)
    near = near[near[:, 2] > -cell]
    corner = np.append(near.min(0)[:2] - 2 * cell, 0)
    nodes = _grid(corner, near.max(0) + 3 * cell, cell)
    coarse = in_cells(nodes.reshape(-1, 3)).reshape(nodes.shape[:3])
    require((coarse < 0).any(), _NOTHING)
    believed = _believed_space(
        coarse > 0, lambda at: occlusion.is_in_sight(cameras, _moved(corner + cell * at, world_from_upright))
    )
    fine = _doubled(coarse.clip(-_BAND - 0.5, _BAND + 0.5))
    band = np.nonzero(np.abs(fine) < _BAND)
    fine[band] = in_cells(corner + cell / 2 * np.stack(band, 1))
    mesh = _meshed(np.minimum(fine, _doubled(believed), out=fine), corner, cell / 2)
    mesh.points[:, 2] = mesh.points[:, 2].clip(min=0)
    normals = vertex_normals(mesh)
    cameras = [camera.moved(upright_from_world) for camera in cameras]
    in_world = _moved(mesh.points, world_from_upright)
    seen = view_support(cameras, mesh.points, normals, MeshOcclusion(mesh, _LIFT * cell)) > 0
    seen &= implicit.is_measured(in_world)
    within = seen if first_shape is None else first_shape.distance_at(in_world) <= first_shape.cell / 2
    return _supported_part(replace(mesh, normals=normals), seen, within, cell, world_from_upright)


def _supported_part(
    mesh: Surface,
    seen: Bool[np.ndarray, "n"],
    within: Bool[np.ndarray, "n"],
    cell: float,
    world_from_upright: Float[np.ndarray, "4 4"],
) -> Part:
    """Without clutter, which is nowhere `within` the first shape, or what was hardly seen, as a cavity."""
    assert mesh.faces is not None
    first, pieces = mesh.faces[:, 0], pieces_of(mesh.faces, len(mesh.points))
    vectors, shares_seen = face_vectors(mesh), seen[mesh.faces].mean(1)
    areas = lengths(vectors)
    support = supported(pieces, within, 1)[first] * areas * (shares_seen - _LEAST_SEEN_SHARE)
    keep = supported(pieces[first], support, _LEAST_SEEN_AREA * cell**2)
    require(keep.any(), _NOTHING)
    kept = np.unique(pieces[first[keep]])
    return Part(
        mesh.with_faces(keep),
        world_from_upright,
        seen[np.isin(pieces, kept)],
        len(kept),
        float(np.einsum("ij,ij->i", vectors, mesh.points[first]) @ keep / 3),
        float(1 - np.average(shares_seen, weights=areas * keep)),
        float(1 - np.average(shares_seen, weights=areas * keep * (vectors[:, 2] > -_DOWNWARDS * areas))),
    )


def _believed_space(
    empty: Bool[np.ndarray, "x y z"], is_seen: Callable[[Int[np.ndarray, "n 3"]], Bool[np.ndarray, "n"]]
) -> Volume:
    """Positive in every largest empty ball whose centre, or else whose nearest wall, a camera saw.

    Nothing constrains a model where no camera saw, so it may be hollow there.
    Such balls fill a bore whose walls were seen, and none gets far into a tunnel or a cavity that was not.
    """
    skin = empty & binary_dilation(~empty)
    clearance, nearest = distance_transform_edt(~skin, return_indices=True)
    vouched = np.zeros_like(empty)
    vouched[skin] = is_seen(np.argwhere(skin))
    vouched = empty & vouched[tuple(nearest)]
    unknown = empty & ~vouched & ~skin
    vouched[unknown] = is_seen(np.argwhere(unknown))
    # The most of radius² − distance² over all the balls, which can be found one axis at a time.
    radii = clearance.clip(max=_WIDEST_BALL).astype(np.float32) + _SLACK
    power = np.where(vouched, radii**2, -np.float32(_WIDEST_BALL**2))
    for _ in range(3):
        before = np.ascontiguousarray(np.moveaxis(power, 0, -1))
        power = before.copy()
        for step in range(1, int(_WIDEST_BALL + _SLACK) + 3):
            np.maximum(power[step:], before[:-step] - step**2, out=power[step:])
            np.maximum(power[:-step], before[step:] - step**2, out=power[:-step])
    return power


def _meshed(volume: Volume, corner: Float[np.ndarray, "3"], spacing: float) -> Surface:
    """The zero set, closed within one step around the grid."""
    require((volume < 0).any(), _NOTHING)
    padded = np.pad(volume.clip(-_BAND - 1, _BAND + 1), 1, constant_values=1)
    padded[(padded > -_LEAST_VALUE) & (padded < _LEAST_VALUE)] = _LEAST_VALUE
    # Lorensen's tables put no vertex inside a cell, so the floor can be flattened without folding it.
    points, faces, _, _ = marching_cubes(padded, 0, method="lorensen")
    mesh = Surface(corner + spacing * (points.astype(float) - 1), faces)
    return replace(mesh, normals=vertex_normals(mesh))


def _grid(
    low: Float[np.ndarray, "3"], high: Float[np.ndarray, "3"], cell: float
) -> Float[np.ndarray, "x y z 3"]:
    axes = [np.arange(start, stop, cell) for start, stop in zip(low, high, strict=True)]
    return np.stack(np.meshgrid(*axes, indexing="ij", copy=False), -1)


def _doubled(volume: Volume) -> Volume:
    size = [2 * count - 1 for count in volume.shape]
    batch = torch.tensor(volume, dtype=torch.float32)[None, None]
    return interpolate(batch, size, mode="trilinear", align_corners=True)[0, 0].numpy()


def _moved(points: Points, pose: Float[np.ndarray, "4 4"]) -> Points:
    return points @ pose[:3, :3].T + pose[:3, 3]
