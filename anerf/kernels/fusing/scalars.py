"""A formula for one ray, as a graph of operations on single numbers, and its derivatives.

A truth value is 0 or 1. Only arithmetic, `select` and `with_slope` pass a gradient on.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any


class Scalar:
    __slots__ = "operands", "operation", "value"

    def __init__(self, operation: str, *operands: "Scalar | float", value: Any = None) -> None:
        """`value` is a constant's number, or where an input is read."""
        self.operation, self.operands, self.value = operation, tuple(map(scalar, operands)), value

    def __add__(self, other: "Scalar | float") -> "Scalar":
        other = scalar(other)
        return other if self.value == 0 else self if other.value == 0 else Scalar("add", self, other)

    def __mul__(self, other: "Scalar | float") -> "Scalar":
        other = scalar(other)
        if self.value == 0 or other.value == 1:
            return self
        return other if other.value == 0 or self.value == 1 else Scalar("multiply", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: "Scalar | float") -> "Scalar":
        return Scalar("subtract", self, other)

    def __rsub__(self, other: float) -> "Scalar":
        return Scalar("subtract", other, self)

    def __neg__(self) -> "Scalar":
        return 0 - self

    def __truediv__(self, other: "Scalar | float") -> "Scalar":
        return Scalar("divide", self, other)

    def __rtruediv__(self, other: float) -> "Scalar":
        return Scalar("divide", other, self)


def scalar(number: Scalar | float) -> Scalar:
    return number if isinstance(number, Scalar) else Scalar("constant", value=float(number))


def less(first: Scalar | float, second: Scalar | float) -> Scalar:
    return Scalar("less", first, second)


def select(chosen: Scalar, first: Scalar | float, second: Scalar | float) -> Scalar:
    return Scalar("select", chosen, first, second)


def detached(x: Scalar) -> Scalar:
    return Scalar("same", x)


def with_slope(value: Scalar, x: Scalar, slope: Scalar) -> Scalar:
    """`value`, with `slope` as its derivative by `x`."""
    return Scalar("with_slope", value, x, slope)


def at_least(x: Scalar, bound: Scalar | float) -> Scalar:
    return select(less(x, bound), bound, x)


def at_most(x: Scalar, bound: Scalar | float) -> Scalar:
    return select(less(bound, x), bound, x)


def relu(x: Scalar) -> Scalar:
    """Not by `at_least`, which has a slope at 0; and a NaN stays one."""
    return select(Scalar("not_greater", x, 0), 0, x)


def absolute(x: Scalar) -> Scalar:
    return x * (less(0, x) - less(x, 0))


def sqrt(x: Scalar) -> Scalar:
    root = Scalar("sqrt", x)
    return with_slope(root, x, 0.5 / root)


# The C library takes these one number at a time, which would be most of a kernel's work.
def exp(x: Scalar) -> Scalar:
    bounded = at_most(at_least(x, -87), 89)
    doublings = Scalar("round", bounded * (1 / math.log(2)))
    rest = bounded - doublings * 0.693359375 - doublings * (math.log(2) - 0.693359375)  # The first is exact.
    value = _polynomial(rest, [1 / math.factorial(k) for k in range(8)]) * Scalar("two_to_the", doublings)
    return with_slope(value, x, value)


def log(x: Scalar) -> Scalar:
    doublings = Scalar("exponent", x * math.sqrt(2))
    rest = x * Scalar("two_to_the", -doublings)
    ratio = (rest - 1) / (rest + 1)
    value = doublings * math.log(2) + ratio * _polynomial(ratio * ratio, [2 / k for k in range(1, 11, 2)])
    otherwise = select(Scalar("not_greater", 0, x), -math.inf, math.nan)
    return with_slope(select(less(0, x), value, otherwise), x, 1 / x)


def atan(x: Scalar) -> Scalar:
    bounded = at_most(at_least(x, -1e18), 1e18)  # So that its square is finite.
    eighth = reduce(lambda tangent, _: tangent / (1 + sqrt(1 + tangent * tangent)), range(3), bounded)
    value = 8 * eighth * _polynomial(-eighth * eighth, [1 / k for k in range(1, 11, 2)])
    return with_slope(value, x, 1 / (1 + x * x))


def ndtr(x: Scalar) -> Scalar:
    """The normal distribution's integral, by formula 26.2.17 of Abramowitz and Stegun."""
    density, terms = exp(-0.5 * x * x) * (2 * math.pi) ** -0.5, (0.31938153, -0.356563782, 1.781477937)
    tail = density * _polynomial(1 / (1 + 0.2316419 * absolute(x)), [0, *terms, -1.821255978, 1.330274429])
    return with_slope(select(less(x, 0), tail, 1 - tail), x, density)


def _polynomial(x: Scalar, terms: Sequence[float]) -> Scalar:
    return reduce(lambda higher, term: higher * x + term, reversed(terms), scalar(0))


def gradients(seeds: Iterable[tuple[Scalar, Scalar]], inputs: Iterable[Scalar]) -> Mapping[Scalar, Scalar]:
    """From each output's gradient, those of all `inputs` that an output follows."""
    order, follows = list[Scalar](), dict.fromkeys(inputs, True)

    def visit(node: Scalar) -> bool:
        if node not in follows:
            followed = [visit(node.operands[place]) for place in _FOLLOWED.get(node.operation, ())]
            follows[node] = any(followed)
            order.append(node)
        return follows[node]

    found: dict[Scalar, Scalar] = {}
    for output, gradient in seeds:
        if visit(output):
            found[output] = found.get(output, 0) + gradient
    for node in reversed(order):
        for place in _FOLLOWED[node.operation] if node in found else ():
            if follows[operand := node.operands[place]]:
                found[operand] = found.get(operand, 0) + _passed_on(node, place, found[node])
    return found


_FOLLOWED = dict.fromkeys(("add", "subtract", "multiply", "divide"), (0, 1)) | {
    "select": (1, 2),
    "with_slope": (1,),
}


def _passed_on(node: Scalar, place: int, gradient: Scalar) -> Scalar:
    operands = node.operands
    match node.operation, place:
        case "subtract", 1:
            return -gradient
        case "multiply", _:
            return gradient * operands[1 - place]
        case "divide", _:
            return (-gradient * node if place else gradient) / operands[1]
        case "select", _:
            return select(operands[0], gradient, 0) if place == 1 else select(operands[0], 0, gradient)
        case "with_slope", _:
            return gradient * operands[2]
    return gradient
