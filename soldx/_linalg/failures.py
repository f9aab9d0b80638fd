"""What becomes of a failed problem: NaN in its results, or a status that is reported."""

import sys
import warnings
from collections.abc import Sequence

import numpy as np
from numpy.linalg import LinAlgError

from .recipes import Array, Recipe

_FAILED, _NOT_FINITE = 1, 2


def has_status(recipe: Recipe) -> bool:
    return bool(recipe.failure or recipe.data_read)


def marked(result: Array, failed: Array) -> Array:
    """NaN, or -1 among integers, in the problems that failed."""
    new_axes = (None,) * (result.ndim - failed.ndim)
    return np.where(failed[(..., *new_axes)], -1 if result.dtype.kind == "i" else np.nan, result)


def status(recipe: Recipe, operands: Sequence[Array], failed: Array | None) -> Array:
    """An int32 for each problem, which is 0 if all is well."""
    code: Array = 0 if failed is None else failed.astype(np.int32) * _FAILED
    if recipe.data_read:
        batch_axes = operands[0].ndim - len(recipe.operands[0].shape)
        for data in recipe.data_read(*operands, *recipe.options):
            is_finite = np.isfinite(data).all(axis=tuple(range(batch_axes - data.ndim, 0)))
            code = code | (~is_finite).astype(np.int32) * _NOT_FINITE
    return code


def report(recipe: Recipe, codes: Array) -> None:
    """Raises or warns, given statuses that are not all 0."""
    if (codes >= _NOT_FINITE).any():
        raise ValueError(
            f"{_located('the input holds NaN or Inf', codes >= _NOT_FINITE)} "
            "check_finite=False lets them through."
        )
    if not recipe.only_warns:
        raise error_for(recipe.failure, codes != 0)
    message = _located(recipe.failure, codes != 0)
    # Whoever filters SciPy's warning has imported it.
    category = getattr(sys.modules.get("scipy.linalg"), "LinAlgWarning", RuntimeWarning)
    warnings.warn(message, category, stacklevel=_depth_of_caller())


def error_for(fault: str, is_bad: Array) -> LinAlgError:
    advice = "With check=False, such a problem's results are NaN."
    return LinAlgError(f"{_located(fault, is_bad)} {advice}")


def _located(fault: str, is_bad: Array) -> str:
    if not is_bad.ndim:
        return f"{fault}."
    index = tuple(map(int, np.unravel_index(is_bad.argmax(), is_bad.shape)))
    first = index[0] if len(index) == 1 else index
    return f"in {is_bad.sum()} of {is_bad.size} problems, first in problem {first}, {fault}."


def _depth_of_caller() -> int:
    """The stack level, for a warning from our caller, of the first frame outside soldx."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("soldx."):
        frame, depth = frame.f_back, depth + 1
    return depth
