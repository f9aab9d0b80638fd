"""Changes of rank one to a Cholesky factor."""

import numpy as np

from .._fuse import scan
from .calls import MATRIX, VECTOR, public, run
from .cholesky import _pull_cholesky
from .recipes import Array, Operand, Outcome, Recipe, Returned, square
from .routines import adjoint, diagonal
from .rules import Arrays, Gradients


def _rotated(column: Array, x: Array, pivot: Array, entry: Array) -> Arrays:
    """The column and x, after the rotation that takes (pivot, entry) to (root, 0); and the root."""
    root = np.hypot(np.abs(pivot), np.abs(entry))
    c, s = np.where(root == 0, 1, pivot / root), np.where(root == 0, 0, entry / root)
    return c.conj() * column + s.conj() * x, c * x - s * column, root


def _rotated_hyperbolically(column: Array, x: Array, pivot: Array, entry: Array) -> Arrays:
    """The new x comes from the new column, which is the stable order."""
    size, taken = np.abs(pivot), np.abs(entry)
    s, c = entry / size, np.sqrt((size - taken) / size * (1 + taken / size))
    column = ((pivot / size).conj() * column - s.conj() * x) / c
    return column, c * x - s * column, c * size


def _cholesky_update(factor: Array, x: Array, sign: int) -> Outcome:
    rotated = _rotated if sign > 0 else _rotated_hyperbolically
    rows = np.arange(x.shape[-1], like=x)

    def step(rest: Array, given: Arrays) -> tuple[Array, Array]:
        column, j = given
        column, rest, root = rotated(column, rest, column[..., j, None], rest[..., j, None])
        return np.where(rows > j, rest, 0), np.where(rows == j, root, column)

    _, columns = scan(step, x, (np.moveaxis(np.tril(factor), -1, 0), rows))
    updated = np.tril(np.moveaxis(columns, 0, -1))
    roots = diagonal(updated).real
    return (updated,), ~(np.isfinite(roots) & ((roots > 0) | (sign > 0))).all(axis=-1)


def _pull_update(operands: Arrays, results: Arrays, incoming: Gradients, sign: int) -> Gradients:
    (factor, x), (half,) = operands, _pull_cholesky((), results, incoming, lower=True)
    whole = half + adjoint(half)
    return np.tril(whole @ np.tril(factor)), sign * (whole @ x[..., None])[..., 0]


def _describe_update(factor: Array, x: Array, sign: int) -> Recipe:
    given = square(factor, x, name="factor")
    if x.shape != given.shape[:1]:
        raise ValueError(f"x must have shape (..., {given.shape[0]}), but it ends in {x.shape}.")
    if sign not in (1, -1):
        raise ValueError(f"sign must be 1 or -1, but it is {sign!r}. For a weight, scale x.")
    return Recipe(
        _cholesky_update,
        (given, Operand("x", x.shape, given.dtype)),
        (int(sign),),
        (Returned(given.shape, given.dtype),),
        "the changed matrix is not " + ("finite" if sign > 0 else "positive definite"),
        pullback=_pull_update,
    )


@public(_describe_update, factor=MATRIX, x=VECTOR)
def cholesky_update(factor: Array, x: Array, sign: int = 1, *, check: bool = True) -> Array:
    """The lower Cholesky factor of `L @ L.mT.conj() + sign * outer(x, x.conj())`, in O(n^2).

    L is the lower triangle of `factor`, and `x` has shape (..., n). With `sign` 1, L may be
    singular, or zero. With -1, the result must be positive definite.
    """
    return run(cholesky_update, factor=factor, x=x, sign=sign, check=check)[0]
