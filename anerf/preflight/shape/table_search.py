"""The table's plane with one imager: the plane through which the views agree.

They do so in two ways. Its texture stays put on the table, and the pattern stays put in the projector. A
plain table has no texture, and from a turntable's one ring of views the pattern gives no height.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float
from scipy.optimize import minimize

from anerf.geometry.bounds import Bounds
from anerf.geometry.images import Image, each
from anerf.geometry.planes import Plane, heights, level_axes
from anerf.preflight.shape.pattern import OneImager
from anerf.preflight.shape.table import MARKERS_PLANE

Planes = Float[np.ndarray, "n 4"]  # About the target's centre, in its radii.

_TILT, _RISE = 0.045, 0.05  # Between candidates, in radians and radii: either moves a dot by about its width.
_HIGHEST, _LOWEST = 0.3, 1.3  # Radii above and below the target.
_FIRST_VIEWS, _FIRST_RAYS, _RAYS = 12, 160, 2400
_LEAST_LEAD = 0.03  # In correlation, over the planes well above and below. Chance gives a tenth of it.


def search_table(rig: OneImager, target: Bounds) -> Plane | None:
    """The first few views must be well spread."""
    agreement = _Agreement(rig, target)

    def stands_out(plane: Plane) -> bool:
        peak, *beside = agreement(plane + np.outer([0, -5, 5], [0, 0, 0, _RISE]), _RAYS)
        return bool(peak > max(beside) + _LEAST_LEAD)

    best = np.append(MARKERS_PLANE[:3], heights(MARKERS_PLANE, target.centre) / target.scale)
    if heights(best, agreement.positions).min() <= 0 or not stands_out(best):
        planes = _candidates(agreement.positions)
        if not len(planes):
            return None
        planes = planes[np.argsort(-agreement(planes, _FIRST_RAYS, _FIRST_VIEWS))[:80]]
        best = planes[agreement(planes, _RAYS // 2).argmax()]
    ways = np.vstack([_TILT * np.c_[level_axes(best[:3]), np.zeros(2)], [0, 0, 0, _RISE]])
    options = {"initial_simplex": np.eye(4, 3) - 0.25, "xatol": 0.01, "fatol": np.inf, "maxfev": 200}
    settled = minimize(
        lambda steps: -agreement((best + steps @ ways)[None], _RAYS)[0],
        np.zeros(3),
        method="Nelder-Mead",
        options=options,
    )
    best = best + settled.x @ ways
    best /= np.linalg.norm(best[:3])
    if not stands_out(best):
        return None
    return np.append(best[:3], best[3] * target.scale - best[:3] @ target.centre)


def _candidates(positions: Float[np.ndarray, "n 3"]) -> Planes:
    """Evenly spread, and under all the cameras."""
    count = round(4 * np.pi / _TILT**2)
    z, turn = np.linspace(-1, 1, count), np.pi * (3 - np.sqrt(5)) * np.arange(count)
    normals = np.c_[np.sqrt(1 - z**2) * np.cos(turn), np.sqrt(1 - z**2) * np.sin(turn), z]
    drops = np.arange(-_HIGHEST, _LOWEST, _RISE)
    normal, drop = np.nonzero((positions @ normals.T).min(0)[:, None] + drops > 0.25)
    return np.c_[normals[normal], drops[drop]]


class _Agreement:
    """The views' mean correlation in the pattern, plus that in the texture, for each of many planes."""

    def __init__(self, rig: OneImager, target: Bounds) -> None:
        self.cameras = rig.cameras
        self.positions = target.to_normalised(np.array([camera.position for camera in self.cameras]))
        generator, first = np.random.default_rng(0), rig.projectors[0]

        # All rays pass beside the target, so that no flat face of the object is taken for the table.
        lens = first.intrinsics
        pixels = generator.uniform(0, [lens.width, lens.height], (4 * _RAYS, 2))
        aside = np.linalg.norm(pixels - [lens.width / 2, lens.height / 2], axis=1)
        pixels = pixels[aside > 0.3 * min(lens.width, lens.height)][:_RAYS]
        self.pattern = [
            (image, target.to_normalised(projector.position), lens.unproject(pixels) @ projector.rotation.T)
            for projector, image in zip(rig.projectors, rig.dots, strict=True)
        ]

        up = self.positions.mean(0) / (np.linalg.norm(self.positions.mean(0)) + 1e-12)
        radius, turn = generator.uniform([0.6, 0], [1.5, 2 * np.pi], (_RAYS, 2)).T
        downwards = (radius * [np.cos(turn), np.sin(turn)]).T @ level_axes(up) - 10 * up
        self.texture = [(image, 10 * up, downwards) for image in rig.textures]

    def __call__(self, planes: Planes, rays: int, views: int | None = None) -> Float[np.ndarray, "n"]:
        def both(chunk: Planes) -> Float[np.ndarray, "n"]:
            return self._correlation(chunk, self.pattern[:views], rays) + self._correlation(
                chunk, self.texture[:views], rays
            )

        return np.concatenate(each(both, np.array_split(planes, len(planes) * rays // 40_000 + 1)))

    def _correlation(
        self, planes: Planes, bundles: Sequence[tuple[Image, np.ndarray, np.ndarray]], rays: int
    ) -> Float[np.ndarray, "n"]:
        """A bundle is a view's image, and the origin and directions of the rays that it is read along."""
        total, squares = np.zeros((2, len(planes), rays), np.float32)
        for camera, position, (image, origin, directions) in zip(
            self.cameras, self.positions, bundles, strict=False
        ):
            to_image = camera.intrinsics.matrix @ camera.rotation.T
            nearness = -planes[:, :3] / heights(planes.T, origin)[:, None]
            homographies = to_image[:, None] + (to_image @ (origin - position))[:, None, None] * nearness
            x, y, z = homographies.astype(np.float32) @ directions[:rays].T.astype(np.float32)
            seen = cv2.remap(image, x / z, y / z, cv2.INTER_LINEAR)
            total += seen
            squares += seen * seen
        # Relative to the power that the rays happen to meet, which varies from plane to plane.
        return (total * total - squares).sum(1) / ((len(bundles) - 1) * squares.sum(1) + 1)
