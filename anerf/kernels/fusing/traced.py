"""What a fused function gets in place of tensors: arrays of `Scalar`s, with the methods that it may use."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import torch

from anerf.kernels.fusing import scalars
from anerf.kernels.fusing.scalars import Scalar, less, scalar


def _array(values: Any) -> np.ndarray:
    if isinstance(values, torch.Tensor):  # It would be compiled in, and keep its first value for ever.
        raise TypeError("a fused function takes every tensor as an argument")
    return values.scalars if isinstance(values, Traced) else np.asarray(scalar(values))


def _each(formula: Callable[..., Scalar], is_truth: bool | None = False) -> Callable[..., "Traced"]:
    """With None, the result is a truth value if every operand is."""

    def method(*operands: Any) -> "Traced":
        values = np.frompyfunc(formula, len(operands), 1)(*map(_array, operands))
        are_truths = all(isinstance(one, Traced) and one.is_truth for one in operands)
        return Traced(values, are_truths if is_truth is None else is_truth)

    return method


class Traced:
    """Each method does as torch's of that name."""

    def __init__(self, values: Any, is_truth: bool = False) -> None:
        if not torch.is_grad_enabled():
            values = np.frompyfunc(scalars.detached, 1, 1)(values)
        self.scalars, self.is_truth = np.asarray(values), is_truth

    __mul__ = __rmul__ = __and__ = _each(operator.mul, None)
    __sub__, __rsub__ = _each(operator.sub), _each(lambda x, other: other - x)
    __truediv__, __rtruediv__ = _each(operator.truediv), _each(lambda x, other: other / x)
    __neg__, __invert__ = _each(operator.neg), _each(lambda x: 1 - x, True)
    __or__ = _each(lambda x, other: x + other - x * other, True)
    __lt__, __gt__ = _each(less, True), _each(lambda x, other: less(other, x), True)
    isnan = _each(lambda x: 1 - Scalar("not_greater", x, np.inf), True)
    detach, minimum = _each(scalars.detached, None), _each(scalars.at_most)
    where = _each(lambda x, chosen, other: scalars.select(chosen, x, other), None)
    lerp = _each(lambda x, end, weight: x + weight * (end - x))
    abs, relu, square = _each(scalars.absolute), _each(scalars.relu), _each(lambda x: x * x)
    sqrt, rsqrt = _each(scalars.sqrt), _each(lambda x: 1 / scalars.sqrt(x))
    exp, log, log1p = _each(scalars.exp), _each(scalars.log), _each(lambda x: scalars.log(1 + x))
    atan, special_ndtr = _each(scalars.atan), _each(scalars.ndtr)
    ones_like, zeros_like = _each(lambda _: scalar(1)), _each(lambda _: scalar(0))

    def __add__(self, other: Any) -> "Traced":
        are_truths = self.is_truth and isinstance(other, Traced) and other.is_truth
        return self | other if are_truths else _each(operator.add)(self, other)

    __radd__ = __add__

    def __pow__(self, power: int) -> "Traced":
        return self * self ** (power - 1) if range(1, 9).index(power) else self

    def __bool__(self) -> bool:
        raise TypeError("a fused function cannot branch on a tensor or a number: use `where`")

    def __eq__(self, other: object) -> bool:  # Python's own would say False for every ray.
        raise TypeError("a fused function compares only with < and >")

    def clamp(self, min: Any = None, max: Any = None) -> "Traced":
        raised = self if min is None else _each(scalars.at_least)(self, min)
        return raised if max is None else raised.minimum(max)

    def addcmul(self, first: Self, second: Self, value: float = 1) -> "Traced":
        return self + value * first * second

    def __matmul__(self, other: Self) -> "Traced":
        return Traced(self.scalars @ other.scalars)

    def addmm(self, first: Self, second: Self) -> "Traced":
        return self + first @ second

    def linalg_cross(self, other: Self, dim: int = -1) -> "Traced":
        return Traced(np.cross(self.scalars, other.scalars, axis=dim))

    def sum(self, dim: int, keepdim: bool = False) -> "Traced":
        return Traced(self.scalars.sum(dim, keepdims=keepdim))

    def __getitem__(self, index: Any) -> "Traced":
        return Traced(self.scalars[index], self.is_truth)

    def unflatten(self, dim: int, sizes: Sequence[int]) -> "Traced":
        shape = self.scalars.shape
        return Traced(self.scalars.reshape(*shape[:dim], *sizes, *shape[dim:][1:]), self.is_truth)

    def flatten(self, start_dim: int) -> "Traced":
        return Traced(self.scalars.reshape(*self.scalars.shape[:start_dim], -1), self.is_truth)

    def split(self, sizes: Sequence[int], dim: int) -> list["Traced"]:
        return [Traced(part, self.is_truth) for part in np.split(self.scalars, np.cumsum(sizes)[:-1], dim)]

    def contiguous(self) -> Self:
        return self

    def unbind(self, dim: int) -> list["Traced"]:
        return [Traced(part, self.is_truth) for part in np.moveaxis(self.scalars, dim, 0)]

    @property
    def T(self) -> "Traced":
        return Traced(self.scalars.T, self.is_truth)

    @property
    def mT(self) -> "Traced":
        return Traced(self.scalars.mT, self.is_truth)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.scalars.shape

    @property
    def ndim(self) -> int:
        return self.scalars.ndim

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, arguments: Any = (), keywords: Any = None) -> Any:
        if function in (torch.cat, torch.stack):
            join: Any = np.concatenate if function is torch.cat else np.stack
            joined = join([_array(part) for part in arguments[0]], *arguments[1:], *(keywords or {}).values())
            return cls(joined, all(part.is_truth for part in arguments[0]))
        return getattr(cls, function.__name__)(*arguments, **keywords or {})
