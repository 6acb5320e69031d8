"""The groups of `model.` keys. configs/model/surface.yaml holds their defaults, and explains each."""

from dataclasses import dataclass

import numpy as np

from anerf.errors import require
from anerf.fields.grid import GridLayout
from anerf.preflight.rig.corrections import Refinement
from anerf.rendering.scene import Scene
from anerf.runs.settings import require_all
from anerf.training.schedules import Decay

_LEAST_RESOLUTION = 16


@dataclass(frozen=True)
class SurfaceShape:
    """The sizes of the model's parts."""

    resolution: int
    levels: int
    cells_across_thin_parts: float
    most_refinement: float
    finest_cell: float
    feature_resolution: int
    texture_resolution: int
    width: int
    texels_per_pixel: float

    def __post_init__(self) -> None:
        require(_LEAST_RESOLUTION <= self.resolution <= 512, "model.size.resolution must be from 16 to 512")
        require(1 <= self.levels <= 7, "model.size.levels must be from 1 to 7")
        require(1 <= self.most_refinement <= 4, "model.size.most_refinement must be from 1 to 4")
        require(self.finest_cell >= 0, "model.size.finest_cell must be 0 or more")
        require(2 <= self.feature_resolution <= 256, "model.size.feature_resolution must be from 2 to 256")
        require(2 <= self.texture_resolution <= 512, "model.size.texture_resolution must be from 2 to 512")
        require(self.width >= 1, "model.size.width must be 1 or more")
        require(0.25 <= self.texels_per_pixel <= 4, "model.size.texels_per_pixel must be from 0.25 to 4")

    def grid(self, scene: Scene, thin_width: float = float("inf"), at_least: float = 1) -> GridLayout:
        """Finer than `resolution` by `at_least`, or as parts `thin_width` pixels wide need, if that helps."""
        usual_cell = GridLayout.covering(scene.bounds, self.resolution).cell
        needed = usual_cell * self.cells_across_thin_parts / (thin_width * scene.pixel_size)
        useful = usual_cell / (self.finest_cell * scene.pixel_size + 1e-9)
        refinement = min(max(min(needed, self.most_refinement), at_least), useful)
        resolution = max(self.resolution * refinement, _LEAST_RESOLUTION)
        return GridLayout.covering(scene.bounds, resolution, multiple_of=2 ** (self.levels - 1))


@dataclass(frozen=True)
class Rates:
    shape: float
    levels: list[float]
    inflation: float
    pattern: float
    features: float
    texture: float
    networks: float
    stray_light: float
    sheen: float
    poses: float
    projector: float
    exposure: float
    noise: float

    def __post_init__(self) -> None:
        require(self.levels, "model.rates.levels must hold a number")
        require_all(self, lambda rate: np.min(rate) >= 0, "model.rates.{} must be 0 or more")


@dataclass(frozen=True)
class Starts:
    shape: float
    fine_levels: list[float]
    plane_sweeps: list[float]
    rig: float
    stray_light: float
    paint: float
    fairness: float


@dataclass(frozen=True)
class LossWeights:
    ambient: float
    eikonal: float
    edge_eikonal: float
    smoothness: float
    fairness: float
    outline: float
    edges: float
    rig: float
    shading: float

    def __post_init__(self) -> None:
        require_all(self, lambda weight: weight >= 0, "model.weights.{} must be 0 or more")


@dataclass(frozen=True)
class Scales:
    least_incidence: float
    small_error: float
    crease: float
    chord: float
    kink: float
    relief: float
    ridge: float
    exact_mask: float
    exact_rig: float
    axial_weight: float
    mask_slack: float
    edge_reach: float
    blur: float
    footprint: float
    usual_noise: float
    usual_flanks: float
    at_rest: float

    def __post_init__(self) -> None:
        require_all(self, lambda scale: scale > 0, "model.scales.{} must be above 0")


@dataclass(frozen=True)
class Intricate:
    """Factors for an object that is covered in fine detail. A smooth one has 1 for each."""

    resolution: float
    rays: float
    ambient: float
    shading: float

    def __post_init__(self) -> None:
        require_all(
            self, lambda factor: 0 < factor <= 16, "model.intricate.{} must be above 0, and at most 16"
        )


@dataclass(frozen=True)
class SurfaceRecipe:
    """How the model is trained."""

    rays: int
    rays_at_flanks: float
    most_effort: float
    refine: Refinement
    rates: Rates
    decay: Decay
    starts: Starts
    weights: LossWeights
    scales: Scales
    intricate: Intricate

    def __post_init__(self) -> None:
        require(64 <= self.rays <= 1 << 22, f"model.rays must be from 64 to {1 << 22}")
        require(1 <= self.most_effort <= 100, "model.most_effort must be from 1 to 100")
        require(0 <= self.rays_at_flanks < 1, "model.rays_at_flanks must be from 0 to under 1")
