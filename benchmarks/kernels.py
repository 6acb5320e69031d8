"""Each kernel, forward and backward, beside its twin and beside the speed of this host's memory."""

import time
from collections.abc import Callable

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
from anerf.kernels.trace import is_blocked, trace
from benchmarks.commands import print_header, print_row

COUNT, SIZE = 16384, 96


def best_seconds(work: Callable[[], object], device: torch.device, repeats: int = 7) -> float:
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def print_kernels(device: torch.device) -> None:
    """The limit is the time to copy, at the measured rate, the bytes that a kernel must read and write."""
    source = torch.ones(1 << 26, device=device)
    target = torch.empty_like(source)
    bytes_per_second = 2 * source.nbytes / best_seconds(lambda: target.copy_(source), device)
    print(f"\nMemory copies at {bytes_per_second / 1e9:.1f} GB/s, counting reads and writes.")
    print_header("kernel", "kernel, ms", "twin, ms", "speed-up", "memory limit, ms", "share of the limit")
    for name, (function, floats) in _cases(device).items():
        kernel, twin = (
            best_seconds(_with_backward(function, backend), device) for backend in ("numba", "torch")
        )
        limit = 4 * floats / bytes_per_second
        print_row([name, 1000 * kernel, 1000 * twin, twin / kernel, 1000 * limit, f"{limit / kernel:.0%}"])


def _with_backward(function: Callable[[Backend], Tensor], backend: Backend) -> Callable[[], None]:
    def work() -> None:
        output = function(backend)
        if output.requires_grad:
            output.backward(torch.ones_like(output))

    return work


def _cases(device: torch.device) -> dict[str, tuple[Callable[[Backend], Tensor], int]]:
    """Each kernel on inputs like training's, and the floats that it touches."""
    torch.manual_seed(0)
    with torch.device(device):
        cells = torch.cartesian_prod(*[torch.arange(float(SIZE))] * 3).view(SIZE, SIZE, SIZE, 3)
        sphere, coarse = (cells - SIZE / 2).norm(dim=-1) - 0.4 * SIZE, torch.randn(*[SIZE // 2] * 3)
        outwards = normalize(torch.randn(COUNT, 3))
        surface, cameras = SIZE * (0.5 + 0.4 * outwards), SIZE * (0.5 + 2 * outwards)
        rays = normalize(SIZE / 2 + 10 * torch.randn(COUNT, 3) - cameras)
        image, texels, features = (
            torch.randn(500, 500),
            500 * torch.rand(COUNT, 2),
            torch.randn(40, 40, 40, 4),
        )
        levels = hash_levels(6, 12, 1.6, 17)
        table = torch.randn(FEATURES_PER_LEVEL * int(levels[1][:, 2].sum()))
        shell, ones = torch.where(sphere.abs() < 2, 0.5, EMPTY), torch.ones(COUNT)

    def learned(tensor: Tensor) -> Tensor:
        return tensor.detach().requires_grad_()

    def taps(count: int, grid: Tensor) -> int:
        return 3 * count * COUNT + grid.numel()  # Read forwards, read and written backwards, and cleared.

    steps = 12  # About as many as a ray takes, one cell each but for the last few.
    return {
        "spline": (lambda b: sample_spline(learned(sphere), surface, b)[1], taps(27, sphere)),
        "subdivide": (lambda b: subdivide_and_add(learned(coarse), learned(sphere), b), 4 * sphere.numel()),
        "texture": (lambda b: sample_texture(learned(image), texels, b), taps(9, image)),
        "features": (lambda b: sample_features(learned(features), 0.4 * surface, b), taps(32, features)),
        "trace": (lambda b: trace(sphere, cameras, rays, 0.0, b)[0], (steps + 4 * 8) * COUNT),
        "shadow": (lambda b: is_blocked(sphere, surface, outwards, ones > 0, b), 8 * steps * COUNT),
        "hash grid": (lambda b: hash_encode(learned(table), *levels, surface / SIZE, b), taps(6 * 16, table)),
        "march": (
            lambda b: march(shell, cameras, rays, SIZE * ones, 3 * SIZE * ones, ones / 2, 8, b)[0],
            2 * SIZE * COUNT,
        ),
    }
