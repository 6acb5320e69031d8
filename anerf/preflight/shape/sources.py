"""The first shape: the object, its table and its box, from every source of depth that the views offer.

Masks bound it, a right imager or the pattern measures it, and the table is cut away from it.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from anerf.capture.selection import spread_order
from anerf.capture.types import View
from anerf.errors import require
from anerf.geometry.bounds import Bounds, bounds_from_cameras
from anerf.geometry.images import Image, blurred, depth_from, each, plane_image, shrunk, standardised
from anerf.geometry.matching import MOST_PIXELS, depth_error, matched_depth
from anerf.geometry.planes import Plane
from anerf.geometry.solid import Solid
from anerf.kernels import Backend
from anerf.preflight.shape.carving import COARSE_CELLS, carved, is_closed, located, room_around, uncarved
from anerf.preflight.shape.fusion import DepthMap, Fusion
from anerf.preflight.shape.hull import VisualHull
from anerf.preflight.shape.on_black import is_on_black, lit_hull
from anerf.preflight.shape.pattern import OneImager, Pattern
from anerf.preflight.shape.table import with_table
from anerf.preflight.shape.table_pixels import shows_table
from anerf.preflight.shape.table_search import search_table

logger = logging.getLogger(__name__)

_MOST_VIEWS, _FIRST_LOOK = 32, 12
_OUTLINE_ERROR = 4  # Pixels, of what is told from the table by windows of a few dots.
_MOST_ROUNDS, _SETTLED = 6, 0.06  # Of matching against the pattern; the change in volume that ends them.
_ROUGHER = 2  # Times the matches' own error, while the pattern is rough too.
_LEAST_MATCHED = 0.4  # Of a pixel's surroundings, for a gap in the matches to mean that something is there.
_NO_HULL = (
    "no point lies inside every mask: check that poses are camera-to-world, in the layout's axes and units, "
    "and that the masks are white on the object"
)
_EMPTY_BOX = "nothing in the box lies inside every mask: check that data.box is in metres, and the poses"


def first_shape(views: Sequence[View], box: Bounds | None, active: bool, backend: Backend = "numba") -> Solid:
    """With a `box`, all that stands in it is the object. Unless `active`, only off images are read."""
    hull = VisualHull.of(views)
    is_outlined = 2 * len(hull.cameras) > len(views)
    views = [views[i] for i in spread_order([view.camera for view in views])[:_MOST_VIEWS]]
    on_black = is_on_black(views, active)
    if on_black and not is_outlined and (lit := lit_hull(views, active)):
        hull, is_outlined = lit, True
    outlined = hull.cells(box or hull.bounds(), COARSE_CELLS) if is_outlined else None
    require(outlined is None or outlined.filled.any(), _NO_HULL if box is None else _EMPTY_BOX)
    sources = _Sources(views, box, hull, outlined, active, backend)
    solid = sources.with_both_imagers() if views[0].right else sources.with_one_imager(on_black)
    if solid.table is not None:
        logger.info("the object stands on a table, which is left out")
    return solid


def stereo_depth(view: View, within: Bounds | None = None, active: bool = True) -> Image:
    """The z-depth in metres of each pixel of a view that has a right imager; 0 where nothing matches.

    It compares the on images, or the off images if not `active`. See `matched_depth` for `within`.
    """
    assert view.right is not None
    left, right = (standardised(eye.on if active else eye.off) for eye in (view, view.right))
    return matched_depth(view.camera, left, view.right.camera, right, within)


class _Sources:
    def __init__(
        self,
        views: Sequence[View],
        box: Bounds | None,
        hull: VisualHull,
        outlined: Solid | None,
        active: bool,
        backend: Backend,
    ) -> None:
        self.views, self.box, self.hull, self.outlined = each(_shrunk, views), box, hull, outlined
        self.cameras, self.active, self.backend = [view.camera for view in self.views], active, backend
        # A ball about where the cameras look, as tall as a picture. The table is what runs on around it.
        self.target = bounds_from_cameras(self.cameras, outlined.bounds if outlined else box)
        self.distance = float(
            np.median([np.linalg.norm(c.position - self.target.centre) for c in self.cameras])
        )
        self.pixel = self.distance / float(np.median([camera.intrinsics.focal for camera in self.cameras]))

    def with_both_imagers(self) -> Solid:
        def matched(views: Sequence[View], within: Bounds | None) -> list[DepthMap]:
            return each(lambda view: DepthMap(view.camera, stereo_depth(view, within, self.active)), views)

        error = depth_error(self.cameras[0], self.views[0].imagers[1].camera, self.distance)
        first_look = with_table(self._fusion(matched(self.views[:_FIRST_LOOK], None), error), self.target)
        coarse = self._located(first_look)
        maps = [*first_look.maps, *matched(self.views[_FIRST_LOOK:], room_around(coarse))]
        fusion = replace(first_look, maps=maps).cleaned(self.target)
        return self._finished(fusion, coarse)

    def with_one_imager(self, on_black: bool) -> Solid:
        # Dots are matched as soon as they tell depth better than an outline against the table does.
        error = depth_error(self.cameras[0], self.views[0].projector, self.distance)
        has_dots = self.active and error < _OUTLINE_ERROR * self.pixel
        rig = None if on_black else OneImager(self.views, self.target, has_dots)
        table = search_table(rig, self.target) if rig else None
        if self.outlined:  # A hull shows the pattern well enough for training to match against it.
            return uncarved(self._fusion([], self.pixel, table), self.outlined)
        if rig is None or table is None:
            guessed = with_table(self._guessed(), self.target)
            return carved(guessed, self._located(guessed), self.box)

        shown = shows_table(rig, table, self.target)
        backdrops = [
            DepthMap(camera, depth_from(plane_image(camera, table)) * pixels)
            for camera, pixels in zip(self.cameras, shown, strict=True)
        ]
        rough = replace(self._fusion(backdrops, _OUTLINE_ERROR * self.pixel, table), trust=0)
        coarse = self._located(rough)
        if not is_closed(rough, coarse, self.target):
            rough = replace(self._guessed(), table=table)
            coarse = self._located(rough)
        if not has_dots:
            return carved(rough, coarse, self.box)

        # Each solid gives a truer pattern than the one before. A flat object has no outline to begin with,
        # and grows from its rim inwards.
        volume = np.inf
        for rounds in range(1, _MOST_ROUNDS + 1):
            rough = replace(rough, least_scatter=_ROUGHER * error)
            solid = carved(rough, coarse, self.box) if coarse.filled.any() else None
            before, volume = volume, solid.filled.sum() * solid.cell**3 if solid else 0
            is_settled = rounds > 2 and abs(volume - before) <= _SETTLED * volume  # The first is an outline.
            is_last = is_settled or rounds == _MOST_ROUNDS
            match = partial(Pattern(rig, table, shown, solid).depth, within=self.box or self.target)
            depths = each(match, range(len(shown))[: None if is_last else _FIRST_LOOK])
            rough = self._fusion(list(map(_backed, depths, backdrops)), error, table)
            rough = rough.cleaned(self.target, marks_gaps=True)
            coarse = self._located(rough)
            if is_last:
                break
        return self._finished(rough, coarse)

    def _finished(self, fusion: Fusion, coarse: Solid) -> Solid:
        """Carved again if the depths disagree more than was thought, which would leave a sponge."""
        solid = carved(fusion, coarse, self.box)
        scatter = fusion.scatter_about(solid)
        if scatter < 1.25 * fusion.error:
            return solid
        return carved(replace(fusion, least_scatter=scatter), coarse, self.box)

    def _guessed(self) -> Fusion:
        """It takes seconds, and torch, so it is asked only if nothing else bounds the object."""
        from anerf.preflight.shape.radiance import rough_depths

        around = self.box or self.target
        cube = Bounds(around.centre, np.full(3, 1.1 * around.scale))
        maps = rough_depths(self.views, cube, self.active, self.backend)
        pixel = self.distance / maps[0].camera.intrinsics.focal
        return Fusion(maps, pixel, 0.6 * pixel, None, self.hull, trust=0)

    def _fusion(self, maps: Sequence[DepthMap], error: float, table: Plane | None = None) -> Fusion:
        return Fusion(maps, error, self.pixel, table, self.hull, self.outlined)

    def _located(self, fusion: Fusion) -> Solid:
        return located(fusion, self.cameras, self.target, self.box)


def _backed(depth: Image, backdrop: DepthMap) -> DepthMap:
    """Where the dots are too dim to match, the pixels that show the table still tell its depth."""
    is_dim = blurred((depth > 0).astype(np.float32), 2 * _OUTLINE_ERROR) < _LEAST_MATCHED
    is_table = cv2.erode(backdrop.depth, np.ones((2 * _OUTLINE_ERROR + 1,) * 2, np.uint8)) > 0
    return DepthMap(backdrop.camera, np.where(is_dim & is_table, backdrop.depth, depth))


def _shrunk(view: View) -> View:
    factor = float(np.sqrt(MOST_PIXELS / view.on.size))
    if factor >= 1:
        return view
    (camera, on), (_, off) = (shrunk(view.camera, image, factor) for image in (view.on, view.off))
    right = view.right and _shrunk(view.right)
    return View(view.name, camera, view.projector, on, off, on < 0, None, None, view.has_off, right)
