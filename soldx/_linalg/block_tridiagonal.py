"""Block-tridiagonal systems."""

import numpy as np

from .._fuse import scan
from .calls import MATRIX, Takes, public, run
from .recipes import Array, Operand, Outcome, Recipe, Returned, common_dtype
from .routines import adjoint, for_system
from .rules import Arrays, Gradients

_BLOCKS = Takes(3)


def _solve_block_tridiagonal(diagonal: Array, lower: Array, upper: Array, b: Array) -> Outcome:
    """Thomas's algorithm. A reduced row [C y] says that x(t) = y - C x(t + 1)."""

    def eliminate(state: Arrays, row: Arrays) -> tuple[Arrays, Array]:
        (earlier, failed), (before, own, after, side) = state, row
        taken = before @ earlier
        sides = np.concatenate([after, side - taken[..., -1:]], axis=-1)
        result = for_system("gesv_partial_pivot", sides)(own - taken[..., :-1], sides)
        return (result.b, failed | (result.info != 0)), result.b

    def substitute(later: Array, row: Array) -> tuple[Array, Array]:
        x = row[..., -1:] - row[..., :-1] @ later
        return x, x

    *batch, _, n = b.shape
    nothing = np.zeros_like(diagonal[..., :1, :, :])
    before, after = np.concatenate([nothing, lower], -3), np.concatenate([upper, nothing], -3)
    rows = tuple(np.moveaxis(blocks, -3, 0) for blocks in (before, diagonal, after, b[..., None]))
    start: Arrays = np.zeros_like(b, shape=(*batch, n, n + 1)), np.zeros_like(b, bool, shape=batch)
    (_, failed), reduced = scan(eliminate, start, rows)
    _, x = scan(substitute, np.zeros_like(b, shape=(*batch, n, 1)), reduced, reverse=True)
    return (np.moveaxis(x[..., 0], 0, -2),), failed


def _pull_block_tridiagonal(operands: Arrays, results: Arrays, incoming: Gradients) -> Gradients:
    diagonal, lower, upper = map(adjoint, operands[:3])
    gb = solve_block_tridiagonal(upper, diagonal, lower, incoming[0])
    left, right = -gb[..., None], results[0].conj()[..., None, :]
    first, last = np.s_[..., :-1, :, :], np.s_[..., 1:, :, :]
    return left * right, left[last] * right[first], left[first] * right[last], gb


def _describe_block_tridiagonal(diagonal: Array, lower: Array, upper: Array, b: Array) -> Recipe:
    count, n = b.shape if b.ndim == 2 else (0, 0)
    beside = max(count - 1, 0), n, n
    shapes = diagonal.shape, lower.shape, upper.shape, b.shape
    if shapes != ((count, n, n), beside, beside, (count, n)):
        raise ValueError(
            "lower, diagonal, upper and b must have shapes (..., T - 1, n, n), (..., T, n, n), "
            f"(..., T - 1, n, n) and (..., T, n), but they end in {lower.shape}, {diagonal.shape}, "
            f"{upper.shape} and {b.shape}."
        )
    dtype, names = common_dtype(diagonal, lower, upper, b), ("diagonal", "lower", "upper", "b")
    return Recipe(
        _solve_block_tridiagonal,
        tuple(Operand(name, shape, dtype) for name, shape in zip(names, shapes, strict=True)),
        (),
        (Returned(b.shape, dtype),),
        "a diagonal block is singular once those before it are eliminated",
        pullback=_pull_block_tridiagonal,
    )


@public(_describe_block_tridiagonal, diagonal=_BLOCKS, lower=_BLOCKS, upper=_BLOCKS, b=MATRIX)
def solve_block_tridiagonal(
    lower: Array, diagonal: Array, upper: Array, b: Array, *, check: bool = True
) -> Array:
    """Solves `lower[t - 1] @ x[t - 1] + diagonal[t] @ x[t] + upper[t] @ x[t + 1] = b[t]`.

    `diagonal` has shape (..., T, n, n), `lower` and `upper` one block fewer, and `b` (..., T, n).
    Pivots are chosen within blocks only, which suits definite or block diagonally dominant systems.
    """
    blocks = {"diagonal": diagonal, "lower": lower, "upper": upper}
    return run(solve_block_tridiagonal, **blocks, b=b, check=check)[0]
