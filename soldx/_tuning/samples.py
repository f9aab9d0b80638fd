"""Inputs that are valid for a routine, and well enough conditioned that all plans agree on them."""

import math
from typing import Any

import numpy as np

from .._routines.record import Noise
from .._spec import Argument, Spec


def _holds_reflectors(spec: Spec) -> bool:
    return any(a.operand.role == "reflector_factors" and a.is_read for a in spec.arguments)


def tolerance(spec: Spec) -> float:
    """How far two right results may differ on these inputs, beside their largest element."""
    eps, operands = float(np.finfo(spec.dtype).eps), [a.operand for a in spec.arguments]
    is_tame = _holds_reflectors(spec) or any(operand.role == "divisor" for operand in operands)
    if is_tame and not any(operand.has_free_signs for operand in operands):
        # Elements off the diagonal are about 1 / n of the largest, and must not be lost in this.
        return 100 * math.sqrt(max(spec.m, spec.n)) * eps
    return 1000 * spec.m * eps


def _noise(argument: Argument, count: int, random: np.random.Generator) -> Any:
    shape = count, *argument.shape
    real = random.uniform(-1, 1, shape)
    return real + 1j * random.uniform(-1, 1, shape) if argument.dtype.kind == "c" else real


def _sample(spec: Spec, argument: Argument, noise: Noise) -> Any:
    own, role = noise[argument.name], argument.operand.role
    if argument.operand.sample:
        return argument.operand.sample(spec, noise)
    if role == "pivots":  # each row is exchanged with one that a factorisation would reach later
        rows = np.arange(1, argument.rows + 1)
        low, high = (1, rows) if spec.is_upper else (rows, argument.rows)
        return low + np.floor((own + 1) / 2 * (high - low + 1))
    if role == "reflector_factors":  # a reflector with such small entries has one a little under 2
        return 1.75 + own / 4
    if not argument.is_matrix:
        return own + 5 * (role == "divisor")
    # Factors and reflectors have small entries, or their products and inverses would overflow.
    if role == "divisor" or _holds_reflectors(spec) or not argument.is_written:
        return own / max(argument.shape) + 2 * np.eye(argument.rows, argument.cols)
    return own


def inputs(spec: Spec, count: int) -> list[Any]:
    """An array of `count` problems for each operand that is read."""
    random, read = np.random.default_rng(0), [a for a in spec.arguments if a.is_read]
    noise = {argument.name: _noise(argument, count, random) for argument in read}
    return [
        np.broadcast_to(_sample(spec, a, noise), (count, *a.shape)).astype(a.dtype, order="C")
        for a in read
    ]


def values(spec: Spec) -> dict[str, float]:
    """The run-time values that have no default."""
    return {v.name: v.sample(spec) for v in spec.routine.values if v.sample and v.needed(spec)}
