"""tinycudann and nerfacc's occupancy grid: stand-ins on a CPU, and the real ones on a GPU."""

import logging
import sys
from types import SimpleNamespace

import pytest
import torch
from nerfacc import OccGridEstimator
from torch import nn
from torch.testing import assert_close

from anerf.errors import AnerfError
from anerf.geometry.rays import Rig
from anerf.kernels.hash_grid import hash_encode_torch, hash_levels
from anerf.models.activenerf.cuda_libraries import CudaLibraries
from anerf.models.activenerf.field import HashEncoding, HashGridShape
from anerf.models.activenerf.occupancy import OccupancyGrid

SHAPE = HashGridShape(levels=4, coarsest=4, growth=1.7, log2_size=9)
CUDA = torch.device("cuda")


def fake_tinycudann(axes=(0, 1, 2), extra_values=0):
    class Encoding(nn.Module):
        def __init__(self, n_input_dims, encoding_config, seed=1337, dtype=None):
            super().__init__()
            assert (n_input_dims, encoding_config["otype"], dtype) == (3, "HashGrid", torch.float32)
            keys = ("n_levels", "base_resolution", "per_level_scale", "log2_hashmap_size")
            self.levels = hash_levels(*(encoding_config[key] for key in keys))
            values = encoding_config["n_features_per_level"] * int(self.levels[1][:, 2].sum())
            self.params = nn.Parameter(torch.zeros(values + extra_values))

        def forward(self, x):
            return hash_encode_torch(self.params, *self.levels, x[:, list(axes)])

    return SimpleNamespace(Encoding=Encoding)


def assert_reads_our_table(tinycudann, device):
    torch.manual_seed(0)
    ours, theirs = HashEncoding(SHAPE, "torch", None), HashEncoding(SHAPE, "torch", tinycudann).to(device)
    ours.table.data.normal_()
    theirs.load_state_dict(ours.state_dict())
    points, upstream = 2 * torch.rand(100, 3) - 1, torch.randn(100, ours.width)
    expected, features = ours(points), theirs(points.to(device)).cpu()
    ((expected + features) * upstream).sum().backward()
    assert_close([features, theirs.table.grad.cpu()], [expected, ours.table.grad], atol=1e-3, rtol=0)


def test_a_right_tinycudann_shares_checkpoints_and_gradients():
    assert_reads_our_table(fake_tinycudann(), "cpu")


@pytest.mark.gpu
def test_the_real_tinycudann_does_too():
    assert_reads_our_table(pytest.importorskip("tinycudann"), "cuda")


@pytest.mark.parametrize("fault", [{"axes": (2, 1, 0)}, {"extra_values": 16}])
def test_a_wrong_tinycudann_is_stopped_at_first_use(fault):
    encoding = HashEncoding(SHAPE, "torch", fake_tinycudann(**fault))
    with pytest.raises(AnerfError, match=r"model\.cuda\.tinycudann=never"):
        encoding(torch.zeros(1, 3))


def test_tinycudann_is_taken_on_a_gpu_if_it_loads(monkeypatch):
    module = fake_tinycudann()
    monkeypatch.setitem(sys.modules, "tinycudann", module)
    assert CudaLibraries("auto", "never").load_tinycudann(CUDA) is module
    assert CudaLibraries("auto", "never").load_tinycudann(torch.device("cpu")) is None
    assert CudaLibraries("never", "never").load_tinycudann(CUDA) is None
    monkeypatch.setitem(sys.modules, "tinycudann", None)
    assert CudaLibraries("auto", "never").load_tinycudann(CUDA) is None
    with pytest.raises(AnerfError, match="tinycudann=always"):
        CudaLibraries("always", "never").require_demanded(CUDA)


def test_nerfacc_is_taken_only_if_its_kernels_were_built_and_never_starts_a_build(monkeypatch):
    monkeypatch.delitem(sys.modules, "nerfacc.cuda._backend", raising=False)
    for kernels in (None, SimpleNamespace()):
        monkeypatch.setitem(sys.modules, "nerfacc.csrc", kernels)
        assert CudaLibraries("never", "auto").has_nerfacc_kernels(CUDA) == (kernels is not None)
        assert CudaLibraries("never", "always").has_nerfacc_kernels(CUDA) == (kernels is not None)
    assert "nerfacc.cuda._backend" not in sys.modules, "importing that starts the build"


@pytest.mark.parametrize("library", ["tinycudann", "nerfacc"])
def test_a_demand_stops_training_but_not_loading(new_trainer, small_config, scene, library, caplog):
    demand = f"model.cuda.{library}=always"
    with pytest.raises(AnerfError, match=demand):
        new_trainer("activenerf", demand)
    with caplog.at_level(logging.INFO, "anerf"):
        small_config("activenerf", demand).method.build(scene, "numba", torch.device("cpu"))
    assert "hashgrid encoding: numba; occupancy grid: numba" in caplog.text


def slow_sampling(estimator, rays_o, rays_d, t_min, t_max, render_step_size):
    starts = t_min[:, None] + render_step_size * torch.arange(100)
    middles = starts + render_step_size / 2
    cells = (rays_o[:, None] + middles[..., None] * rays_d[:, None]).long().clamp(min=0)
    occupied = estimator.binaries[0][cells.minimum(estimator.resolution - 1).unbind(2)]
    kept = occupied & (middles < t_max[:, None])
    return kept.nonzero()[:, 0], starts[kept], starts[kept] + render_step_size


def test_nerfacc_s_grid_places_the_same_samples(scene, device, monkeypatch):
    if device == "cpu":
        monkeypatch.setattr(OccGridEstimator, "sampling", slow_sampling)
    elif not CudaLibraries("never", "auto").has_nerfacc_kernels(CUDA):
        pytest.skip("needs nerfacc's CUDA kernels")
    torch.manual_seed(0)
    views, pixels = torch.arange(200) % 6, 40 * torch.rand(200, 2)
    placed = []
    for where, use_nerfacc in (("cpu", False), (device, True)):
        grid = OccupancyGrid(scene.bounds, 24, "torch", use_nerfacc).to(where)
        grid.refresh(lambda points: 100.0 * (points.norm(dim=1) < 0.7))
        rig = Rig(scene.cameras, scene.projectors, scene.bounds).to(where)
        placed.append(torch.cat(grid.place(rig.rays(views.to(where), pixels.to(where)), 8, None), 1).cpu())
        assert list(grid.state_dict()) == ["allowed", "depths"]
    assert (placed[0][:, -1] > 0).sum() > 30
    # Rounding may put a step in the next cell.
    assert ((placed[0] - placed[1]).abs().amax(1) < 1e-3).float().mean() > 0.95
