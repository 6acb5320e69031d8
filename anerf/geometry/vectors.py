"""Batches of 3-vectors.

torch is several times quicker on a CPU when the batch, not the short axis, runs along memory. These
functions work on either layout, and keep that one.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

# The fewest points that give a centred gradient or a blur that is the same in every direction.
TETRAHEDRON = ((1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1))


def dot(a: Float[Tensor, "*batch 3"], b: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch"]:
    return (a * b).sum(-1)


def unit(vectors: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 3"]:
    """Unit vectors; zero stays zero, with a finite gradient."""
    return vectors * ((vectors * vectors).sum(-1, keepdim=True) + 1e-12).rsqrt()


def perpendicular(vectors: Float[Tensor, "n 3"], axes: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3"]:
    """Without their parts along the unit `axes`."""
    return torch.addcmul(vectors, axes, dot(vectors, axes)[:, None], value=-1)


def one_after_another(batches: Sequence[Float[Tensor, "_ k"]]) -> Float[Tensor, "n k"]:
    return torch.cat([batch.T for batch in batches], 1).T


def side_by_side(columns: Sequence[Float[Tensor, "n *k"]]) -> Float[Tensor, "n total"]:
    return torch.cat([column.T if column.ndim == 2 else column[None] for column in columns]).T


def constant(values: Any, like: Tensor) -> Tensor:
    """A row of numbers, or a tuple of tuples, uploaded once: `new_tensor` waits for a GPU every time."""
    return _constant(tuple(values), like.dtype, like.device)


@cache
def _constant(values: tuple[Any, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.tensor(values, dtype=dtype, device=device)


def worth_computing(needed: Bool[Tensor, "n"]) -> Int[Tensor, "m"]:
    """The needed places. On a GPU it is all places, since a count that varies would have to be waited for."""
    return needed.nonzero()[:, 0] if needed.is_cpu else torch.arange(len(needed), device=needed.device)
