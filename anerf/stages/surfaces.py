"""From a trained model to its mesh and its cloud."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import torch
from jaxtyping import Float
from tqdm import tqdm

from anerf.errors import require
from anerf.geometry.open3d_import import require_open3d
from anerf.geometry.sampling import sample_surface, surface_area
from anerf.geometry.surface import Surface
from anerf.geometry.upright import widest_gap
from anerf.rendering.images import depth_maps
from anerf.rendering.model import DepthMode, Model
from anerf.rendering.scene import Scene
from anerf.results.fusion import fuse_depth_maps
from anerf.results.level_set import extract_level_set
from anerf.results.trimming import trimmed

_POINTS_A_SQUARE_METRE, _FEWEST_POINTS, _MOST_POINTS = 1e6, 200_000, 2_000_000
_LEAST_SUPPORT = 0.6  # That of one imager at 40°. A pair, which measures depth by itself, needs a quarter.
_SHADOWS_SUPPORT, _USUAL_VIEWS = 0.9, 24
_GAPS = 1.2, 2.4  # Radians of the way round.
_SPECK = 24  # Vertices at the grid's own spacing: a ball two cells wide, less than the field resolves.


@dataclass(frozen=True)
class FusionConfig:
    depth: DepthMode
    threshold: float
    voxels: int
    truncation: float
    least_views: int

    def __post_init__(self) -> None:
        require(self.threshold > 0, "extract.fusion.threshold must be above 0")
        require(8 <= self.voxels <= 1024, "extract.fusion.voxels must be from 8 to 1024")
        require(1 <= self.truncation <= 16, "extract.fusion.truncation must be from 1 to 16")
        require(self.least_views >= 1, "extract.fusion.least_views must be 1 or more")


@dataclass(frozen=True)
class ExtractConfig:
    method: Literal["auto", "level_set", "fusion"]
    subdivisions: int
    fusion: FusionConfig
    points: int | None

    def __post_init__(self) -> None:
        require(0 <= self.subdivisions <= 4, "extract.subdivisions must be from 0 to 4")
        require(
            self.points is None or 1 <= self.points <= 20_000_000, "extract.points must be from 1 to 20000000"
        )

    def check(self, has_level_set: bool) -> None:
        """Raises what extraction would, so that it can be asked before training."""
        require(
            has_level_set or self.method != "level_set",
            "extract.method=level_set needs a signed distance, as model=surface has: choose fusion",
        )
        if self.method == "fusion" or not has_level_set:
            require_open3d()


@torch.no_grad()
def extract_mesh(model: Model, config: ExtractConfig) -> Surface:
    """In world metres."""
    field, scene = model.level_set(), model.scene
    config.check(has_level_set=field is not None)
    if field is not None and config.method != "fusion":
        mesh = extract_level_set(
            field, scene.bounds, scene.cameras, config.subdivisions, partial(_least_support, scene)
        )
        return trimmed(mesh, scene.solid, _SPECK * 4**config.subdivisions)
    fusion = config.fusion
    maps = depth_maps(model, fusion.depth, fusion.threshold)
    shown = tqdm(maps, desc="fusing", total=len(scene.cameras), unit="view", mininterval=0.5)
    least_views = min(fusion.least_views, len(scene.cameras))
    mesh = fuse_depth_maps(shown, scene.bounds, fusion.voxels, fusion.truncation, least_views)
    return trimmed(mesh, scene.solid, least_vertices=1)  # `least_views` has vouched for its smallest pieces.


def _least_support(scene: Scene, points: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n"]:
    """What cameras only graze is a guess, unless masks bound it.

    Where they did not go all the way round, it is the edge of their shadow, unless matching measured it.
    """
    usual = _LEAST_SUPPORT * (len(scene.cameras) / len(scene.imagers)) ** 2
    strict = _SHADOWS_SUPPORT * max(len(scene.cameras) / _USUAL_VIEWS, 1) ** 0.5
    in_shadow = np.interp(widest_gap(scene.cameras, scene.bounds.centre), _GAPS, (0, 1))
    unmatched = 1 - scene.solid.weight_at(points) if scene.solid else np.ones(len(points))
    return scene.unbounded * (usual + in_shadow * unmatched * (strict - usual))


def cloud_of(mesh: Surface, config: ExtractConfig) -> Surface:
    by_area = min(max(_POINTS_A_SQUARE_METRE * surface_area(mesh), _FEWEST_POINTS), _MOST_POINTS)
    return sample_surface(mesh, config.points or int(by_area), seed=0)
