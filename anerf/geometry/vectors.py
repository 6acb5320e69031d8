"""Batches of 3-vectors.

torch is several times quicker on a CPU when the batch, not the short axis, runs along memory. These
functions work on either layout, and keep that one.
"""

from collections.abc import Sequence

import torch
from jaxtyping import Float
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
