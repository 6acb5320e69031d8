"""The hash grid against a slow reading of tinycudann's indexing, and the kernel against its twin."""

import math
from itertools import product

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from anerf.kernels.hash_grid import hash_encode, hash_levels

LEVELS, COARSEST, GROWTH, LOG2_SIZE = 5, 3, 1.9, 9


def slow_encoding(table, point):
    features, first = [], 0
    for level in range(LEVELS):
        scale = COARSEST * GROWTH**level - 1
        resolution = math.ceil(scale) + 1
        size = min(8 * math.ceil(resolution**3 / 8), 2**LOG2_SIZE)
        position = [coordinate * scale + 0.5 for coordinate in point]
        total = np.zeros(2)
        for vertex in product(*((math.floor(p), math.floor(p) + 1) for p in position)):
            index, stride = 0, 1
            for coordinate in vertex:
                index, stride = index + coordinate * stride, stride * resolution
            if stride > size:
                index = vertex[0] ^ (vertex[1] * 2654435761 % 2**32) ^ (vertex[2] * 805459861 % 2**32)
            entry = first + index % size
            weight = math.prod(1 - abs(p - v) for p, v in zip(position, vertex, strict=True))
            total += weight * table[2 * entry : 2 * entry + 2]
        features += list(total)
        first += size
    assert 2 * first == len(table)
    return features


def inputs():
    torch.manual_seed(0)
    scales, layout = hash_levels(LEVELS, COARSEST, GROWTH, LOG2_SIZE)
    # At the cube's far corners a dense level's index runs off its end, and wraps.
    points = torch.cat([torch.rand(60, 3), torch.tensor(list(product((0.0, 1.0), repeat=3)))])
    return torch.randn(2 * int(layout[:, 2].sum())), scales, layout, points


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_dense_and_hashed_levels_match_the_published_indexing(backend, device):
    table, scales, layout, points = inputs()
    assert (layout[:, 0] ** 3 > layout[:, 2]).tolist() == [False, False, True, True, True]
    expected = torch.tensor([slow_encoding(table.numpy(), point) for point in points.tolist()]).float()
    features = hash_encode(*(x.to(device) for x in (table, scales, layout, points)), backend)
    assert_close(features.cpu(), expected, atol=1e-4, rtol=0)


def test_gradient_matches_twin(device):
    table, *rest = inputs()
    upstream = torch.randn(len(rest[-1]), 2 * LEVELS)

    def gradient(backend, device):
        leaf = table.to(device).requires_grad_()
        features = hash_encode(leaf, *(x.to(device) for x in rest), backend)
        return torch.autograd.grad(features, leaf, upstream.to(device))[0].cpu()

    assert_close(gradient("numba", device), gradient("torch", "cpu"), atol=1e-4, rtol=0)


def test_doubling_levels_have_exact_sizes():
    scales, layout = hash_levels(4, 16, 2.0, 19)
    assert scales.tolist() == [15, 31, 63, 127]
    assert layout.tolist() == [[16, 0, 4096], [32, 4096, 32768], [64, 36864, 262144], [128, 299008, 524288]]
