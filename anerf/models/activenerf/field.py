"""The density field: a hash grid, or the paper's frequencies, and one hidden layer."""

import math
from dataclasses import dataclass
from types import ModuleType

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from anerf.errors import require
from anerf.kernels import Backend
from anerf.kernels.hash_grid import FEATURES_PER_LEVEL, hash_encode, hash_encode_torch, hash_levels
from anerf.models.paper.network import FrequencyEncoding


@dataclass(frozen=True)
class HashGridShape:
    levels: int
    coarsest: int
    growth: float
    log2_size: int

    def __post_init__(self) -> None:
        require(1 <= self.levels <= 32, "model.hashgrid.levels must be from 1 to 32")
        require(self.coarsest >= 2, "model.hashgrid.coarsest must be 2 or more")
        require(1 <= self.growth <= 4, "model.hashgrid.growth must be from 1 to 4")
        require(3 <= self.log2_size <= 24, "model.hashgrid.log2_size must be from 3 to 24")
        require(
            self.coarsest * self.growth ** (self.levels - 1) <= 1 << 15,
            f"the finest level would be over {1 << 15} cells across: lower model.hashgrid.levels or growth",
        )


class HashEncoding(nn.Module):
    """A hash grid over [-1, 1]³. Its table is the same vector whichever back end reads it."""

    # Saved with the table: where a scale is nearly whole, a level's size hangs on its last bit.
    scales: Float[Tensor, "levels"]
    layout: Int[Tensor, "levels 3"]

    def __init__(self, shape: HashGridShape, backend: Backend, tinycudann: ModuleType | None) -> None:
        super().__init__()
        self.backend = backend
        self.width = FEATURES_PER_LEVEL * shape.levels
        scales, layout = hash_levels(shape.levels, shape.coarsest, shape.growth, shape.log2_size)
        self.register_buffer("scales", scales)
        self.register_buffer("layout", layout)
        self.table = nn.Parameter(
            torch.empty(FEATURES_PER_LEVEL * int(layout[:, 2].sum())).uniform_(-1e-4, 1e-4)
        )
        self._tinycudann = None if tinycudann is None else _TinyCudaGrid(tinycudann, shape)

    def forward(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n width"]:
        """Differentiable in the table, not in the points."""
        in_cube = (points.detach() * 0.5).add_(0.5).clamp_(0, 1)
        if self._tinycudann is not None:
            return self._tinycudann(self.table, self.scales, self.layout, in_cube)
        return hash_encode(self.table, self.scales, self.layout, in_cube, self.backend)


class _TinyCudaGrid:
    """tinycudann's encoding, run on our table. Not a module, so its own table stays out of checkpoints."""

    def __init__(self, tinycudann: ModuleType, shape: HashGridShape) -> None:
        settings = {
            "otype": "HashGrid",
            "n_levels": shape.levels,
            "n_features_per_level": FEATURES_PER_LEVEL,
            "log2_hashmap_size": shape.log2_size,
            "base_resolution": shape.coarsest,
            "per_level_scale": shape.growth,
        }
        self._encoding = tinycudann.Encoding(3, settings, dtype=torch.float32)
        self._compared = False

    def __call__(
        self,
        table: Float[Tensor, "values"],
        scales: Float[Tensor, "levels"],
        layout: Int[Tensor, "levels 3"],
        points: Float[Tensor, "n 3"],
    ) -> Float[Tensor, "n width"]:
        if not self._compared:
            self._compare_with_twin(table, scales, layout)
            self._compared = True
        return self._encode(table, points)

    def _encode(
        self, table: Float[Tensor, "values"], points: Float[Tensor, "n 3"]
    ) -> Float[Tensor, "n width"]:
        return torch.func.functional_call(self._encoding, {"params": table}, (points,))

    @torch.no_grad()
    def _compare_with_twin(
        self, table: Float[Tensor, "values"], scales: Float[Tensor, "levels"], layout: Int[Tensor, "levels 3"]
    ) -> None:
        cure = "so checkpoints would not carry over: add model.cuda.tinycudann=never"
        theirs = self._encoding.params.numel()
        require(theirs == len(table), f"tinycudann's hash grid has {theirs} values, not {len(table)}, {cure}")
        # A table of its own: a new model's is so near zero that any indexing would pass.
        generator = torch.Generator().manual_seed(0)
        probe, points = (torch.rand(size, generator=generator).to(table) for size in (table.shape, (256, 3)))
        gap = float(
            (self._encode(probe, points) - hash_encode_torch(probe, scales, layout, points)).abs().max()
        )
        require(gap < 0.02, f"tinycudann's hash grid differs from anerf's by {gap:.2g}, {cure}")


class DensityField(nn.Module):
    """Density is per normalised unit: `densest` × the exponential of a logit, as in Instant NGP."""

    def __init__(self, encoding: HashEncoding | FrequencyEncoding, width: int, densest: float) -> None:
        super().__init__()
        self.encoding, self.densest = encoding, densest
        self.mlp = nn.Sequential(nn.Linear(encoding.width, width), nn.ReLU(True), nn.Linear(width, 1))

    @torch.no_grad()
    def start_as_fog(self, density: float) -> None:
        hidden_bias, last_bias = self.mlp.get_parameter("0.bias"), self.mlp.get_parameter("2.bias")
        hidden_bias.zero_()
        last_bias.fill_(math.log(density / self.densest))

    def forward(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n"]:
        """The logit."""
        return self.mlp(self.encoding(points)).squeeze(1)
