"""The one fusion: what depth maps and masks say together of any point, and how well it was measured."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import cv2
import numpy as np
from jaxtyping import Float

from anerf.errors import require
from anerf.geometry.bounds import Bounds
from anerf.geometry.camera import Camera
from anerf.geometry.images import Image, each, plane_image
from anerf.geometry.planes import Plane, heights
from anerf.geometry.solid import Solid
from anerf.geometry.voxels import Voxels
from anerf.preflight.shape.hull import VisualHull

Points = Float[np.ndarray, "n 3"]

NOT_FOUND = "found no object in the images: give its place as data.box, or add masks"

_CHUNK = 32_000  # Points. Their arrays stay in the cache.
# A rod too thin to match leaves a narrow gap in the table's matches. So does noise, but not in most views.
_IN_GAP, _GAP = 0.07, np.ones((19, 19), np.uint8)


@dataclass(frozen=True, eq=False)
class DepthMap:
    camera: Camera
    depth: (
        Image  # The z, in metres; 0 where it is unknown, ∞ where it is clear, and −1 in a gap in the table.
    )

    def points(self, stride: int = 1) -> Points:
        """In the world, of every `stride`th known pixel each way."""
        rows, columns = (stride * index for index in np.nonzero(self.depth[::stride, ::stride] > 0))
        rays = self.camera.intrinsics.unproject(np.stack([columns, rows], 1))
        return (rays * self.depth[rows, columns, None]) @ self.camera.rotation.T + self.camera.position


class Votes(NamedTuple):
    ahead: Float[np.ndarray, "n"]  # Of the surface, in bands, from −1 to 1. Negative is solid.
    measured: Float[np.ndarray, "n"]  # How many views have their surface here.
    hidden: Float[np.ndarray, "n"]  # How many have it in front.
    weight: Float[np.ndarray, "n"]  # Of all that the views say of this point.


@dataclass(frozen=True, eq=False)
class Fusion:
    maps: Sequence[DepthMap]
    error: float  # Of one depth, in metres.
    pixel: float  # A pixel's width at the object.
    table: Plane | None = None
    hull: VisualHull | None = None
    outlined: Solid | None = None  # The hull's coarse cells, if most views have masks to say where it is.
    least_scatter: float = 0  # Of the views about their common surface, if poses or pattern are rough.
    trust: float = 1  # The weight of a surface that enough maps agree on. 0 if they only bound it.
    # A surface measured right at a point weighs 1. Matching misses a thin part more often than it invents
    # one, so seeing past the point weighs less.
    seeing_past: float = 0.2
    presumed_solid: float = 0.3  # Where no surface is measured, it takes two views to empty a point.

    @property
    def scatter(self) -> float:
        return max(self.error, self.least_scatter)

    @property
    def band(self) -> float:
        """How far a measured surface has a say, either way."""
        return max(4 * self.scatter, 3 * self.pixel)

    @property
    def clearance(self) -> float:
        """The height under which a thing cannot be told from the table."""
        return 1.5 * self.error

    def cleaned(self, target: Bounds, marks_gaps: bool = False) -> Self:
        """Without wrong dots and reflections: matches under the table or outside the masks."""

        def possible(view: DepthMap) -> DepthMap:
            depth, camera = view.depth.copy(), view.camera
            if self.table is not None:
                near = plane_image(camera, self.table)
                # Farther off, the table may have ended.
                is_near = near * (np.linalg.norm(target.centre - camera.position) + 2 * target.scale) > 1
                bands_below = (depth * near - 1) * (heights(self.table, camera.position) / self.band)
                depth[is_near & (bands_below > 1)] = 0
                if marks_gaps:
                    around = cv2.morphologyEx(
                        (np.abs(bands_below) < 1).astype(np.uint8), cv2.MORPH_CLOSE, _GAP
                    )
                    depth[(around > 0) & (depth == 0)] = -1
            if self.outlined:
                depth[depth > 0] *= self.outlined.holds(DepthMap(camera, depth).points())
            return DepthMap(camera, depth)

        return replace(self, maps=each(possible, self.maps))

    def scatter_about(self, solid: Solid) -> float:
        """How far the depths scatter about its surface. Rough poses add to that."""
        points = np.vstack([view.points(stride=4) for view in self.maps])
        if self.table is not None:
            points = points[heights(self.table, points) > self.band]
        misses = np.abs(solid.distance_at(points))
        misses = misses[misses < 2 * self.band]
        return deviation(misses) if len(misses) else 0

    def votes(self, frame: Bounds, offsets: Points) -> Votes:
        """Of the depth maps, at points given from the centre of `frame`."""
        return Votes(*_in_chunks(self._votes, frame, offsets))

    def beyond_masks(self, frame: Bounds, offsets: Points) -> Float[np.ndarray, "n"]:
        """Metres outside the masks' hull."""
        if self.hull is None:
            return np.full(len(offsets), -np.inf, np.float32)
        return _in_chunks(self.hull.distance_at, frame, offsets)[0]

    def _votes(self, voxels: Voxels) -> Float[np.ndarray, "4 n"]:
        total, weight, measured, hidden, gaps = np.zeros((5, *voxels.shape), np.float32)
        for view in self.maps:
            u, v, z = voxels.project(view.camera)
            depth = cv2.remap(view.depth, u, v, cv2.INTER_NEAREST)
            known = depth > 0
            ahead = ((depth - z) * np.float32(1 / self.band)).clip(-1, 1)
            closeness = (1 - np.abs(ahead)) * known
            say = np.maximum(closeness, np.float32(self.seeing_past) * ahead)
            total += say * ahead
            weight += say
            measured += closeness
            hidden += known & (ahead < 0)
            gaps += depth < 0
        presumed = (self.presumed_solid + _IN_GAP * gaps) * (1 - measured).clip(min=0)
        return np.vstack([(total - presumed) / (weight + presumed + 1e-9), measured, hidden, weight])


def deviation(misses: Float[np.ndarray, "n"]) -> float:
    """The standard deviation, without outliers."""
    return 1.48 * float(np.median(np.abs(misses)))


def _in_chunks(measure: Callable[[Voxels], np.ndarray], frame: Bounds, offsets: Points) -> np.ndarray:
    require(len(offsets), NOT_FOUND)
    chunks = np.array_split(offsets, len(offsets) // _CHUNK + 1)
    return np.hstack(each(lambda chunk: measure(Voxels.at(frame, chunk)), chunks))
