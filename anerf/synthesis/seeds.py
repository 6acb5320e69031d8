"""Independent random streams, so that changing one part of a recipe leaves the others as they were."""

import zlib

import numpy as np


def random_stream(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])
