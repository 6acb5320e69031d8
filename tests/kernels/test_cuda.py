"""The GPU kernels, without a GPU: run in Numba's simulator, and compiled for an H100."""

import os
import pkgutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numba
import pytest
import torch

import anerf.kernels
import anerf.training.fused
from anerf.kernels import launch
from anerf.kernels.subdivide import subdivide_and_add

pytest.importorskip("numba_cuda")

HERE = Path(__file__).parent
COMPARISONS = (
    "(matches_twin or published_indexing or trace_finds or shadows) and cpu and not torch and not no_brdf"
)
H100 = (9, 0)


def run_comparisons(**variables):
    files = HERE, HERE.parent / "surface" / "test_fused.py"
    command = [sys.executable, "-m", "pytest", *files, "-q", "-p", "no:cacheprovider", "-k"]
    selected = f"({COMPARISONS}) or simulator_is_in_use"
    return subprocess.run([*command, selected], env=os.environ | variables, capture_output=True, text=True)


def test_the_simulator_agrees_with_the_twins():
    result = run_comparisons(NUMBA_ENABLE_CUDASIM="1")
    assert result.returncode == 0 and "skipped" not in result.stdout, result.stdout


@pytest.mark.skipif(not numba.config.ENABLE_CUDASIM, reason="runs inside the test above")
def test_simulator_is_in_use():
    subdivide_and_add(torch.ones(2, 2, 2), torch.ones(4, 4, 4), "numba")
    assert import_module("anerf.kernels.cuda").cuda_kernel.cache_info().currsize > 0


def all_kernels():
    homes = anerf.kernels, anerf.training.fused
    modules = [
        import_module(f"{home.__name__}.{m.name}")
        for home in homes
        for m in pkgutil.iter_modules(home.__path__)
    ]
    return {k.body for module in modules for k in vars(module).values() if isinstance(k, launch.Kernel)}


def test_every_kernel_compiles_for_an_h100(monkeypatch):
    from numba import cuda

    from anerf.kernels.cuda import cuda_kernel
    from tests.kernels import test_hash_grid, test_march, test_twins
    from tests.surface import test_fused

    # The comparisons give each kernel real arguments. They still run on the CPU.
    signatures = {}

    def record(kernel_class, leading, skipped=1):
        run = kernel_class.__call__

        def recording(kernel, *arguments):
            signatures[kernel.body] = cuda.typing.typeof.typeof(
                (*leading, *launch._for_numba(arguments[skipped:]))
            )
            run(kernel, *arguments)

        monkeypatch.setattr(kernel_class, "__call__", recording)

    record(launch.GatherKernel, ())
    record(launch.ScatterKernel, (0, 0))
    record(launch.RecordKernel, ())
    record(launch.SingleKernel, (), skipped=0)
    test_fused.one_step([], "cpu", fused=True)
    for name in test_twins.CASES:
        test_twins.test_kernel_matches_twin(name, 0, "cpu")
    test_twins.test_trace_finds_a_sphere_and_the_closest_approach_to_it("numba", 0.0, "cpu")
    test_twins.test_shadows_fall_behind_a_sphere("numba", "cpu")
    test_hash_grid.test_gradient_matches_twin("cpu")
    test_march.test_kernel_matches_twin(3, "cpu")
    assert signatures.keys() == all_kernels()

    # Device functions ask the driver which architecture to compile for.
    monkeypatch.setattr(
        cuda.dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=H100)
    )
    for body, arguments in signatures.items():
        ptx, _ = cuda.compile_ptx(
            cuda_kernel(body).py_func, cuda.types.void(cuda.types.int64, arguments), cc=H100
        )
        assert ".target sm_90" in ptx
        if "add_to" in body.__code__.co_names:
            assert ".add.f32" in ptx, "scattering is atomic"
