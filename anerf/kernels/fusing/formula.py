"""A traced function's loops, forward and backward, as one operation of torch's autograd."""

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import compress
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from anerf.kernels import cpu
from anerf.kernels.fusing.loops import LANES, RAYS_IN_A_CHUNK, Place, Storage, loop
from anerf.kernels.fusing.scalars import Scalar, gradients, scalar
from anerf.kernels.fusing.traced import Traced

Kind = tuple[
    Storage, tuple[int, ...]
]  # Of an argument or a result, with the shape of what one ray has of it.
Flags = tuple[bool, ...]


class Formula:
    def __init__(self, kinds: Sequence[Kind], as_written: Callable[[Sequence[Any]], list[Tensor]]) -> None:
        self._as_written = as_written
        self.kinds, self._inputs = kinds, [_inputs(kind, place) for place, kind in enumerate(kinds)]
        self.backward, self.are_constant = cache(self._backward), cache(self._are_constant)

    def arguments(self) -> Iterator[Traced]:
        """A batch of one ray."""
        for nodes, (storage, shape) in zip(self._inputs, self.kinds, strict=True):
            batch = (1,) if storage in ("rays", "truths") else ()
            yield Traced(np.array(nodes, object).reshape(batch + shape), storage == "truths")

    def compile(self, results: Sequence[Traced]) -> None:
        if any(one.shape[:1] != (1,) for one in results):
            raise ValueError("each result of a fused function must have the rays along its first axis")
        self._outputs = [list(one.scalars.flat) for one in results]
        self._results: list[Kind] = [("truths" if one.is_truth else "rays", one.shape[1:]) for one in results]
        self._forward = _Loop(self.kinds, list(zip(self._results, self._outputs, strict=True)))

    def __call__(self, count: int, leaves: Sequence[Any]) -> Sequence[Tensor]:
        learns = torch.is_grad_enabled() and any(getattr(leaf, "requires_grad", False) for leaf in leaves)
        return _Fused.apply(self, count, *leaves) if learns else self.forward(count, leaves)

    def forward(self, count: int, leaves: Sequence[Any]) -> list[Tensor]:
        return self._forward(count, leaves)

    def differentiable_backward(
        self, leaves: Sequence[Any], needed: Flags, incoming: Sequence[Tensor | None]
    ) -> list[Tensor | None]:
        """By torch, for gradients that are differentiated again."""
        # Views, or a tensor that was passed twice would get its whole gradient twice.
        leaves = [leaf.view_as(leaf) if asked else leaf for leaf, asked in zip(leaves, needed, strict=True)]
        pairs = zip(self._as_written(leaves), incoming, strict=True)
        given = [(result, seed) for result, seed in pairs if seed is not None and result.requires_grad]
        results, seeds = [result for result, _ in given], [seed for _, seed in given]
        inputs = list(compress(leaves, needed))
        found = iter(torch.autograd.grad(results, inputs, seeds, create_graph=True, allow_unused=True))
        return [next(found) if asked else None for asked in needed]

    def _asked(self, needed: Flags) -> list[Scalar]:
        return [node for nodes, asked in zip(self._inputs, needed, strict=True) if asked for node in nodes]

    def _are_constant(self, needed: Flags) -> list[bool]:
        inputs = self._asked(needed)
        return [not gradients(((node, node) for node in nodes), inputs) for nodes in self._outputs]

    def _backward(self, needed: Flags, given: Flags) -> tuple["_Loop", list[int]]:
        """From the inputs and the results' `given` gradients to those of some inputs; and which those are.

        It works the results out again, which is quicker than keeping their parts.
        """
        kinds, seeds = list(self.kinds), list[tuple[Scalar, Scalar]]()
        for kind, nodes, is_given in zip(self._results, self._outputs, given, strict=True):
            if is_given:
                seeds += zip(nodes, _inputs(kind, len(kinds)), strict=True)
                kinds.append(kind)
        found = gradients(seeds, self._asked(needed))
        reached = [place for place, nodes in enumerate(self._inputs) if not found.keys().isdisjoint(nodes)]
        outputs = [(kinds[at], [found.get(node, scalar(0)) for node in self._inputs[at]]) for at in reached]
        return _Loop(kinds, outputs), reached


class _Loop:
    def __init__(self, inputs: Sequence[Kind], outputs: Sequence[tuple[Kind, Sequence[Scalar]]]) -> None:
        """A shared output is the sum over all rays."""
        self._inputs, self._outputs = inputs, [kind for kind, _ in outputs]
        each = [(storage, nodes) for (storage, _), nodes in outputs if storage != "shared"]
        summed = [nodes for (storage, _), nodes in outputs if storage == "shared"]
        self._sizes, each = (
            list(map(len, summed)),
            [*each, ("sums", [node for nodes in summed for node in nodes])],
        )
        writes = [
            (Place(storage, place, row), node)
            for place, (storage, nodes) in enumerate(each, len(inputs))
            for row, node in enumerate(nodes)
        ]
        self._run = cpu.load_code(loop(writes, len(inputs) + len(each)))
        layout = "".join("dq" if storage == "number" else "qq" for storage, _ in inputs)
        self._pack = struct.Struct(f"{layout}{2 * len(each)}qq").pack

    def __call__(self, count: int, arguments: Sequence[Any]) -> list[Tensor]:
        values, copies, chunks = list[float](), [], -(-count // RAYS_IN_A_CHUNK)
        for (storage, shape), argument in zip(self._inputs, arguments, strict=True):
            if storage == "number":
                values += argument, 0
                continue
            if argument._is_zerotensor():  # Such as the gradient of `sgn`. It has strides, but no memory.
                copies.append(argument := torch.zeros(argument.shape, dtype=argument.dtype, device="cpu"))
            if storage == "shared":
                copies.append(argument := argument.contiguous())
                row = 0
            elif (strides := argument.stride()) != _strides(shape, row := strides[-1]):
                copies.append(argument := _empty(row := count, storage, shape).copy_(argument))
            values += argument.data_ptr(), row
        each = [_empty(count, storage, shape) for storage, shape in self._outputs if storage != "shared"]
        for result in each:
            values += result.data_ptr(), count
        if not self._sizes:
            self._run(chunks, self._pack(*values, 0, 0, count))
            return each
        sums = torch.zeros(chunks, sum(self._sizes), LANES, dtype=torch.float32, device="cpu")
        self._run(chunks, self._pack(*values, sums.data_ptr(), sum(self._sizes), count))
        totals, others = iter(sums.sum(0).sum(1).split_with_sizes(self._sizes)), iter(each)
        return [next(totals).view(shape) if how == "shared" else next(others) for how, shape in self._outputs]


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, formula: Formula, count: int, *leaves: Any) -> tuple[Tensor, ...]:
        results = formula.forward(count, leaves)
        ctx.save_for_backward(*[leaf for leaf in leaves if isinstance(leaf, Tensor)])
        ctx.formula, ctx.count = formula, count
        ctx.numbers = [None if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        ctx.set_materialize_grads(False)
        are_constant = formula.are_constant(ctx.needs_input_grad[2:])
        ctx.mark_non_differentiable(*[one for one, so in zip(results, are_constant, strict=True) if so])
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor | None) -> tuple[Tensor | None, ...]:
        tensors, given = iter(ctx.saved_tensors), tuple([one is not None for one in incoming])
        leaves = [next(tensors) if number is None else number for number in ctx.numbers]
        if torch.is_grad_enabled():
            return (
                None,
                None,
                *ctx.formula.differentiable_backward(leaves, ctx.needs_input_grad[2:], incoming),
            )
        run, reached = ctx.formula.backward(ctx.needs_input_grad[2:], given)
        found = run(ctx.count, leaves + [one for one in incoming if one is not None])
        return None, None, *map(dict(zip(reached, found, strict=True)).get, range(len(leaves)))


def _inputs(kind: Kind, place: int) -> list[Scalar]:
    return [Scalar("input", value=Place(kind[0], place, row)) for row in range(prod(kind[1]))]


def _empty(count: int, storage: Storage, shape: tuple[int, ...]) -> Tensor:
    dtype = torch.bool if storage == "truths" else torch.float32
    return torch.empty_strided((count, *shape), _strides(shape, count), dtype=dtype, device="cpu")


def _strides(shape: tuple[int, ...], row: int) -> tuple[int, ...]:
    """With the rays along memory."""
    return 1, *[row * prod(shape[axis + 1 :]) for axis in range(len(shape))]
