"""Where two views' stereo depth maps show the same surface, they must put it in the same place.

That measures poses without masks, and their scale against the imagers' baseline.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float

from anerf.capture.images import block_mean
from anerf.capture.types import View
from anerf.geometry.bounds import Bounds, nearest_point_to_lines
from anerf.geometry.camera import Camera
from anerf.geometry.images import Image, each
from anerf.geometry.sampling import unit
from anerf.preflight.rig.adjustment import Misses
from anerf.preflight.shape.stereo import DISPARITY_ERROR, stereo_depth

_SIZE = 0.22  # Half the side of the box that is matched, as a share of the cameras' distance.
_TIMES_NOISE = 2.5
_STRIDE = 3  # Pixels between the points that are kept, each the mean of as many each way.
_STEP = 0.06  # Of the box's half side: a difference of depth that is not smoothed over.
_SAMPLES, _PARTNERS = 100, 6  # For each view.
_LEAST_COSINE = 0.45  # Between a surface and the ray that measures it.
_ALIKE = 0.95  # The least cosine between two normals of one surface. Each view rounds an edge its own way.
_FARTHEST = 0.1  # Of the depth, between two points of one surface.


class StereoViews:
    """The views' depth maps, each matched once, when it is first asked for."""

    def __init__(self, views: Sequence[View], active: bool) -> None:
        self._views, self._active = views, active
        positions = np.array([view.camera.position for view in views])
        centre = nearest_point_to_lines(positions, np.array([view.camera.rotation[:, 2] for view in views]))
        # What the cameras face. Farther off, depths are rough and seldom shared.
        self.box = Bounds(centre, np.full(3, _SIZE * np.median(np.linalg.norm(positions - centre, axis=1))))
        baseline = float(np.linalg.norm(views[0].imagers[1].camera.position - positions[0]))
        # In pixels at the object, between two views whose poses are right.
        self.most_noise = _TIMES_NOISE * DISPARITY_ERROR * self.box.scale / _SIZE / baseline
        self._matched: dict[int, tuple[Image, Patches]] = {}

    def depths(self, indices: Sequence[int]) -> list[Image]:
        return [depth for depth, _ in self._match(indices)]

    def overlaps(self, indices: Sequence[int], cameras: Sequence[Camera]) -> "Overlaps":
        return Overlaps([patches for _, patches in self._match(indices)], cameras)

    def _match(self, indices: Sequence[int]) -> list[tuple[Image, "Patches"]]:
        def matched(view: View) -> tuple[Image, Patches]:
            depth = stereo_depth(view, self.box, self._active)
            return depth, Patches(depth, view.camera, self.box)

        new = [i for i in indices if i not in self._matched]
        self._matched.update(zip(new, each(matched, [self._views[i] for i in new]), strict=True))
        return [self._matched[i] for i in indices]


class Patches:
    """A depth map as a coarse image of points and normals, in its camera's frame; NaN where it has none."""

    def __init__(self, depth: Image, camera: Camera, box: Bounds) -> None:
        self.lens = camera.intrinsics.downscaled(_STRIDE)
        known = block_mean(depth > 0, _STRIDE)
        mean = block_mean(depth, _STRIDE) / np.maximum(known, 0.5) * (known > 0.7)
        smooth = cv2.bilateralFilter(mean, 5, _STEP * box.scale, 2)
        points = self.lens.unproject(self.lens.pixel_grid()) * np.where(mean > 0, smooth, np.nan)[..., None]
        normals = np.cross(*np.gradient(points, axis=(0, 1)))
        normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
        is_good = -(normals * points).sum(-1) > _LEAST_COSINE * np.linalg.norm(points, axis=-1)
        is_good &= (
            np.linalg.norm(points - (box.centre - camera.position) @ camera.rotation, axis=-1)
            < 1.5 * box.scale
        )
        self.image = np.where(is_good[..., None], np.dstack([points, normals]), np.nan).astype(np.float32)

        # Every direction of normal gets its share, or the table would outvote all that stands on it.
        good = self.image[is_good]
        directions = np.rint(3 * good[:, 3:5] + 3).astype(int) @ [1, 7]
        chances = 1 / (np.bincount(directions)[directions] + len(good) / 150)
        chosen = np.argsort(np.random.default_rng(0).exponential(size=len(good)) / chances)[:_SAMPLES]
        self.samples = np.full((_SAMPLES, 6), np.nan)
        self.samples[: len(chosen)] = good[chosen]


class Overlaps:
    def __init__(self, patches: Sequence[Patches], cameras: Sequence[Camera]) -> None:
        self._patches, self._focal = patches, _STRIDE * patches[0].lens.focal
        self._samples = np.array([view.samples for view in patches])
        ways = np.array([camera.rotation[:, 2] for camera in cameras])
        nearness = ways @ ways.T - 3 * np.eye(len(ways))
        # Every second neighbour, as the farther ones say more about scale.
        every = 1 + (len(ways) > 2 * _PARTNERS)
        self._partners = np.argsort(-nearness, kind="stable")[:, :-1:every][:, :_PARTNERS]

    def __call__(self, cameras: Sequence[Camera], depth_factor: float) -> Misses:
        positions = np.array([camera.position for camera in cameras])
        rotations = np.array([camera.rotation for camera in cameras])
        # A longer focal length puts a matched point deeper, but no farther to the side.
        stretch = depth_factor * np.array([1, 1, cameras[0].intrinsics.focal / self._focal])
        own = self._samples[..., :3] * stretch @ rotations.transpose(0, 2, 1)
        own_normals = self._samples[..., 3:] @ rotations.transpose(0, 2, 1)

        partners = self._partners
        seen = (
            ((own + positions[:, None])[partners] - positions[:, None, None]) @ rotations[:, None] / stretch
        )
        found = np.array([_looked_up(*each) for each in zip(self._patches, seen, strict=True)])
        theirs = found[..., :3] * stretch @ rotations.transpose(0, 2, 1)[:, None]
        their_normals = found[..., 3:] @ rotations.transpose(0, 2, 1)[:, None]
        is_match = (own_normals[partners] * their_normals).sum(-1) > _ALIKE
        is_match &= np.abs(found[..., 2] - seen[..., 2]) < _FARTHEST * seen[..., 2]

        second, partner, sample = np.nonzero(is_match)
        first = partners[second, partner]
        pairs = np.column_stack([first, second])
        arms = np.stack([own[first, sample], theirs[is_match]], 1)
        normals = own_normals[first, sample] + their_normals[is_match]
        # In pixels at the point, so that far points, whose depths are rough, count for less.
        normals = unit(normals) * self._focal / np.linalg.norm(arms, axis=-1).mean(1, keepdims=True)
        by_shift = normals[:, None] * [[1], [-1]]
        axes = rotations[pairs][..., 2]
        points = arms + positions[pairs]
        # With each point's own noise in the derivatives, a smaller world would always seem to fit better.
        arms = points.mean(1, keepdims=True) - positions[pairs]
        by_focal = ((by_shift * axes).sum(-1) * (arms * axes).sum(-1)).sum(1)
        return Misses(
            pairs,
            (by_shift * points).sum((1, 2)),
            np.cross(arms, by_shift),
            by_shift,
            np.zeros((len(pairs), 2, 5)),
            np.column_stack([by_focal, (by_shift * arms).sum((1, 2))]),
        )


def _looked_up(patches: Patches, points: Float[np.ndarray, "a b 3"]) -> Float[np.ndarray, "a b 6"]:
    lens, depth = patches.lens, np.where(points[..., 2] > 0, points[..., 2], np.nan)
    u = np.nan_to_num(lens.fx * points[..., 0] / depth + lens.cx).clip(0, lens.width - 1)
    v = np.nan_to_num(lens.fy * points[..., 1] / depth + lens.cy).clip(0, lens.height - 1)
    is_framed = (u % (lens.width - 1) > 0) & (v % (lens.height - 1) > 0)
    return np.where(is_framed[..., None], patches.image[v.round().astype(int), u.round().astype(int)], np.nan)
