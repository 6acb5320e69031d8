"""`SmallMlp` and its gradients without autograd, on buffers that last. `SmallMlp` is its twin.

The batch is cut into blocks that fit a core's cache, and each thread takes a block through all the layers.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor

from anerf.kernels.compiling import CpuLoop
from anerf.kernels.launch import is_simulated, kernel_array
from anerf.kernels.source import CPU_OPTIONS

BLOCK = 256


class BlockedMlp:
    """Of its `ends`, `forward` takes inputs to outputs, and `backward` takes d_outputs to d_inputs.

    Element n of the batch is at `[n // BLOCK, :, n % BLOCK]` in each.
    """

    def __init__(self, parameters: Sequence[Tensor], count: int) -> None:
        """`parameters` are the weight and the bias of each of three layers."""
        self._parameters, blocks, like = parameters, -(-count // BLOCK), parameters[0].detach()
        sizes = [like.shape[1], *(len(bias) for bias in parameters[1::2])]
        self._values = [like.new_zeros(blocks, size, BLOCK) for size in sizes]
        self._d_inputs, self._d_outputs = (
            torch.zeros_like(self._values[0]),
            torch.zeros_like(self._values[-1]),
        )
        self._uses_torch = like.is_cuda or is_simulated()
        self.ends = {"inputs": self._values[0], "outputs": self._values[-1]}
        self.ends |= {"d_inputs": self._d_inputs, "d_outputs": self._d_outputs}

        # Each block has its own row of gradients, so that their sum is the same for any number of threads.
        self._sizes = [parameter.numel() for parameter in parameters]
        self._by_block = like.new_zeros(blocks, sum(self._sizes))
        self._sum = like.new_zeros(sum(self._sizes))
        self._gradients = [
            part.view_as(one) for part, one in zip(self._sum.split(self._sizes), parameters, strict=True)
        ]
        groups = (
            parameters[::2],
            parameters[1::2],
            self._values,
            (self._d_inputs, self._d_outputs, self._by_block),
        )
        self._weights, self._biases, self._arrays, self._d_arrays = (
            tuple(map(kernel_array, g)) for g in groups
        )

    @torch.no_grad()
    def forward(self) -> None:
        if not self._uses_torch:
            _compiled(_forward)(self._weights, self._biases, self._arrays)
            return
        for layer, (weight, bias) in enumerate(
            zip(self._parameters[::2], self._parameters[1::2], strict=True)
        ):
            result = weight @ self._values[layer] + bias[:, None]
            self._values[layer + 1].copy_(result.relu_() if layer < 2 else result)

    @torch.no_grad()
    def backward(self) -> None:
        """Also sets the parameters' gradients."""
        if self._uses_torch:
            gradients = self._backward_in_torch()
        else:
            _compiled(_backward)(self._weights, self._arrays, *self._d_arrays)
            torch.sum(self._by_block, 0, out=self._sum)
            gradients = self._gradients
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            parameter.grad = gradient

    def _backward_in_torch(self) -> list[Tensor]:
        gradients: list[Tensor] = []
        d_values = self._d_outputs
        for layer in (2, 1, 0):
            inputs = self._values[layer]
            gradients[:0] = (d_values @ inputs.mT).sum(0), d_values.sum((0, 2))
            d_values = self._parameters[2 * layer].T @ d_values
            d_values = d_values * (inputs > 0) if layer else self._d_inputs.copy_(d_values)
        return gradients


# Made at the first call, so that only a run that needs the cache hears that it has none.
_compiled = cache(CpuLoop)


def _forward(weights: Any, biases: Any, values: Any) -> None:
    for block in numba.prange(len(values[0])):
        _forward_block(np.int64(block), weights, biases, values)


def _backward(
    weights: Any, values: Any, d_inputs: np.ndarray, d_outputs: np.ndarray, by_block: np.ndarray
) -> None:
    for block in numba.prange(len(by_block)):
        _backward_block(np.int64(block), weights, values, d_inputs[block], d_outputs[block], by_block[block])


@register_jitable(**CPU_OPTIONS)
def _forward_block(block: Any, weights: Any, biases: Any, values: Any) -> None:
    for layer in range(3):
        result, floor = values[layer + 1][block], np.float32(0 if layer < 2 else -np.inf)
        np.dot(weights[layer], values[layer][block], result)
        for row in range(len(result)):
            bias = biases[layer][row]
            for slot in range(BLOCK):
                value = result[row, slot] + bias
                result[row, slot] = floor if value < floor else value


@register_jitable(**CPU_OPTIONS)
def _backward_block(
    block: Any, weights: Any, values: Any, d_first: np.ndarray, d_result: np.ndarray, gradients: np.ndarray
) -> None:
    end, ones = len(gradients), np.empty(BLOCK, np.float32)
    for slot in range(BLOCK):
        ones[slot] = 1
    for layer in range(2, -1, -1):
        weight, inputs = weights[layer], values[layer][block]
        d_inputs = np.empty(inputs.shape, np.float32) if layer else d_first
        middle = end - len(weight)
        np.dot(d_result, ones, gradients[middle:end])
        end = middle - weight.size
        np.dot(d_result, inputs.T, gradients[end:middle].reshape(weight.shape))
        np.dot(weight.T, d_result, d_inputs)
        for row in range(len(inputs) if layer else 0):
            for slot in range(BLOCK):
                gradient = d_inputs[row, slot]
                d_inputs[row, slot] = gradient if inputs[row, slot] > 0 else np.float32(0)
        d_result = d_inputs
