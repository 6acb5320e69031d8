"""From a recipe to the files of a capture."""

import json
from collections.abc import Iterator
from pathlib import Path

import imageio.v3 as iio
import numpy as np
from tqdm import tqdm

from anerf.capture.types import SPLITS, Split
from anerf.capture.writer import RecordedView, write_blender_split, write_realsense_split
from anerf.errors import require
from anerf.formats.writing import write_ply
from anerf.synthesis.keys import light_key
from anerf.synthesis.light_store import LightStore
from anerf.synthesis.outlines import OutlineCaster
from anerf.synthesis.patterns import make_slide
from anerf.synthesis.poses import Station, stations
from anerf.synthesis.recipe import Recipe
from anerf.synthesis.seeds import random_stream
from anerf.synthesis.sensor import Radiance, automatic_gain, blurred, recorded
from anerf.synthesis.tracer import Tracer
from anerf.synthesis.truth import box_centre, true_surface
from anerf.synthesis.window import object_window


class Production:
    """`trace` is slow, and keeps its work under `light_folder`; `write` then makes the capture from it."""

    def __init__(self, recipe: Recipe, light_folder: Path) -> None:
        self._recipe = recipe
        self._truth = true_surface(recipe.shape, recipe.seed)
        self._slide = make_slide(recipe.pattern, recipe.rig.intrinsics, recipe.seed)
        self._stations = stations(recipe, box_centre(self._truth.points))
        self._ambient = LightStore(light_folder / light_key(recipe, "ambient"))
        self._projector = LightStore(light_folder / light_key(recipe, "projector"))
        self._check_scale()

    def trace(self) -> None:
        recipe, truth = self._recipe, self._truth
        self._ambient.fill(self._stations, lambda: Tracer(recipe, truth, None), "ambient light")
        self._projector.fill(self._stations, lambda: Tracer(recipe, truth, self._slide), "projector light")

    def write(self, folder: Path) -> None:
        """Everything inside the scene folder, which must exist."""
        training = [station for station in self._stations if station.split == "train"]
        gain = automatic_gain(map(self._metered, training), self._recipe.sensor)
        caster = OutlineCaster(self._truth)
        write_split = write_blender_split if self._recipe.rig.layout == "blender" else write_realsense_split
        with tqdm(desc="images", total=len(self._stations), unit="view") as progress:

            def views(split: Split) -> Iterator[RecordedView]:
                for station in self._stations:
                    if station.split == split:
                        yield self._view(station, gain, caster)
                        progress.update()

            for split in SPLITS:
                write_split(folder / split, views(split))
        write_ply(folder / "truth.ply", self._truth)
        iio.imwrite(folder / "truth_pattern.png", self._slide.image)
        intrinsics = self._slide.intrinsics.matrix.tolist()
        (folder / "truth_pattern.json").write_text(json.dumps({"intrinsics": intrinsics}) + "\n")

    def _view(self, station: Station, gain: float, caster: OutlineCaster) -> RecordedView:
        random = random_stream(self._recipe.seed, f"noise {station.name}")
        off, on = (recorded(gain * light, self._recipe.sensor, random) for light in self._off_and_on(station))
        outline = caster.outline(station.camera)
        return RecordedView(
            station.camera, station.world_from_projector, on, off, outline.mask, outline.depth
        )

    def _metered(self, station: Station) -> Radiance:
        """The object's rectangle: a table's near edge must not set the exposure."""
        return self._off_and_on(station)[1][object_window(station.camera, self._truth.points)]

    def _off_and_on(self, station: Station) -> tuple[Radiance, Radiance]:
        off = self._recipe.ambient * blurred(self._ambient.read(station), self._recipe.sensor)
        return off, off + blurred(self._projector.read(station), self._recipe.sensor)

    def _check_scale(self) -> None:
        rig, points = self._recipe.rig, self._truth.points
        radius = np.linalg.norm(points - box_centre(points), axis=1).max()
        problem = f"the shape is {2 * radius:.3g} m across, too {{}} for rig.distance={rig.distance:g}"
        cure = "change that or shape.size (both in metres)"
        require(radius < rig.distance * (1 - self._recipe.views.jitter), f"{problem.format('large')}: {cure}")
        require(radius / rig.distance * rig.intrinsics.focal > 2, f"{problem.format('small')}: {cure}")
