"""The masks vote on where the object is, so that one which rules out what the others need can be named."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Bool, Float

from anerf.capture.images import block_mean
from anerf.capture.outlines import outline_distance
from anerf.geometry.bounds import Bounds, nearest_point_to_lines
from anerf.geometry.camera import Camera
from anerf.geometry.images import window
from anerf.geometry.solid import Solid
from anerf.geometry.voxels import Voxels, look_up
from anerf.preflight.rig.tangents import BORDER

_WIDTH = 64  # Pixels across a thumbnail's object, at least.
_CELLS = 48  # Along the longest side.
_RAYS = 300  # Through each mask.
_SLACK = 0.9  # Cells. A part thinner than a cell still passes within half a diagonal of some cell's centre.
_LEAST_BLAME, _TIMES_USUAL = 0.1, 5  # In masks' areas, summed over the views.


class Thumbnail:
    """A mask, cropped and made small."""

    def __init__(self, mask: Float[np.ndarray, "height width"]) -> None:
        inside = (mask >= 0.5).view(np.uint8)
        left, top, width, height = cv2.boundingRect(inside)
        self.is_cut = min(left, top, mask.shape[1] - left - width, mask.shape[0] - top - height) <= BORDER
        self._factor = max(1, min(int(np.sqrt(cv2.countNonZero(inside)) / _WIDTH), width, height))
        margin = max(width, height) // 8 + 2
        self._corner = max(left - margin, 0), max(top - margin, 0)
        crop = mask[self._corner[1] : top + height + margin, self._corner[0] : left + width + margin]
        if self.is_cut:
            border = min(BORDER, min(mask.shape) // 4)
            self._corner, crop = (border, border), mask[border:-border, border:-border]
        coverage = block_mean(crop, self._factor)
        coverage = np.maximum(coverage, 0.5 * (coverage == coverage.max()))
        self.outline = outline_distance(coverage)
        pixels = np.argwhere(coverage >= 0.5)[:, ::-1]
        self.samples = pixels[np.random.default_rng(0).integers(len(pixels), size=_RAYS)].astype(float)

    def camera(self, of_mask: Camera) -> Camera:
        height, width = (self._factor * size for size in self.outline.shape)
        return window(of_mask, *self._corner, width, height).downscaled(self._factor)


class Ballot:
    def __init__(self, thumbnails: Sequence[Thumbnail], cameras: Sequence[Camera]) -> None:
        self._thumbnails = thumbnails
        self._cameras = [t.camera(camera) for camera, t in zip(cameras, thumbnails, strict=True)]
        self._rays = [
            camera.intrinsics.unproject(thumbnail.samples) @ camera.rotation.T
            for camera, thumbnail in zip(self._cameras, thumbnails, strict=True)
        ]
        self._minority = len(cameras) // 4
        positions = np.array([camera.position for camera in cameras])
        centre = nearest_point_to_lines(positions, np.array([rays.mean(0) for rays in self._rays]))
        self.bounds = Bounds(centre, np.full(3, 0.6 * np.median(np.linalg.norm(positions - centre, axis=1))))
        for _ in range(3):
            voxels = _voxels_in(self.bounds, 20)
            agreed = self._vetoes(voxels, _SLACK).sum(0) <= self._minority
            if agreed.any():
                centres = voxels.bounds.cell_centres(voxels.shape)[agreed]
                self.bounds = Bounds.between(centres.min(0) - voxels.cell, centres.max(0) + voxels.cell)

    def hull(self) -> Solid:
        voxels = _voxels_in(self.bounds, _CELLS)
        return Solid(voxels.bounds, self._vetoes(voxels, 0).sum(0) == 0)

    def outvoted(self) -> list[int] | None:
        """The views that cover what the others rule out, or rule out what they cover.

        None if there is no majority that agrees.
        """
        voxels = _voxels_in(self.bounds, _CELLS)
        vetoes = self._vetoes(voxels, _SLACK).reshape(len(self._cameras), -1)
        vetoes = np.column_stack([vetoes, np.ones(len(vetoes), bool)])  # For all that is outside the grid.
        passed = np.array(
            [_cells_along(voxels, *sight) for sight in zip(self._cameras, self._rays, strict=True)]
        )
        voters, losers = np.ones(len(vetoes), bool), list[int]()
        while len(losers) <= self._minority:
            counts = vetoes[voters].sum(0, dtype=np.int32)
            # Each ray through a mask should meet the object: it accuses those who veto its likeliest cell.
            best = np.take_along_axis(passed, counts[passed].argmin(-1)[..., None], -1)[..., 0]
            own = (counts[best] > 0).mean(1)
            accusations = (vetoes[:, best[voters]] / np.maximum(counts[best[voters]], 1)).mean(2).sum(1)
            blame = (own + accusations) * voters
            if blame.max() <= max(_LEAST_BLAME, _TIMES_USUAL * np.median(blame[voters])):
                return losers if np.median(own) < _LEAST_BLAME else None
            losers.append(int(blame.argmax()))
            voters[losers[-1]] = False
        return None

    def _vetoes(self, voxels: Voxels, slack: float) -> Bool[np.ndarray, "views x y z"]:
        vetoes = np.empty((len(self._cameras), *voxels.shape), bool)
        framed = np.zeros(voxels.shape, np.int32)
        for veto, camera, thumbnail in zip(vetoes, self._cameras, self._thumbnails, strict=True):
            u, v, depth = voxels.project(camera)
            lens = camera.intrinsics
            column, row = u.clip(0, lens.width - 1), v.clip(0, lens.height - 1)
            beyond = np.maximum(np.abs(u - column), np.abs(v - row))
            pixels = look_up(thumbnail.outline, column, row, cv2.INTER_LINEAR) + beyond
            np.greater(pixels * depth, slack * voxels.cell * lens.focal, out=veto)
            if thumbnail.is_cut:  # Then it knows nothing of what lies beyond its frame.
                veto &= beyond == 0
            framed += (beyond == 0) | (not thumbnail.is_cut)
        return vetoes | (framed < max(2, len(vetoes) // 12))


def _voxels_in(box: Bounds, cells: int) -> Voxels:
    cell = 2 * box.scale / cells
    shape = np.ceil(2 * box.half_size / cell - 1e-6).astype(int)
    return Voxels(Bounds(box.centre, shape * cell / 2), shape.tolist())


def _cells_along(voxels: Voxels, camera: Camera, rays: Float[np.ndarray, "n 3"]) -> np.ndarray:
    """For each ray, the flat indices of the cells that it passes, or −1 outside the grid."""
    bounds, reach = voxels.bounds, camera.project(voxels.bounds.corners)[1]
    depths = np.linspace(max(reach.min(), 0), reach.max(), 2 * max(voxels.shape), dtype=np.float32)
    starts = (camera.position - bounds.centre + bounds.half_size) / voxels.cell
    flat, is_inside = np.zeros((len(rays), len(depths)), np.int32), True
    for start, slopes, size in zip(
        starts.tolist(), (rays.T / voxels.cell).astype(np.float32), voxels.shape, strict=True
    ):
        cells = start + slopes[:, None] * depths
        flat, is_inside = flat * size + cells.astype(np.int32), is_inside & (cells >= 0) & (cells < size)
    return np.where(is_inside, flat, -1)
