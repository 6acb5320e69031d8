"""Patches of the captured dots against the model's: whether they match, and at what depth they would."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float, Int

from anerf.capture.types import View, imagers_of
from anerf.results.assessment.sites import Sites
from anerf.results.assessment.viewing import Viewer

WIDTH = 5  # Pixels.
_VIEWS_A_SITE = 2
_OFFSETS = np.mgrid[:WIDTH, :WIDTH].reshape(2, -1).T[:, ::-1] - WIDTH // 2
_STEEPEST = 6.0  # Pixels of depth for each across. A pixel beyond that shows some other surface.
_LEAST_PIXELS = 12
_CLEAR = 4.0  # Times the noise's variance.
_LEAST_NOISE = 1e-10  # That of 16 bits.
_DARK = 0.1  # Of the ambient level. Darker pixels say little about the surface's texture.

PerPatch = Float[np.ndarray, "patches"]
Pixels = Float[np.ndarray, "patches pixels"]


@dataclass(frozen=True, eq=False)
class Patches:
    view: Int[np.ndarray, "patches"]
    site: Int[np.ndarray, "patches"]
    noise: PerPatch  # The variance of the capture's noise.
    contrast: PerPatch  # The variance of the captured pixels.
    residual: PerPatch  # What is left of it by the model's, at the best gain and offset in depth.
    match: PerPatch  # The correlation of the two.
    offset: PerPatch  # Metres outwards at which the dots put the surface.
    precision: PerPatch  # One over that offset's variance.

    def __getitem__(self, chosen: Bool[np.ndarray, "patches"]) -> "Patches":
        return Patches(*(values[chosen] for values in vars(self).values()))

    @property
    def is_lit(self) -> Bool[np.ndarray, "patches"]:
        return self.contrast > _CLEAR * self.noise

    @property
    def unexplained(self) -> PerPatch:
        """The share of the contrast that is neither the model's nor noise."""
        return (1 - self.match.clip(0) ** 2 - self.noise / self.contrast).clip(0)

    @property
    def is_explained(self) -> Bool[np.ndarray, "patches"]:
        return self.unexplained < self.match.clip(0) ** 2

    def fit(self) -> float:
        """The share of the lit patches that the model explains."""
        return float((self.is_lit & self.is_explained).sum() / max(self.is_lit.sum(), 1))


def measure_patches(
    viewer: Viewer, views: Sequence[View], sites: Sites, incidence: Float[np.ndarray, "views sites"]
) -> Patches:
    imagers = imagers_of(views)
    viewer = replace(
        viewer, cameras=[one.camera for one in imagers], projectors=[one.projector for one in imagers]
    )
    view, site, imager = _draw(incidence, len(imagers) // len(views))
    pixels = np.empty((len(site), WIDTH**2, 2), int)
    on, off = np.empty((2, *pixels.shape[:2]), np.float32)
    usable = np.empty(on.shape, bool)
    for index, (images, camera) in enumerate(zip(imagers, viewer.cameras, strict=True)):
        own = imager == index
        pixels[own] = wanted = camera.project(sites.points[site[own]])[0].round()[:, None] + _OFFSETS
        at = np.ravel_multi_index(wanted.astype(int).T[::-1], images.on.shape, mode="clip").T
        on[own], off[own] = images.on.take(at), images.off.take(at)
        usable[own] = camera.intrinsics.contains(wanted) & ~images.saturated.take(at)
        if images.valid is not None:
            usable[own] &= images.valid.take(at)
    model = viewer.predicted(imager.repeat(WIDTH**2), pixels.reshape(-1, 2))
    room, active, slope, distance = (values.reshape(on.shape) for values in model)
    expected = np.array([camera.position for camera in viewer.cameras])[imager] - sites.points[site]
    usable &= (
        np.abs(distance - np.linalg.norm(expected, axis=1)[:, None]) < _STEEPEST * WIDTH / 2 * viewer.pixel
    )
    if views[0].has_off:  # The off image shows finer paint than a model holds.
        dark = _DARK * viewer.model.scene.ambient_level
        paint = (off.clip(0) + dark) / (room.clip(0) + dark)
        active, slope = active * paint, slope * paint
    else:
        active = active + room
    kept = usable.sum(1) >= _LEAST_PIXELS
    outwards = -slope / incidence[view, site][:, None]
    fitted = _fit((on - off)[kept], active[kept], outwards[kept], usable[kept])
    noise = np.full(kept.sum(), _noise((on - off)[usable.all(1)]))
    return Patches(view[kept], site[kept], noise, *fitted)


def _draw(
    incidence: Float[np.ndarray, "views sites"], imagers: int
) -> tuple[Int[np.ndarray, "patches"], ...]:
    """A few of the views that see each site, the squarer the likelier, and an imager of each."""
    generator = np.random.default_rng(0)
    order = (incidence**2 / generator.exponential(size=incidence.shape)).argsort(0)[::-1][:_VIEWS_A_SITE]
    rank, site = np.take_along_axis(incidence, order, 0).nonzero()
    view = order[rank, site]
    in_turn = np.lexsort([site, rank % imagers, view])  # Neighbouring rays are traced faster.
    return view[in_turn], site[in_turn], (view + rank % imagers * len(incidence))[in_turn]


def _fit(
    captured: Pixels, predicted: Pixels, slope: Pixels, usable: Bool[np.ndarray, "patches pixels"]
) -> tuple[PerPatch, ...]:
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
    return max(np.linalg.eigvalsh(np.cov(captured.T))[0] if len(captured) > WIDTH**2 else 0, _LEAST_NOISE)
