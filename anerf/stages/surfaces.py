"""From a trained model to its mesh and its cloud."""

from dataclasses import dataclass

import torch

from anerf.errors import require
from anerf.extraction.level_set import extract_level_set
from anerf.geometry.sampling import sample_surface
from anerf.geometry.surface import Surface
from anerf.rendering.model import Model
from anerf.rendering.surface import SurfaceModel


@dataclass(frozen=True)
class ExtractConfig:
    subdivisions: int
    points: int

    def __post_init__(self) -> None:
        require(0 <= self.subdivisions <= 4, "extract.subdivisions must be from 0 to 4")
        require(1 <= self.points <= 20_000_000, "extract.points must be from 1 to 20000000")


@torch.no_grad()
def extract_surfaces(model: Model, config: ExtractConfig) -> tuple[Surface, Surface]:
    """The mesh and the cloud, in world metres."""
    assert isinstance(model, SurfaceModel)
    mesh = extract_level_set(model.shape(), model.scene.bounds, model.scene.cameras, config.subdivisions)
    return mesh, sample_surface(mesh, config.points, seed=0)
