"""From a recipe to the files of a capture."""

import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import imageio.v3 as iio
import numpy as np
from jaxtyping import UInt8
from tqdm import tqdm

from anerf.capture.types import SPLITS
from anerf.capture.writer import RecordedView, write_blender_split, write_realsense_split
from anerf.errors import require
from anerf.formats.writing import write_ply
from anerf.runs.folder import pattern_file
from anerf.runs.process import available_cores
from anerf.synthesis.keys import light_key
from anerf.synthesis.light_store import LightStore
from anerf.synthesis.markers import scattered_markers
from anerf.synthesis.outlines import OutlineCaster
from anerf.synthesis.parts import joined
from anerf.synthesis.patterns import make_slide
from anerf.synthesis.poses import Station, stations
from anerf.synthesis.recipe import Recipe, random_stream
from anerf.synthesis.scenery import TABLE_HALF_SIDE
from anerf.synthesis.sensor import Radiance, automatic_gain, blurred, recorded, speckled
from anerf.synthesis.tracer import Tracer
from anerf.synthesis.truth import box_centre, true_parts
from anerf.synthesis.window import object_window

_TURN = 11.0  # Degrees between the lattices of one emitter and the next.
_MOST_THREADS = 4  # With more, saving the images is the limit.

Made = TypeVar("Made")


class Production:
    """`trace` is slow, and keeps its work under `light_folder`; `write` then makes the capture from it."""

    def __init__(self, recipe: Recipe, light_folder: Path) -> None:
        self._recipe = recipe
        self._parts = true_parts(recipe.shape, recipe.seed, recipe.variant)
        self._truth = joined(self._parts)
        patterns = (
            replace(recipe.pattern, angle=recipe.pattern.angle + _TURN * i)
            for i in range(len(recipe.rig.emitters))
        )
        self._slides = [
            make_slide(one, recipe.rig.intrinsics, recipe.seed + i) for i, one in enumerate(patterns)
        ]
        self._stations = stations(recipe, box_centre(self._truth.points))
        self._markers = scattered_markers(recipe.markers, self._truth.points, recipe.seed)
        self._ambient = LightStore(light_folder / light_key(recipe, "ambient"))
        self._projector = LightStore(light_folder / light_key(recipe, "projector"))
        self._check_scale()

    def trace(self) -> None:
        recipe, right = self._recipe, self._recipe.rig.right
        imagers = self._stations + [station.right(right) for station in self._stations if right]
        self._ambient.fill(imagers, lambda: Tracer(recipe, self._parts, None, self._markers), "ambient light")
        for slide, lit in zip(self._slides, zip(*map(self._under_each, imagers), strict=True), strict=True):
            self._projector.fill(
                lit, partial(Tracer, recipe, self._parts, slide, self._markers), "projector light"
            )

    def write(self, folder: Path) -> None:
        """Everything inside the scene folder, which must exist."""
        training = [station for station in self._stations if station.split == "train"]
        gain = automatic_gain(self._in_parallel(self._metered, training), self._recipe.sensor)
        caster, files = OutlineCaster(self._truth), self._recipe.files
        for split in SPLITS:
            if not (chosen := [station for station in self._stations if station.split == split]):
                continue
            made = self._in_parallel(lambda station: self._view(station, gain, caster), chosen)
            views = tqdm(made, f"{split} images", len(chosen), unit="view")
            if self._recipe.rig.layout == "blender":
                write_blender_split(folder / split, views, self._recipe.rig.emitters[1:])
            else:
                write_realsense_split(
                    folder / split, views, off=files.off_images, poses=files.poses, masks=files.masks
                )
        write_ply(folder / "truth.ply", self._truth)
        for emitter, slide in enumerate(self._slides):
            iio.imwrite(pattern_file(folder / "truth_pattern.png", emitter), slide.image)
        intrinsics = self._slides[0].intrinsics.matrix.tolist()
        (folder / "truth_pattern.json").write_text(json.dumps({"intrinsics": intrinsics}) + "\n")
        if self._markers:
            corners = [marker.corners.tolist() for marker in self._markers]
            (folder / "truth_markers.json").write_text(json.dumps({"corners": corners}) + "\n")

    def _in_parallel(self, work: Callable[[Station], Made], chosen: list[Station]) -> Iterator[Made]:
        """In order, and only a few views ahead of whoever takes them, which bounds the memory."""
        threads = min(self._recipe.threads or len(available_cores()), _MOST_THREADS)
        with ThreadPoolExecutor(threads) as pool:
            for start in range(0, len(chosen), 2 * threads):
                yield from pool.map(work, chosen[start : start + 2 * threads])

    def _view(self, station: Station, gain: float, caster: OutlineCaster) -> RecordedView:
        off, on = self._recorded(station, gain)
        outline = caster.outline(station.camera)
        view = RecordedView(
            station.camera, station.world_from_projector, on, off, outline.mask, outline.depth
        )
        if self._recipe.rig.right is None:
            return view
        off, on = self._recorded(station.right(self._recipe.rig.right), gain * self._recipe.sensor.right_gain)
        return replace(view, right_on=on, right_off=off)

    def _recorded(self, station: Station, gain: float) -> list[UInt8[np.ndarray, "height width"]]:
        random = random_stream(self._recipe.seed, f"noise {station.name}")
        return [recorded(gain * light, self._recipe.sensor, random) for light in self._off_and_on(station)]

    def _metered(self, station: Station) -> Radiance:
        """The object's rectangle: a table's near edge must not set the exposure."""
        return self._off_and_on(station)[1][object_window(station.camera, self._truth.points)]

    def _off_and_on(self, station: Station) -> tuple[Radiance, Radiance]:
        sensor, random = self._recipe.sensor, random_stream(self._recipe.seed, f"speckle {station.name}")
        off = self._recipe.ambient * blurred(self._ambient.read(station), sensor)
        lights = (blurred(self._projector.read(lit), sensor) for lit in self._under_each(station))
        return off, sum((speckled(light, sensor, random) for light in lights), off)

    def _under_each(self, station: Station) -> list[Station]:
        rig = self._recipe.rig
        return [
            station,
            *(station.under(i, x - rig.baseline) for i, x in enumerate(rig.further_baselines, 1)),
        ]

    def _check_scale(self) -> None:
        rig, points = self._recipe.rig, self._truth.points
        radius = np.linalg.norm(points - box_centre(points), axis=1).max()
        problem = f"the shape is {2 * radius:.3g} m across, too {{}} for rig.distance={rig.distance:g}"
        cure = "change that or shape.size (both in metres)"
        require(radius < rig.distance * (1 - self._recipe.views.jitter), f"{problem.format('large')}: {cure}")
        require(radius / rig.distance * rig.intrinsics.focal > 2, f"{problem.format('small')}: {cure}")
        reaches = [np.abs(marker.corners - box_centre(points))[:, :2].max() for marker in self._markers]
        require(
            max(reaches, default=0) < TABLE_HALF_SIDE * rig.distance,
            "the markers do not fit on the table: lower markers.count or markers.size (in metres)",
        )
