"""Finds the object, its table and its box, by whatever the views offer."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from anerf.capture.selection import spread_order
from anerf.capture.types import View
from anerf.geometry.bounds import Bounds, bounds_from_cameras
from anerf.geometry.images import Image, blurred, each
from anerf.geometry.solid import Plane, Solid
from anerf.preflight.shape.background import shows_table, table_depths
from anerf.preflight.shape.carving import carved, coarse_hull, is_closed, located, room_around
from anerf.preflight.shape.fusion import DepthMap, Evidence
from anerf.preflight.shape.hull import VisualHull
from anerf.preflight.shape.on_black import is_on_black, lit_hull
from anerf.preflight.shape.pattern import OneImager, Pattern
from anerf.preflight.shape.stereo import DISPARITY_ERROR, stereo_depth
from anerf.preflight.shape.table import with_table
from anerf.preflight.shape.table_search import search_table

logger = logging.getLogger(__name__)

DepthGuess = Callable[[Sequence[View], Bounds], list[DepthMap]]

_MOST_VIEWS, _SCOUTS = 32, 12  # The scouts are enough for a first look.
_MOST_PIXELS = 640 * 400  # A depth camera's dots are then about six pixels apart.
_ENOUGH_MASKS = 12  # Their hull says where the object is.
_LEAST_BASELINE = 0.02  # Of the distance.
_OUTLINE_ERROR = 4  # Pixels, of what is told from the table by windows of a few dots.
_MOST_ROUNDS, _SETTLED = 6, 0.06  # Of matching against the pattern; the change in volume that ends them.
_ROUGHER = 2  # Times the matches' own error, while the pattern is rough too.
_LEAST_MATCHED = 0.4  # Of a pixel's surroundings, for a gap in the matches to mean that something is there.


def find_object(views: Sequence[View], box: Bounds | None, active: bool, guess_depths: DepthGuess) -> Solid:
    """With a `box`, all that stands in it is the object. Unless `active`, only off images are read.

    `guess_depths` gives rough depth maps around a cube. It is slow, and is asked only if nothing else serves.
    """
    masked = [view for view in views if view.mask is not None]
    views = [views[i] for i in spread_order([view.camera for view in views])[:_MOST_VIEWS]]
    hull, is_tight = VisualHull(masked) if masked else None, len(masked) >= _ENOUGH_MASKS
    on_black = is_on_black(views, active)
    if on_black and not is_tight and (lit := lit_hull(views, active)):
        hull, is_tight = lit, True
    search = _Search(each(_shrunk, views), box, hull, is_tight)
    if all(view.right for view in views):
        solid = search.with_both_imagers(active)
    else:
        solid = search.with_one_imager(active, on_black, guess_depths)
    if solid.table is not None:
        logger.info("the object stands on a table, which is left out")
    return solid


class _Search:
    def __init__(
        self, views: Sequence[View], box: Bounds | None, hull: VisualHull | None, is_tight: bool
    ) -> None:
        self.views, self.box, self.hull = views, box, hull
        self.cameras = [view.camera for view in views]
        self.outlined = coarse_hull(hull, box or hull.bounds()) if hull and is_tight else None
        # A ball about where the cameras look, as tall as a picture. The table is what runs on around it.
        self.target = bounds_from_cameras(self.cameras, self.outlined.bounds if self.outlined else box)
        self.distance = float(
            np.median([np.linalg.norm(c.position - self.target.centre) for c in self.cameras])
        )
        self.pixel = self.distance / float(np.median([camera.intrinsics.focal for camera in self.cameras]))

    def with_both_imagers(self, active: bool) -> Solid:
        def matched(views: Sequence[View], within: Bounds | None) -> list[DepthMap]:
            return each(lambda view: DepthMap(view.camera, stereo_depth(view, within, active)), views)

        baseline = np.linalg.norm(self.cameras[0].position - self.views[0].imagers[1].camera.position)
        scouts = with_table(
            self._evidence(matched(self.views[:_SCOUTS], None), self._error(baseline)), self.target
        )
        coarse = self._located(scouts)
        maps = [*scouts.maps, *matched(self.views[_SCOUTS:], room_around(coarse))]
        evidence = replace(scouts, maps=maps).cleaned(self.target)
        return self._finished(evidence, coarse)

    def with_one_imager(self, active: bool, on_black: bool, guess_depths: DepthGuess) -> Solid:
        first = self.views[0]
        offset = first.camera.rotation.T @ (first.projector.position - first.camera.position)
        baseline = np.linalg.norm(offset[:2])
        has_dots = active and bool(baseline > max(_LEAST_BASELINE * self.distance, 2 * abs(offset[2])))
        rig = None if on_black else OneImager(self.views, self.target, has_dots)
        table = search_table(rig, self.target) if rig else None
        if self.outlined:
            return carved(self._evidence([], self.pixel, table), self.outlined, self.box)
        if rig is None or table is None:
            guessed = with_table(self._guessed(guess_depths), self.target)
            return carved(guessed, self._located(guessed), self.box)

        shown = shows_table(rig, table, self.target)
        backdrops = [
            DepthMap(camera, table_depths(camera, table) * pixels)
            for camera, pixels in zip(self.cameras, shown, strict=True)
        ]
        rough = self._evidence(backdrops, _OUTLINE_ERROR * self.pixel, table)
        coarse = self._located(rough)
        if not is_closed(rough, coarse, self.target):
            rough = replace(self._guessed(guess_depths), table=table)
            coarse = self._located(rough)
        if not has_dots:
            return carved(rough, coarse, self.box)

        # Each solid gives a truer pattern than the one before. A flat object has no outline to begin with,
        # and grows from its rim inwards.
        error, volume = self._error(baseline), np.inf
        for rounds in range(1, _MOST_ROUNDS + 1):
            rough = replace(rough, least_scatter=_ROUGHER * error)
            solid = carved(rough, coarse, self.box) if coarse.filled.any() else None
            before, volume = volume, solid.filled.sum() * solid.cell**3 if solid else 0
            is_settled = rounds > 2 and abs(volume - before) <= _SETTLED * volume  # The first is an outline.
            is_last = is_settled or rounds == _MOST_ROUNDS
            match = partial(Pattern(rig, table, shown, solid).depth, within=self.box or self.target)
            depths = each(match, range(len(shown))[: None if is_last else _SCOUTS])
            rough = self._evidence(list(map(_backed, depths, backdrops)), error, table)
            rough = rough.cleaned(self.target, marks_gaps=True)
            coarse = self._located(rough)
            if is_last:
                break
        return self._finished(rough, coarse)

    def _finished(self, evidence: Evidence, coarse: Solid) -> Solid:
        """Carved again if the depths disagree more than was thought, which would leave a sponge."""
        solid = carved(evidence, coarse, self.box)
        scatter = evidence.scatter_about(solid)
        if scatter < 1.25 * evidence.error:
            return solid
        return carved(replace(evidence, least_scatter=scatter), coarse, self.box)

    def _guessed(self, guess_depths: DepthGuess) -> Evidence:
        around = self.box or self.target
        maps = guess_depths(self.views, Bounds(around.centre, np.full(3, 1.1 * around.scale)))
        pixel = self.distance / maps[0].camera.intrinsics.focal
        return Evidence(maps, pixel, 0.6 * pixel, None, self.hull)

    def _error(self, baseline: float | np.floating) -> float:
        return DISPARITY_ERROR * self.pixel * self.distance / float(baseline)

    def _evidence(self, maps: Sequence[DepthMap], error: float, table: Plane | None = None) -> Evidence:
        return Evidence(maps, error, self.pixel, table, self.hull, self.outlined)

    def _located(self, evidence: Evidence) -> Solid:
        return located(evidence, self.cameras, self.target, self.box)


def _backed(depth: Image, backdrop: DepthMap) -> DepthMap:
    """Where the dots are too dim to match, the pixels that show the table still tell its depth."""
    is_dim = blurred((depth > 0).astype(np.float32), 2 * _OUTLINE_ERROR) < _LEAST_MATCHED
    is_table = cv2.erode(backdrop.depth, np.ones((2 * _OUTLINE_ERROR + 1,) * 2, np.uint8)) > 0
    return DepthMap(backdrop.camera, np.where(is_dim & is_table, backdrop.depth, depth))


def _shrunk(view: View) -> View:
    factor = float(np.sqrt(_MOST_PIXELS / view.on.size))
    if factor >= 1:
        return view
    on, off = (cv2.resize(image, None, None, factor, factor, cv2.INTER_AREA) for image in (view.on, view.off))
    camera = replace(view.camera, intrinsics=view.camera.intrinsics.resized(factor))
    right = view.right and _shrunk(view.right)
    return View(view.name, camera, view.projector, on, off, on < 0, None, None, view.has_off, right)
