"""Which points of a surface are scored: a mesh's samples or a cloud's own, within the crop."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from anerf.errors import require
from anerf.evaluation.neighbours import SurfaceIndex
from anerf.evaluation.protocol import ScoringProtocol
from anerf.evaluation.raycasting import MeshScene
from anerf.geometry.camera import Camera
from anerf.geometry.sampling import sample_surface_independently, surface_area
from anerf.geometry.surface import Surface


def scored_samples(
    name: str,
    mesh: Surface,
    index: SurfaceIndex,
    protocol: ScoringProtocol,
    cameras: Sequence[Camera],
    seed: int,
) -> tuple[Surface, float]:
    """The mesh's samples that are in the box and that two cameras see, and their spacing in metres."""
    faceted = Surface(mesh.points, mesh.faces)  # Scores go by the faces' normals, not the file's.
    part = _near_box(name, faceted, protocol.box)
    area = surface_area(part)
    require(area > 0, f"{name} has no area, since all its faces are degenerate: export it again")
    count = int(np.clip(area / (protocol.voxel / 2) ** 2, protocol.min_samples, protocol.max_samples))
    # An even lattice would lower chamfer_mm by up to a quarter, against the figures that other tools give.
    samples = in_box(name, sample_surface_independently(part, count, seed), protocol.box)
    return seen_part(name, samples, index, cameras) if cameras else samples, float(np.sqrt(area / count))


def seen_part(name: str, samples: Surface, mesh: SurfaceIndex, cameras: Sequence[Camera]) -> Surface:
    assert isinstance(mesh, MeshScene)
    seen = mesh.seen(samples, cameras)
    require(
        seen.any(),
        f"two cameras see no part of {name}: check its units, and that it is in the capture's frame",
    )
    return _select(samples, seen)


def in_box(name: str, cloud: Surface, box: Sequence[float] | None) -> Surface:
    if box is None:
        return cloud
    inside = _overlaps(cloud.points, cloud.points, box)
    require(inside.any(), _outside_message(name))
    return _select(cloud, inside)


def thinned(cloud: Surface, count: int) -> Surface:
    """At most `count` points, at random: a stride would pick stripes out of a depth camera's rows."""
    if len(cloud.points) <= count:
        return cloud
    return _select(cloud, np.sort(np.random.default_rng(0).choice(len(cloud.points), count, replace=False)))


def _select(cloud: Surface, which: Bool[np.ndarray, "n"] | Int[np.ndarray, "m"]) -> Surface:
    return Surface(cloud.points[which], normals=None if cloud.normals is None else cloud.normals[which])


def _near_box(name: str, mesh: Surface, box: Sequence[float] | None) -> Surface:
    """Without the faces that miss the box, so that a small box still gets all the samples."""
    if box is None:
        return mesh
    corners = mesh.points[mesh.faces]
    near = _overlaps(corners.min(1), corners.max(1), box)
    require(near.any(), _outside_message(name))
    return mesh.with_faces(near)


def _overlaps(
    least: Float[np.ndarray, "n 3"], greatest: Float[np.ndarray, "n 3"], box: Sequence[float]
) -> Bool[np.ndarray, "n"]:
    return np.logical_and.reduce((greatest >= box[:3]) & (least <= box[3:]), axis=1)


def _outside_message(name: str) -> str:
    return f"no part of {name} is inside protocol.box: give the box in metres, in the truth's frame"
