"""The GPU's kernels without a GPU: their PTX is run by an interpreter, and assembled by NVIDIA's ptxas."""

import logging
import math
import pkgutil
import re
import subprocess
from functools import cache
from importlib import import_module
from importlib.metadata import distributions

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import anerf.kernels
from anerf.errors import AnerfError
from anerf.kernels import cuda, launch, lowering
from anerf.kernels.cases import CASES, matches_twin, values_and_gradients
from anerf.kernels.launch import add_to, gather_kernel, scatter_kernel
from anerf.stages import hardware
from anerf.stages.hardware import Hardware


def installed_file(name):
    """From the dev extra, or from a CUDA build of torch."""
    packages = [*distributions(name="triton"), *distributions(name="nvidia-cuda-nvcc")]
    files = (file for package in (*packages, *distributions(name="nvidia-nvvm")) for file in package.files)
    return next((file.locate() for file in files if file.name == name), None) or pytest.skip(f"needs {name}")


def assemble(texts, folder):
    """For an H100, as the driver would."""
    ptxas = installed_file("ptxas")
    for text in texts:
        (file := folder / "kernel.ptx").write_text(text)
        subprocess.run([ptxas, "--gpu-name=sm_90", "--warning-as-error", file], cwd=folder, check=True)


@pytest.fixture
def libdevice(monkeypatch):
    monkeypatch.setattr(cuda, "_libdevice", lambda: installed_file("libdevice.10.bc"))


@pytest.mark.parametrize("name", CASES)
def test_the_gpu_s_code_computes_what_the_twin_and_the_cpu_do(name, request, libdevice):
    on_cpu = values_and_gradients(name, "numba", "cpu")
    driver = request.getfixturevalue("simulated_gpu")
    assert matches_twin(name, "cpu") and driver.texts
    is_atomic = any("atom." in text for text in driver.texts)
    tolerance = 2e-5 if is_atomic else 0  # Only the order of atomic additions differs.
    assert_close(values_and_gradients(name, "numba", "cpu"), on_cpu, atol=tolerance, rtol=tolerance)


def test_the_cases_launch_every_kernel_and_each_assembles(simulated_gpu, libdevice, tmp_path):
    for name in CASES:
        values_and_gradients(name, "numba", "cpu")
    modules = [import_module(f"anerf.kernels.{m.name}") for m in pkgutil.iter_modules(anerf.kernels.__path__)]
    kernels = {k for module in modules for k in vars(module).values() if isinstance(k, launch.Kernel)}
    assert simulated_gpu.bodies == {kernel.body for kernel in kernels}, "add a case to kernels/cases.py"
    assemble(simulated_gpu.texts, tmp_path)


def test_additions_that_are_not_atomic_would_be_seen(simulated_gpu, monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    adder = lowering._adder
    monkeypatch.setattr(lowering, "_adder", lambda kind, _: adder(kind, atomic=False))
    assert not matches_twin("texture", "cpu")


@scatter_kernel
def count(n, first_row, end_row, counts, bins, weight):
    if first_row <= bins[n] < end_row:
        add_to(counts, (bins[n],), weight)


@gather_kernel
def mathematics(n, x, out):
    out[n, 0], out[n, 1] = math.sqrt(x[n]), math.floor(x[n])
    out[n, 2], out[n, 3], out[n, 4] = math.exp(x[n]), math.log(x[n]), math.tanh(x[n])


@pytest.mark.parametrize("where", ["cpu", "simulated_gpu"])
def test_bodies_may_count_and_use_math(where, request, libdevice, tmp_path):
    texts = [] if where == "cpu" else request.getfixturevalue(where).texts
    bins, counts = torch.arange(200, dtype=torch.uint8) % 7, torch.zeros(7, dtype=torch.int32)
    count(len(bins), counts, bins, np.int32(2))
    assert counts.tolist() == (2 * bins.bincount()).tolist()
    x, out = torch.linspace(0.1, 5, 50), torch.empty(50, 5)
    mathematics(len(x), x, out)
    assert_close(out, torch.stack([x.sqrt(), x.floor(), x.exp(), x.log(), x.tanh()], 1))
    assemble(texts, tmp_path)


def test_the_driver_s_errors_are_raised(simulated_gpu):
    count(0, torch.zeros(2), torch.zeros(0, dtype=torch.int64), 1.0)  # The driver refuses an empty launch.
    with pytest.raises(RuntimeError, match=r"cuLaunchKernel: .*out of bounds"):
        count(4, torch.zeros(2), torch.zeros(3, dtype=torch.int64), 1.0)
    assert not simulated_gpu.contexts


@pytest.fixture
def machine(monkeypatch, simulated_gpu, libdevice):
    """With one GPU that works."""
    ones = torch.ones
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
    monkeypatch.setattr(torch, "ones", lambda *shape, device=None, **options: ones(*shape, **options))
    monkeypatch.setattr(hardware, "matches_twin", lambda name, _: matches_twin(name, "cpu"))
    for remembered in ("_best_device", "_check_gpu"):
        monkeypatch.setattr(hardware, remembered, cache(getattr(hardware, remembered).__wrapped__))
    return monkeypatch


def prepared(device, backend="numba"):
    return Hardware(device, backend, torch.get_num_threads()).prepare().type


def test_a_gpu_that_passes_its_check_is_taken(machine, simulated_gpu):
    state = torch.get_rng_state()
    assert prepared("auto") == prepared("cuda") == "cuda"
    assert len(simulated_gpu.bodies) >= len(CASES) and torch.equal(torch.get_rng_state(), state)
    with pytest.raises(AnerfError, match="beyond cuda:0"):
        prepared("cuda:1")


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def subtracting(*arguments, real=cuda.cached):
    return real(*arguments).replace(b"add.rn.f32", b"sub.rn.f32")


NO_GPU = torch.cuda, "device_count", lambda: 0
OLD_CARD = RuntimeError("CUDA error: no kernel image is available\nSearch for it.")
FAULTS = {
    "install a CUDA build": [NO_GPU, (torch.version, "cuda", None)],
    "install its driver": [NO_GPU],
    r"\(CUDA error: no kernel image is available\): .*pytorch.org": [(torch, "ones", raising(OLD_CARD))],
    "libcuda.*backend=torch": [(cuda, "_driver", raising(OSError("libcuda.so.1: cannot open")))],
    "spline kernel .*differs from its twin": [(cuda, "cached", subtracting)],
}


@pytest.mark.parametrize("message", FAULTS)
def test_auto_says_in_one_line_why_it_takes_the_cpu_and_cuda_is_an_error(message, machine, caplog):
    machine.setattr("shutil.which", lambda name: name)
    for fault in FAULTS[message]:
        machine.setattr(*fault)
    with caplog.at_level(logging.INFO, "anerf"):
        assert prepared("auto") == prepared("auto") == "cpu"
    [line] = [record.message for record in caplog.records if record.name == hardware.__name__]
    assert re.fullmatch(f"using the CPU, as .*{message}.*", line)
    with pytest.raises(AnerfError, match=f"device=cuda, but .*{message}.*device=cpu"):
        prepared("cuda")
    assert prepared("auto", "torch") == ("cuda" if "backend=torch" in line else "cpu")


def test_no_gpu_is_advised_where_there_is_no_sign_of_one(machine, caplog):
    machine.setattr("shutil.which", lambda _: None)
    machine.setattr(*NO_GPU)
    with caplog.at_level(logging.INFO, "anerf"):
        assert prepared("auto") == "cpu"
    assert not caplog.records


@pytest.mark.gpu
def test_a_real_gpu_is_taken():
    assert prepared("auto") == "cuda"
