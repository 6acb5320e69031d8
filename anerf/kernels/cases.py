"""Small inputs that between them launch every kernel. The tests use them, and so does the check of a GPU."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from anerf.kernels import Backend
from anerf.kernels.features import sample_features
from anerf.kernels.hash_grid import FEATURES_PER_LEVEL, hash_encode, hash_levels
from anerf.kernels.march import EMPTY, march
from anerf.kernels.spline import sample_spline
from anerf.kernels.subdivide import subdivide_and_add
from anerf.kernels.texture import sample_texture
from anerf.kernels.trace import first_graze, is_blocked, trace

_COUNT = 300  # Several of a GPU's blocks, and part of another.


class Case(NamedTuple):
    function: Callable[..., Any]  # Takes the inputs, and then the back end.
    inputs: Callable[[], tuple[Any, ...]]
    differentiable: tuple[int, ...] = ()  # In which of the inputs.
    tolerance: float = 1e-4


def _grid_and_points(*shape: int, axes: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """Some points lie outside."""
    return torch.randn(shape), torch.rand(_COUNT, len(axes)) * (torch.tensor(axes) + 3) - 2


def _hashed() -> tuple[Tensor, ...]:
    scales, layout = hash_levels(5, 3, 1.9, 9)
    return torch.randn(FEATURES_PER_LEVEL * int(layout[:, 2].sum())), scales, layout, torch.rand(_COUNT, 3)


def _rays_through_fog() -> tuple[Any, ...]:
    grid = (2 * torch.rand(12, 9, 14)).where(torch.rand(12, 9, 14) < 0.4, EMPTY)
    directions, (near, far, offsets) = normalize(torch.randn(_COUNT, 3)), torch.rand(3, _COUNT)
    return (
        grid,
        5 + torch.randn(_COUNT, 3) - 20 * directions,
        directions,
        12 + near,
        14 + 14 * far,
        offsets,
        7,
    )


def _rays_at_a_ball() -> tuple[Tensor, ...]:
    """None grazes it, for there rounding decides between hit and miss."""
    centre, radius = torch.tensor([11.2, 12.1, 10.6]), 5
    cells = torch.stack(torch.meshgrid(*map(torch.arange, (23, 25, 22)), indexing="ij"), -1)
    directions = normalize(torch.randn(_COUNT, 3))
    aside = normalize(torch.linalg.cross(directions, torch.randn(_COUNT, 3)))
    passing = torch.where(torch.rand(_COUNT, 1) < 0.5, 4 * torch.rand(_COUNT, 1), 6 + torch.rand(_COUNT, 1))
    return (cells - centre).norm(dim=-1) - radius, centre + passing * aside - 8 * directions, directions


CASES = {
    "spline": Case(sample_spline, lambda: _grid_and_points(7, 9, 6, axes=(7, 9, 6)), (0,)),
    "texture": Case(sample_texture, lambda: _grid_and_points(8, 11, axes=(11, 8)), (0, 1)),
    "features": Case(sample_features, lambda: _grid_and_points(5, 7, 6, 3, axes=(5, 7, 6)), (0, 1)),
    "subdivide": Case(subdivide_and_add, lambda: (torch.randn(3, 5, 4), torch.randn(6, 10, 8)), (0, 1)),
    "hash grid": Case(hash_encode, _hashed, (0,)),
    "march": Case(march, _rays_through_fog),
    # Where a ray passes nearest, the field is flat: rounding may choose between places a little apart.
    "trace": Case(trace, lambda: (*_rays_at_a_ball(), 0.0), tolerance=0.02),
    "graze": Case(first_graze, lambda: (*_rays_at_a_ball(), 1.0), tolerance=0.02),
    "shadow": Case(is_blocked, lambda: (*_rays_at_a_ball(), torch.rand(_COUNT) < 0.8)),
}


def values_and_gradients(
    name: str, backend: Backend, device: torch.device | str, seed: int = 0
) -> list[Tensor]:
    """Under random upstream gradients. Random numbers are drawn on the CPU, so all devices get the same."""
    case = CASES[name]
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        inputs = [x.to(device) if isinstance(x, Tensor) else x for x in case.inputs()]
        leaves = [inputs[i].requires_grad_() for i in case.differentiable]
        outputs = case.function(*inputs, backend)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        if leaves:
            # One sum: given upstream gradients, autograd would spend half a second importing SymPy.
            weighted = [(output * torch.randn(output.shape).to(device)).sum() for output in outputs]
            outputs += torch.autograd.grad(torch.stack(weighted).sum(), leaves)
    return [output.detach().cpu().float() for output in outputs]


def matches_twin(name: str, device: torch.device | str, seed: int = 0) -> bool:
    kernel = values_and_gradients(name, "numba", device, seed)
    twin, tolerance = values_and_gradients(name, "torch", "cpu", seed), CASES[name].tolerance
    return all(
        torch.allclose(*pair, atol=tolerance, rtol=tolerance) for pair in zip(kernel, twin, strict=True)
    )
