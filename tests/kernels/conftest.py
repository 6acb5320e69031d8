import ctypes
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_uint, c_void_p
from types import SimpleNamespace

import pytest
import torch

from anerf.kernels import cuda, launch, trace
from tests.kernels.ptx import Kernel

CONTEXT, STREAM, FIRST_MODULE = 0xC0_0000_0000, 0x57_0000_0000, 0x30_0000_0000  # Too large for a C int.
OUT = POINTER(c_void_p)


def c_function(*types):
    """As cuda.h declares it. An exception becomes the driver's error code."""

    def bind(method, driver):
        def call(*arguments):
            try:
                method(driver, *arguments)
            except Exception as error:
                driver.error = repr(error).encode()
                return 999
            return 0

        function = ctypes.cast(CFUNCTYPE(c_int, *types)(call), CFUNCTYPE(c_int))
        function.argtypes = None  # A library does not tell ctypes its types.
        return function

    return lambda method: property(lambda driver: bind(method, driver))


class SimulatedDriver:
    """Stands in for libcuda, and runs the PTX that it is given on the CPU's memory."""

    def __init__(self):
        self.contexts, self.texts, self.tensors, self.bodies = [], [], [], set()

    @c_function(POINTER(c_int), c_int)
    def cuDeviceGet(self, device, index):
        device[0] = index + 7

    @c_function(OUT, c_int)
    def cuDevicePrimaryCtxRetain(self, context, device):
        context[0] = CONTEXT + device - 7

    @c_function(c_void_p)
    def cuCtxPushCurrent_v2(self, context):
        self.contexts.append(context)

    @c_function(OUT)
    def cuCtxPopCurrent_v2(self, context):
        context[0] = self.contexts.pop()

    @c_function(OUT, c_char_p)
    def cuModuleLoadData(self, module, text):
        assert self.contexts == [CONTEXT]
        module[0] = FIRST_MODULE + len(self.texts)
        self.texts.append(text.decode())

    @c_function(OUT, c_void_p, c_char_p)
    def cuModuleGetFunction(self, function, module, name):
        assert f".entry {name.decode()}(" in self.texts[module - FIRST_MODULE]
        function[0] = module

    @c_function(c_void_p, *[c_uint] * 7, c_void_p, OUT, c_void_p)
    def cuLaunchKernel(self, function, *rest):
        blocks, blocks_y, blocks_z, width, height, depth, _, stream, parameters, extra = rest
        assert (self.contexts, stream, extra) == ([CONTEXT], STREAM, None)
        assert blocks > 0 and blocks_y == blocks_z == height == depth == 1
        kernel = Kernel(self.texts[function - FIRST_MODULE])
        memory = [torch.empty(0, dtype=torch.uint8).set_(x.untyped_storage()).numpy() for x in self.tensors]
        kernel.run(blocks, width, ctypes.string_at(parameters[0], kernel.parameter_bytes), memory)

    @c_function(c_int, POINTER(c_char_p))
    def cuGetErrorString(self, _, text):
        text[0] = self.error


@pytest.fixture
def simulated_gpu(monkeypatch):
    """Kernels take the GPU's path, although their tensors are on the CPU."""
    driver, real_launch, loaded = SimulatedDriver(), launch.Kernel._launch, {}

    def watched_launch(kernel, count, arguments):
        driver.tensors = [x for x in arguments if isinstance(x, torch.Tensor)]
        driver.bodies.add(kernel.body)
        monkeypatch.setattr(kernel, "_loaded", loaded.setdefault(kernel, {}))
        real_launch(kernel, count, arguments)

    monkeypatch.setattr(launch.Kernel, "_launch", watched_launch)
    monkeypatch.setattr(launch, "_is_gpu", lambda _: True)
    monkeypatch.setattr(trace, "_PACKET", 1)
    monkeypatch.setattr(cuda, "_driver", lambda: driver)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=STREAM))
    return driver
