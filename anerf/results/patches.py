"""Patches of the captured images against their prediction: whether they match, and at what depth they would.

A model with a pattern predicts them itself. For any other, they are predicted by what a partner imager
captured at the same points of the surface: photo-consistency, as in multi-view stereo.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.ndimage import map_coordinates

from anerf.capture.types import View, imagers_of
from anerf.geometry.camera import Camera
from anerf.results.sites import Sites, Viewer

_WIDTH = 5  # Pixels.
_VIEWS_A_SITE = 2
_OFFSETS = np.mgrid[:_WIDTH, :_WIDTH].reshape(2, -1).T[:, ::-1] - _WIDTH // 2
_STEEPEST = 6.0  # Pixels of depth for each across. A pixel beyond that shows some other surface.
_CLEARLY_MORE = 1.05
_LEAST_PIXELS = 12
_CLEAR = 4.0  # Times the noise's variance.
_LEAST_NOISE = 1e-10  # That of 16 bits.
_DARK = 0.1  # Of the ambient level. Darker pixels say little about the surface's albedo.
_PARTNER_ANGLE = 0.5  # Radians. A nearer view tells less of depth, and a farther one sees other shading.

# What predicts a patch: the learned pattern, the other imager's on image, or another view's off image.
Predictor = Literal["pattern", "stereo", "views"]
PerPatch = Float[np.ndarray, "patches"]
Pixels = Float[np.ndarray, "patches pixels"]
Coordinates = Float[np.ndarray, "patches pixels 2"]
Usable = Bool[np.ndarray, "patches pixels"]
Indices = Int[np.ndarray, "patches"]


@dataclass(frozen=True, eq=False)
class PatchFits:
    view: Indices
    site: Indices
    noise: PerPatch  # The variance of the capture's noise, and of a partner's.
    contrast: PerPatch  # The variance of the captured pixels.
    residual: PerPatch  # What is left of it by the prediction, at the best gain and offset in depth.
    match: PerPatch  # The correlation of the two.
    offset: PerPatch  # Metres outwards at which the images put the surface.
    precision: PerPatch  # One over that offset's variance.

    def __getitem__(self, chosen: Bool[np.ndarray, "patches"]) -> "PatchFits":
        return PatchFits(*(values[chosen] for values in vars(self).values()))

    @property
    def has_contrast(self) -> Bool[np.ndarray, "patches"]:
        return self.contrast > _CLEAR * self.noise

    @property
    def unexplained(self) -> PerPatch:
        """The share of the contrast that is neither predicted nor noise."""
        return (1 - self.match.clip(0) ** 2 - self.noise / self.contrast).clip(0)

    @property
    def is_explained(self) -> Bool[np.ndarray, "patches"]:
        return self.unexplained < self.match.clip(0) ** 2

    def fit(self) -> float:
        """The share of the patches with contrast that are explained."""
        return float((self.has_contrast & self.is_explained).sum() / max(self.has_contrast.sum(), 1))


def fit_patches(
    viewer: Viewer,
    views: Sequence[View],
    sites: Sites,
    incidence: Float[np.ndarray, "views sites"],
    predictor: Predictor,
) -> tuple[PatchFits, int]:
    """And the stride of their pixels."""
    imagers = list(views) if predictor == "views" else imagers_of(views)
    cameras = [one.camera for one in imagers]
    viewer = replace(viewer, cameras=cameras, projectors=[one.projector for one in imagers])
    view, site, imager = _draw(incidence, len(imagers) // len(views))
    centres = np.empty((len(site), 1, 2))
    for index, camera in enumerate(cameras):
        own = imager == index
        centres[own, 0] = camera.project(sites.points[site[own]])[0].round()
    stride = 1 if predictor == "views" else _stride(imagers, imager, centres)
    pixels = centres + stride * _OFFSETS
    captured, off, usable = _captured(imagers, imager, pixels, predictor)
    eyes = np.array([camera.position for camera in cameras])
    ranges = np.linalg.norm(eyes[imager] - sites.points[site], axis=1)[:, None]
    rays = imager.repeat(_WIDTH**2), pixels.reshape(-1, 2)
    if predictor == "pattern":
        room, predicted, slope, distance = (values.reshape(off.shape) for values in viewer.predicted(*rays))
        if views[0].has_off:  # The off image shows finer albedo than a model holds.
            dark = _DARK * viewer.model.scene.ambient_level
            albedo = (off.clip(0) + dark) / (room.clip(0) + dark)
            captured, predicted, slope = captured - off, predicted * albedo, slope * albedo
        else:
            predicted = predicted + room
        is_shared = np.ones_like(usable)
    else:
        distance = viewer.hits(*rays).reshape(off.shape)
        if predictor == "stereo":
            partner = (imager + len(views)) % len(imagers)
        else:
            partner = _partner_views(eyes, view, sites.points[site], incidence[:, site])
        along = np.where(np.isfinite(distance), distance, ranges)
        step = viewer.pixel / 2
        (nearer, _, _), (predicted, _, is_shared), (further, _, _) = (
            _captured(imagers, partner, _warped(cameras, imager, partner, pixels, along + shift), predictor)
            for shift in (-step, 0, step)
        )
        slope, is_shared = (further - nearer) / (2 * step), is_shared & (partner != imager)[:, None]
    usable &= is_shared & (np.abs(distance - ranges) < _STEEPEST * stride * _WIDTH / 2 * viewer.pixel)
    kept = usable.sum(1) >= _LEAST_PIXELS
    outwards = -slope / incidence[view, site][:, None]
    fitted = _fit(captured[kept], predicted[kept], outwards[kept], usable[kept])
    noise = np.full(kept.sum(), _noise(captured[usable.all(1)]) * (1 if predictor == "pattern" else 2))
    return PatchFits(view[kept], site[kept], noise, *fitted), stride


def _stride(imagers: Sequence[View], imager: Indices, centres: Coordinates) -> int:
    """That at which more patches have contrast. One that falls between the dots proves nothing."""
    counts = []
    for stride in (1, 2):
        on, off, usable = _captured(imagers, imager, centres + stride * _OFFSETS, "pattern")
        dots = on - off
        counts.append((dots.var(1) > _CLEAR * _noise(dots[usable.all(1)])).sum())
    return 2 if counts[1] > _CLEARLY_MORE * counts[0] else 1


def _captured(
    imagers: Sequence[View], imager: Indices, pixels: Coordinates, predictor: Predictor
) -> tuple[Pixels, Pixels, Usable]:
    """The image that is judged, the off image, and where they can be used."""
    judged, off = np.zeros((2, *pixels.shape[:2]), np.float32)
    usable = np.zeros(off.shape, bool)
    for index, images in enumerate(imagers):
        own = imager == index
        read = partial(map_coordinates, coordinates=np.moveaxis(pixels[own], -1, 0)[::-1], mode="nearest")
        judged[own] = read(images.room_light if predictor == "views" else images.on, order=1)
        off[own] = read(images.off, order=0)
        usable[own] = images.camera.intrinsics.contains(pixels[own])
        if predictor != "views":
            usable[own] &= ~read(images.saturated, order=0)
        if images.valid is not None:
            usable[own] &= read(images.valid, order=0)
    return judged, off, usable


def _partner_views(
    eyes: Float[np.ndarray, "views 3"],
    view: Indices,
    points: Float[np.ndarray, "patches 3"],
    incidence: Float[np.ndarray, "views patches"],
) -> Indices:
    """Another view that sees each point, squarely and from about `_PARTNER_ANGLE` away; else the same one."""
    ways = eyes[:, None] - points
    ways /= np.linalg.norm(ways, axis=2, keepdims=True)
    angles = np.linalg.norm(ways - ways[view, np.arange(len(view))], axis=2)
    merit = incidence * angles * np.exp(-angles / _PARTNER_ANGLE)
    return np.where(merit.any(0), merit.argmax(0), view)


def _warped(
    cameras: Sequence[Camera], imager: Indices, partner: Indices, pixels: Coordinates, distance: Pixels
) -> Coordinates:
    """Where each partner sees what lies at `distance` along the imager's rays through `pixels`."""
    points, warped = np.empty((*distance.shape, 3)), np.empty_like(pixels)
    for index, camera in enumerate(cameras):
        own = imager == index
        rays = camera.intrinsics.unproject(pixels[own]) @ camera.rotation.T
        points[own] = camera.position + rays * (distance[own] / np.linalg.norm(rays, axis=2))[..., None]
    for index, camera in enumerate(cameras):
        warped[partner == index] = camera.project(points[partner == index])[0]
    return warped


def _draw(incidence: Float[np.ndarray, "views sites"], imagers: int) -> tuple[Indices, ...]:
    """A few of the views that see each site, the squarer the likelier, and an imager of each."""
    generator = np.random.default_rng(0)
    order = (incidence**2 / generator.exponential(size=incidence.shape)).argsort(0)[::-1][:_VIEWS_A_SITE]
    rank, site = np.take_along_axis(incidence, order, 0).nonzero()
    view = order[rank, site]
    in_turn = np.lexsort([site, rank % imagers, view])  # Neighbouring rays are traced faster.
    return view[in_turn], site[in_turn], (view + rank % imagers * len(incidence))[in_turn]


def _fit(captured: Pixels, predicted: Pixels, slope: Pixels, usable: Usable) -> tuple[PerPatch, ...]:
    """Least squares for captured = level + gain × (predicted + offset × slope)."""
    count = usable.sum(1)
    rows = np.stack([captured, predicted, slope], 1).astype(float) * usable[:, None]
    rows = (rows - rows.sum(2, keepdims=True) / count[:, None, None]) * usable[:, None]
    (cc, cp, cs), (_, pp, ps), (_, _, ss) = np.moveaxis(rows @ rows.mT, 0, -1)
    tiny = 1e-12
    pp, cc = pp + tiny, cc + tiny
    ss, cs = ss - ps * ps / pp + tiny, cs - cp * ps / pp  # Of the slope, what no gain can mimic.
    gain = (cp / pp).clip(tiny)
    residual = (cc - cp.clip(0) * gain - cs * cs / ss).clip(tiny) / (count - 3)
    return cc / (count - 1), residual, cp / np.sqrt(cc * pp), cs / ss / gain, gain**2 * ss / residual


def _noise(captured: Pixels) -> float:
    """Dots and shading fill few of a patch's dimensions, and noise all of them."""
    return max(np.linalg.eigvalsh(np.cov(captured.T))[0] if len(captured) > _WIDTH**2 else 0, _LEAST_NOISE)
