"""The paper's stages, its pattern term, and depth from a volume. `model=activenerf` shares them."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8
from torch import Tensor

from anerf.capture.types import View
from anerf.errors import require
from anerf.geometry.rays import Rays, span_in_box
from anerf.geometry.vectors import TETRAHEDRON, constant, unit
from anerf.models.paper.compositing import Samples, accumulate, surface_distance
from anerf.rendering.model import DepthMode, Model, Rendering
from anerf.rendering.scene import Scene
from anerf.training.objective import Hook


@dataclass(frozen=True)
class Stage:
    brdf: bool  # The BRDF head has joined. Until then it counts as 1.
    joint: bool  # The on images also move the geometry.


@dataclass(frozen=True)
class Shading:
    """In the images' units, before the sensor clips them."""

    off: Float[Tensor, "n"]
    active: Float[Tensor, "n"]  # What the projector adds.
    samples: Samples
    incidence: Float[Tensor, "n"] | None = field(default=None, kw_only=True)  # A cosine, if it has normals.


class VolumeModel(Model):
    brdf_joined: Bool[Tensor, ""]
    # Fusion uses the masks, and must work from a checkpoint alone. Eight pixels to a byte.
    packed_masks: UInt8[Tensor, "views height bytes"]
    has_mask: Bool[Tensor, "views"]

    def __init__(self, scene: Scene) -> None:
        super().__init__()
        self.scene = scene
        views, lenses = len(scene.cameras), [camera.intrinsics for camera in scene.cameras]
        height, width = max(lens.height for lens in lenses), max(lens.width for lens in lenses)
        self.register_buffer("brdf_joined", torch.tensor(False))
        self.register_buffer("packed_masks", torch.zeros(views, height, -(-width // 8), dtype=torch.uint8))
        self.register_buffer("has_mask", torch.zeros(views, dtype=torch.bool))

    @abstractmethod
    def sample(self, rays: Rays) -> Samples:
        """The geometry alone, without randomness."""

    @abstractmethod
    def shade(self, rays: Rays, stage: Stage, generator: torch.Generator | None = None) -> Shading:
        """With a generator, the samples are drawn at random, as for training."""

    @abstractmethod
    def solidity(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n"]:
        """Density before its activation: it rises into the object, and has a slope everywhere."""

    def pattern_seen(
        self, rays: Rays, samples: Samples, stage: Stage, emitter: int = 0
    ) -> Float[Tensor, "n"]:
        """Σ w · pattern(project(x)). Through the weights, this is what tells the geometry its depth."""
        weights = samples.weights if stage.joint else samples.weights.detach()
        distances = samples.distances if stage.joint else samples.distances.detach()
        return accumulate(weights, self.patterns[emitter](rays.seen_from_projector(distances)))

    def slopes(self, points: Float[Tensor, "n 3"], reach: float) -> Float[Tensor, "n 3"]:
        """The gradient of solidity, by finite differences."""
        corners = constant(TETRAHEDRON, points)
        values = self.solidity((points[:, None] + reach * corners).flatten(0, 1))
        return values.view(-1, len(corners)) @ corners / (len(corners) * reach)

    def renderer(self) -> Callable[[Rays], Rendering]:
        stage = Stage(brdf=bool(self.brdf_joined), joint=True)

        def render(rays: Rays) -> Rendering:
            shading = self.shade(rays, stage)
            samples = self._within_box(rays, shading.samples)
            distance, _ = surface_distance(samples, "heaviest", 0)
            normal = -unit(self.slopes(rays.points_at(distance), self.scene.pixel_size))
            return Rendering(
                shading.off, shading.off + shading.active, distance, normal, samples.weights.sum(1)
            )

        return render

    def depth_reader(
        self, mode: DepthMode, density: float
    ) -> Callable[[Rays], tuple[Float[Tensor, "n"], Float[Tensor, "n"]]]:
        """Of what lies in the scene's box. The distance is 0 where the mode finds nothing."""

        def read(rays: Rays) -> tuple[Float[Tensor, "n"], Float[Tensor, "n"]]:
            samples = self._within_box(rays, self.sample(rays))
            distance, found = surface_distance(samples, mode, density)
            return distance * found, samples.weights.sum(1)

        return read

    def keep_masks(self, views: Sequence[View]) -> None:
        for index, view in enumerate(views):
            if view.mask is not None:
                self.has_mask[index] = True
                packed = torch.from_numpy(np.packbits(view.mask > 0.5, axis=1))
                self.packed_masks[index, : packed.shape[0], : packed.shape[1]] = packed

    def mask(self, view: int) -> Bool[np.ndarray, "height width"] | None:
        if not self.has_mask[view]:
            return None
        lens = self.scene.cameras[view].intrinsics
        return (
            np.unpackbits(self.packed_masks[view, : lens.height].cpu().numpy(), axis=1, count=lens.width) > 0
        )

    def _within_box(self, rays: Rays, samples: Samples) -> Samples:
        near, far = span_in_box(rays, self.scene.bounds)
        inside = (samples.distances >= near[:, None]) & (samples.distances <= far[:, None])
        return replace(samples, weights=samples.weights * inside, lengths=samples.lengths * inside)


@dataclass(frozen=True)
class Stages:
    """When each stage begins, as a share of the steps."""

    brdf: float
    joint: float

    def __post_init__(self) -> None:
        require(0 <= self.brdf <= 1, "model.stages.brdf must be from 0 to 1")
        require(0 <= self.joint <= 1, "model.stages.joint must be from 0 to 1")

    def at(self, progress: float) -> Stage:
        return Stage(brdf=progress >= self.brdf, joint=progress >= self.joint)

    def hook(self, model: VolumeModel) -> Hook:
        """Notes in the model whether its BRDF has joined, so that a checkpoint renders as it trained."""

        def note(step: int, progress: float) -> None:
            model.brdf_joined.fill_(self.at(progress).brdf)

        return note
