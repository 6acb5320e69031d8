"""The error to expect at each vertex: the sum of its causes, each measured on the run itself.

The same model of error says from where more views would help most.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from anerf.geometry.camera import Camera, look_at
from anerf.geometry.sampling import GOLDEN_RATIO, unit
from anerf.geometry.surface import Surface
from anerf.geometry.upright import up_from
from anerf.results.patches import PatchFits, PerPatch
from anerf.results.sites import Sites, Viewer

PerSite = Float[np.ndarray, "sites"]
PerVertex = Float[np.ndarray, "vertices"]

_NEIGHBOURS = 12
_TURN = 1.5  # Site widths that a radian between two normals counts for: beyond an edge is another surface.
_WORST = 0.05  # Of the object's size: the error of a surface that nothing holds.
_DRIFT = 0.5  # The slope at which a surface that the images do not hold leaves the true one.
_LOST = 0.75  # Of the patches around a site. Fewer go unexplained for mere relief.
_SMOOTHING = 0.25  # What is left of one patch's noise in a surface that is smooth over several.
_SIGNIFICANT = 3.5  # Standard deviations.
_UNABSORBED = 0.5  # Of an offset: the pattern, which was learned on this surface, moves with the rest.
_FILLED = 3.0  # Noises, for each radian by which a hollow turns within the resolution.
_ROUNDED = 0.125  # Of the resolution, for each squared radian: the height of an arc over its chord.
_ADVISED, _DIRECTIONS, _SITES = 3, 100, 300
_LOWER = 0.1  # A sine: how far below the lowest camera a new one may stand. There is probably a table.


def vertex_uncertainty(
    mesh: Surface,
    sites: Sites,
    patches: PatchFits,
    incidence: Float[np.ndarray, "views sites"],
    on_outlines: Bool[np.ndarray, "sites"] | None,
    pixel: float,
    resolution: float,
) -> tuple[PerVertex, PerVertex]:
    """All of it, and the part that is for want of a measurement.

    In metres, as are the widths of a `pixel` and of the finest detail that the model can hold.
    `on_outlines` is given where the patches show no dots, so that much of the surface may be blank.
    """
    near, size = _Neighbourhoods(sites, patches), float(np.ptp(sites.points, axis=0).max()) + pixel
    worst, squared = _WORST * size, incidence**2

    # The patches are a sample of the views. Each view tells as much as its squared cosine.
    precision = near.mean(patches.precision) / near.mean(squared[patches.view, patches.site]).clip(1e-9)
    noise = near.within_drift((precision * squared.sum(0) + worst**-2) ** -0.5)
    # Where one view alone sees it, a surface may slide with the pattern, and bend away as the object does.
    unconfirmed = near.within_drift(np.where((incidence > 0).sum(0) < 2, size, 0.0)) / _DRIFT
    if on_outlines is None:
        mismatched = near.mean(patches.has_contrast & ~patches.is_explained)
        is_guess = mismatched > _LOST * near.mean(patches.has_contrast)
    else:  # Two blank patches agree at any depth, so only a silhouette can hold what is blank.
        is_guess = (near.mean(patches.has_contrast & patches.is_explained) < 0.5) & ~on_outlines
    guess = np.maximum(unconfirmed**2 / size, near.within_drift(size * is_guess)).clip(max=worst)
    # Relief that the surface lacks displaces pixels, and leaves patches unexplained.
    relief = pixel * near.mean(patches.unexplained, reach=0.7)
    unmeasured = _SMOOTHING * noise + relief + guess
    at_sites = unmeasured + _agreed_offset(near, patches, pixel) / _UNABSORBED

    inwards, turn = (resolution * curvature for curvature in _curvatures(mesh))
    # A smooth surface fills a hollow as far as the noise lets it, and rounds any crease.
    filled = _FILLED * noise[sites.of_vertex].clip(max=pixel) * inwards.clip(0, 1)
    rounded = _ROUNDED * resolution * turn.clip(max=1.5) ** 2
    return at_sites[sites.of_vertex] + filled + rounded, unmeasured[sites.of_vertex]


def advised_views(
    viewer: Viewer,
    names: Sequence[str],
    sites: Sites,
    error: PerSite,
    coverage: PerSite,
) -> list[dict[str, Any]]:
    """The best first. A site's `error` falls as the root of its views' summed squared cosines."""
    scene = viewer.model.scene
    centre, reach = scene.bounds.centre, scene.camera_distance * scene.bounds.scale
    taken = unit(np.array([camera.position for camera in viewer.cameras]) - centre)
    up, directions = up_from(viewer.cameras)[0], _even_directions()
    directions = directions[directions @ up >= (taken @ up).min() - _LOWER]
    cameras = [
        Camera(viewer.cameras[0].intrinsics, look_at(centre + reach * one, centre)) for one in directions
    ]

    error = error.cumsum()
    drawn = error.searchsorted((np.arange(_SITES) + 0.5) / _SITES * error[-1])
    elsewhere = replace(viewer, cameras=cameras, projectors=cameras, are_trained=False)
    added = elsewhere.incidences(sites.points[drawn], sites.normals[drawn]) ** 2
    first = coverage = coverage[drawn] + 0.1
    advice = []
    for _ in range(_ADVISED):
        gains = np.sqrt(first / coverage) - np.sqrt(first / (coverage + added))
        best = gains.sum(1).argmax()
        advice.append(
            {
                "position": cameras[best].position.round(4).tolist(),
                "nearest_view": names[(taken @ directions[best]).argmax()],
                "degrees_from_it": float(np.degrees(np.arccos((taken @ directions[best]).max().clip(max=1)))),
                "error_removed_percent": 100 * float(gains[best].mean()),
            }
        )
        coverage = coverage + added[best]
    return advice


class _Neighbourhoods:
    def __init__(self, sites: Sites, patches: PatchFits) -> None:
        places = np.hstack([sites.points / sites.width, _TURN * sites.normals])
        apart, near = KDTree(places).query(places, range(1, min(_NEIGHBOURS, len(places)) + 1))
        self._apart = csr_array((apart.ravel(), near.ravel(), np.arange(0, near.size + 1, near.shape[1])))
        self._site, self._width, self._count = patches.site, sites.width, len(places)

    def gaussian(self, reach: float) -> csr_array:
        """Weights that gather from about `reach` site widths around each site."""
        weights = self._apart.copy()
        weights.data = np.exp(-0.5 * (weights.data / reach) ** 2)
        return weights

    def at_sites(self, values: PerPatch) -> PerSite:
        return np.bincount(self._site, values, self._count)

    def mean(self, values: PerPatch, reach: float = 1.0) -> PerSite:
        weights = self.gaussian(reach)
        return weights @ self.at_sites(values) / (weights @ self.at_sites(np.ones(len(values))) + 1e-3)

    def within_drift(self, error: PerSite) -> PerSite:
        """No site is further out than another plus the drift between them: shortest paths from one source."""
        apart, count = self._apart, self._count
        costs, ends = (
            np.append(_DRIFT * self._width * apart.data, error),
            np.append(apart.indices, range(count)),
        )
        graph = csr_array((costs, ends, np.append(apart.indptr, len(ends))), (count + 1, count + 1))
        return dijkstra(graph, indices=count)[:count]


def _agreed_offset(near: _Neighbourhoods, patches: PatchFits, pixel: float) -> PerSite:
    """How far the patches would still move a small or a wide piece of surface, beyond chance."""
    variances = 1 / patches.precision
    # No patch is as good as the best seem, as shading and speckle move dots too.
    weights = patches.is_explained / (variances + (np.median(variances) / 2 if len(variances) else 0))
    precision, pull = near.at_sites(weights), near.at_sites(weights * patches.offset)
    small, squares = near.gaussian(2), []
    for gather in (small, small @ small):
        beyond_chance = (gather @ pull) ** 2 - _SIGNIFICANT**2 * (gather.power(2) @ precision)
        squares.append(beyond_chance / (gather @ precision + pixel**-2) ** 2)
    return np.sqrt(np.max(squares, 0).clip(0))


def _curvatures(mesh: Surface) -> tuple[PerVertex, PerVertex]:
    """Over the edges around each vertex: the mean, positive in a hollow, and the root mean square."""
    assert mesh.faces is not None and mesh.normals is not None
    first, second = np.ascontiguousarray(mesh.faces[:, :2].T)  # One edge of each face is enough.
    count = len(mesh.points)
    step, turn = (rows.take(first, 0) - rows.take(second, 0) for rows in (mesh.points, mesh.normals))
    products = [np.einsum("ij,ij->i", *pair) for pair in ((step, step), (step, turn), (turn, turn))]
    sums = np.stack([np.bincount(first, one, count) + np.bincount(second, one, count) for one in products], 1)
    edges = coo_array((np.ones(len(first)), (first, second)), (count, count))
    for _ in range(2):
        sums = sums + edges @ sums + edges.T @ sums
    length, outwards, squared = sums.T
    return -outwards / (length + 1e-30), np.sqrt(squared / (length + 1e-30))


def _even_directions() -> Float[np.ndarray, "n 3"]:
    index = np.arange(_DIRECTIONS)
    z, turn = (2 * index + 1) / _DIRECTIONS - 1, 2 * np.pi * GOLDEN_RATIO * index
    return np.stack([np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z], 1)
