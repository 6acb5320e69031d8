"""Batches of 3-vectors."""

from jaxtyping import Float
from torch import Tensor


def dot(a: Float[Tensor, "*batch 3"], b: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch"]:
    # On a CPU, several times faster than summing over so short an axis.
    return (a * b) @ a.new_ones(3)


def unit(vectors: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 3"]:
    """Unit vectors; zero stays zero, with a finite gradient."""
    return vectors * (dot(vectors, vectors) + 1e-12).rsqrt()[..., None]
