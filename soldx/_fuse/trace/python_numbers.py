"""Python's own arithmetic, for numbers that are arguments and for the counters of loops.

An int is an int64 in a kernel. One that may outgrow that, or be a fraction as `10**-n` is, is also
worked out as a float, which serves wherever NumPy would convert it to one. Where neither will do,
or Python would raise, the problem fails.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..ir import operations, ranges
from ..ir.constants import scalar
from ..ir.graph import BOOL, INDEX, Constant, DType, Node
from ..ir.operations import COMPARISONS, apply, elementwise
from ..ir.scopes import fail_if

_FLOAT = np.dtype(np.float64)
_NEARLY_TOO_LARGE = 2.0**63 - 2.0**14  # less what rounding can hide
_OUTGROWN = "a Python integer outgrows int64"
_GROWING = {"add", "subtract", "multiply", "power", "left_shift", "negative", "absolute"}
_DIVISIONS = {"divide", "floor_divide", "remainder"}
_BITWISE = {"bitwise_and", "bitwise_or", "bitwise_xor"}


class InvertedBoolError(TypeError):
    pass


class Operand(NamedTuple):
    """A node, and what more there is to know if it is one of Python's numbers."""

    node: Node
    is_bool: bool = False
    is_lost: Node | None = None  # where the node is not the number, which only `real` is near
    real: Node | None = None
    literal: int | None = None  # a constant that no int64 holds

    @property
    def is_python(self) -> bool:
        return self.is_bool or self.node.is_weak


def _float(value: float) -> Node:
    return scalar(value, _FLOAT, is_weak=True)


def large_literal(value: int) -> Operand:
    real = _float(float(value) if value.bit_length() < 1024 else math.inf)
    return Operand(scalar(0, INDEX, is_weak=True), False, scalar(True, BOOL), real, value)


def exact(operand: Operand, dtype: DType = INDEX) -> Node:
    """For use as an integer, which for a literal is of this dtype."""
    if operand.literal is not None:
        return scalar(operand.literal, dtype)
    if operand.is_lost:
        fail_if(operand.is_lost, OverflowError, f"{_OUTGROWN}, or is a fraction")
    return operand.node


def _converted(node: Node) -> Node:
    if isinstance(node, Constant):
        return _float(float(node.value))
    return elementwise("cast", _FLOAT, node, is_weak=True)


def _inexact(operand: Operand) -> Node:
    """For use as a float or a complex number."""
    if operand.real:
        fail_if(apply(np.isinf, operand.real), OverflowError, "a Python number has no finite value")
        return operand.real
    return _converted(operand.node) if operand.node.dtype.kind in "bi" else operand.node


def converted(operand: Operand, dtype: DType) -> Node:
    """What to cast to the dtype."""
    return _inexact(operand) if operand.is_lost and dtype.kind in "bfc" else exact(operand, dtype)


def _compared_literal(value: int) -> Node:
    is_held = 0 <= value < 2**64
    return scalar(value, np.dtype(np.uint64)) if is_held else _float(math.inf * (value > 0 or -1))


def ufunc_of(ufunc: np.ufunc, operands: Sequence[Operand]) -> Node:
    """As NumPy applies it, to any operands."""
    if not any(operand.is_lost for operand in operands):
        return apply(ufunc, *(operand.node for operand in operands))
    nodes, taken = [], operations.loop_types(ufunc, [operand.node for operand in operands])
    for operand, dtype in zip(operands, taken, strict=False):
        if operand.literal is not None and ufunc.__name__ in COMPARISONS and dtype.kind in "iu":
            nodes.append(_compared_literal(operand.literal))
        else:
            nodes.append(converted(operand, dtype))
    return apply(ufunc, *nodes)


def _fail_if_zero(divisor: Node) -> None:
    if divisor.dtype == INDEX:
        least, most = ranges.of(divisor)
        may_be_zero = least <= 0 <= most
    else:
        may_be_zero = not isinstance(divisor, Constant) or divisor.value == 0
    if may_be_zero:
        fail_if(
            apply(np.logical_not, divisor), ZeroDivisionError, "a Python number is divided by 0"
        )


def _of_floats(ufunc: np.ufunc, operands: Sequence[Operand]) -> Node:
    nodes = list(map(_inexact, operands))
    if ufunc.__name__ in _DIVISIONS:
        _fail_if_zero(operands[1].real or operands[1].node)
    result = apply(ufunc, *nodes, is_weak=True)
    if ufunc is np.power:  # Python raises, or gives a complex number
        are_finite = apply(np.logical_and, *(apply(np.isfinite, node) for node in nodes))
        is_spoilt = apply(np.greater, are_finite, apply(np.isfinite, result))
        fail_if(is_spoilt, ArithmeticError, "a power of Python numbers is not finite and real")
    return result


def _outgrowing(ufunc: np.ufunc, operands: Sequence[Operand], wrapped: Node) -> Operand:
    reals = list(map(_inexact, operands))
    if ufunc is np.left_shift:
        real = elementwise("ldexp", _FLOAT, reals[0], operands[1].node)
    else:
        real = apply(ufunc, *reals)
    size = apply(np.absolute, real)
    is_lost = apply(np.greater_equal, size, _float(_NEARLY_TOO_LARGE))
    if ufunc is np.power:
        is_lost = apply(np.logical_or, is_lost, apply(np.less, reals[1], _float(0)))
    for operand, own in zip(operands, reals, strict=True):
        if operand.is_lost:
            is_lost = apply(np.logical_or, is_lost, operand.is_lost)
            if ufunc in (np.add, np.subtract):  # cancellation would bare the digits that are gone
                floor = apply(np.maximum, apply(np.multiply, size, _float(4)), _float(2.0**53))
                is_bared = apply(np.greater, apply(np.absolute, own), floor)
                fail_if(apply(np.logical_and, operand.is_lost, is_bared), OverflowError, _OUTGROWN)
    real = elementwise("where", _FLOAT, is_lost, real, _converted(wrapped), is_weak=True)
    return Operand(wrapped, is_lost=is_lost, real=real)


def _of_ints(ufunc: np.ufunc, operands: list[Operand]) -> Operand:
    name = ufunc.__name__
    if name not in _GROWING:
        operands = [Operand(exact(operand)) for operand in operands]
    if name.endswith("_shift"):
        operands[1] = Operand(exact(operands[1]))
        operations.fail_if_negative(
            operands[1].node, "a Python integer is shifted by a negative count"
        )
    if name in _DIVISIONS:
        _fail_if_zero(operands[1].node)
    nodes = [operand.node for operand in operands]
    result = elementwise(name, INDEX, *nodes, is_weak=True)
    known = ranges.of_result(name, *nodes)
    if known and not any(operand.is_lost for operand in operands):
        return Operand(ranges.limited(result, known))
    if name == "floor_divide" and ranges.of(nodes[1])[0] < 0:  # only -2**63 // -1 overflows
        is_least = apply(np.equal, nodes[0], scalar(-(2**63), INDEX))
        is_negated = apply(np.equal, nodes[1], scalar(-1, INDEX))
        fail_if(apply(np.logical_and, is_least, is_negated), OverflowError, _OUTGROWN)
    return _outgrowing(ufunc, operands, result) if name in _GROWING else Operand(result)


def _as_int(flag: Node) -> Operand:
    return Operand(ranges.limited(elementwise("cast", INDEX, flag, is_weak=True), (0, 1)))


def operator_of(ufunc: np.ufunc, operands: list[Operand]) -> Operand:
    """As Python applies the ufunc's operator. On its own numbers, that gives one of them."""
    name = ufunc.__name__
    if not all(operand.is_python for operand in operands):
        return Operand(ufunc_of(ufunc, operands))
    if name in COMPARISONS or (name in _BITWISE and all(each.is_bool for each in operands)):
        return Operand(ufunc_of(ufunc, operands), is_bool=True)
    if name == "invert" and operands[0].is_bool:
        raise InvertedBoolError(
            "this compares Python's numbers, and ~ of a Python bool is -1 or -2. "
            "Write np.logical_not."
        )
    operands = [_as_int(each.node) if each.is_bool else each for each in operands]
    last = operands[-1].node
    is_whole = all(each.node.dtype == INDEX for each in operands) and name != "divide"
    if not is_whole or (name == "power" and ranges.of(last)[1] < 0):
        return Operand(_of_floats(ufunc, operands))
    return _of_ints(ufunc, operands)
