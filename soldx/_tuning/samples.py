"""Inputs that are valid for a routine, and well enough conditioned that all plans agree on them."""

import math
from typing import Any

import numpy as np

from .._spec import Argument, Spec

Arrays = dict[str, Any]


def _holds_reflectors(spec: Spec) -> bool:
    return any(argument.name == "tau" and argument.is_read for argument in spec.arguments)


def tolerance(spec: Spec) -> float:
    """How far two right results may differ on these inputs, beside their largest element."""
    eps, operands = float(np.finfo(spec.dtype).eps), [a.operand for a in spec.arguments]
    is_tame = _holds_reflectors(spec) or any(operand.content == "dominant" for operand in operands)
    if is_tame and not any(operand.has_free_signs for operand in operands):
        # Elements off the diagonal are about 1 / n of the largest, and must not be lost in this.
        return 100 * math.sqrt(max(spec.m, spec.n)) * eps
    return 1000 * spec.m * eps


def _random(spec: Spec, argument: Argument, count: int, random: np.random.Generator) -> Any:
    shape, longest = (count, *argument.shape), max(argument.rows, argument.cols)
    values: Any = random.uniform(-1, 1, shape)
    if argument.dtype.kind == "c":
        values = values + 1j * random.uniform(-1, 1, shape)
    is_dominant = argument.operand.content == "dominant"
    if not argument.is_matrix:
        return values + 5 * is_dominant
    # Factors and reflectors have small entries, or their products and inverses would overflow.
    if is_dominant or _holds_reflectors(spec) or not argument.is_written:
        return values / longest + 2 * np.eye(argument.rows, argument.cols)
    return values


def _pivots(spec: Spec, length: int, count: int, random: np.random.Generator) -> Any:
    """Each row is exchanged with one that a factorisation would reach later."""
    own = np.arange(1, length + 1)
    low, high = (1, own) if spec.is_upper else (own, length)
    return random.integers(low, high, (count, length), endpoint=True)


def _with_known_eigenvalues(order: int, count: int, random: np.random.Generator) -> Arrays:
    """Tridiagonal Toeplitz matrices, with what stebz would say of them."""
    diagonal, beside = random.uniform(0.5, 1, (2, count, 1))
    angles = np.pi * np.arange(order, 0, -1) / (order + 1)
    return {
        "d": diagonal,
        "e": beside,
        "nev": order,
        "w": diagonal + 2 * beside * np.cos(angles),
        "iblock": 1,
        "isplit": order * (np.arange(order) == 0),
    }


def inputs(spec: Spec, count: int) -> list[Any]:
    """An array of `count` problems for each operand that is read.

    Operands have LAPACK's names, and those say what they must hold.
    """
    random = np.random.default_rng(0)
    read = {argument.name: argument for argument in spec.arguments if argument.is_read}
    found = {n: _random(spec, a, count, random) for n, a in read.items() if a.dtype.kind != "i"}
    if "ipiv" in read:
        found["ipiv"] = _pivots(spec, read["ipiv"].rows, count, random)
    if "tau" in read:  # a reflector with such small entries has one a little under 2
        found["tau"] = 1.75 + found["tau"] / 4
    if "c" in read and "s" in read:
        found |= {"c": np.cos(3 * found["s"]), "s": np.sin(3 * found["s"])}
    if "iblock" in read:
        found |= _with_known_eigenvalues(spec.m, count, random)
    return [
        np.broadcast_to(found[name], (count, *argument.shape)).astype(argument.dtype, order="C")
        for name, argument in read.items()
    ]


def values(spec: Spec) -> dict[str, float]:
    """The run-time values that have no default. They select most of a spectrum."""
    ranges = {"vl": 0, "vu": 4, "il": 1, "iu": spec.m}
    wanted = (v.name for v in spec.routine.values if v.default is None and v.needed(spec))
    return {name: ranges[name] for name in wanted}
