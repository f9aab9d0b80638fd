"""Lets traced code fail one problem at run time, where NumPy or Python would raise.

Every result of that problem is then marked. If none can show a mark, the kernel gets one more
output, which says who failed, and the call waits for it and raises.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import operations, scopes
from .constants import scalar
from .graph import DType, Node, Risk, Scope

_MARKS = {"f": np.nan, "c": complex(np.nan, np.nan), "i": -1}
_LISTED = 5  # risks in a message


def fail_if(condition: Node, error: type[Exception], reason: str) -> None:
    """Fails each problem for which any element of the boolean `condition` holds.

    The problem still runs to its end, so what follows must be safe for any value.
    """
    if condition.ndim:
        condition = operations.reduce("any", condition, range(condition.ndim))
    scopes.fail_if(condition, error, reason)


def _mark(dtype: DType) -> Node:
    """Unsigned and boolean results have no value to spare, and get their largest and False."""
    return scalar(np.iinfo(dtype).max if dtype.kind == "u" else _MARKS.get(dtype.kind, 0), dtype)


def marked(results: Sequence[Node], scope: Scope) -> tuple[list[Node], tuple[Risk, ...]]:
    """A function's outputs, and the risks that its call must raise for.

    If there are any, the last output is no result but says whether the problem failed.
    """
    if not scope.faults:
        return list(results), ()
    failed = functools.reduce(functools.partial(operations.apply, np.logical_or), scope.faults)
    outputs = [operations.elementwise("where", r.dtype, failed, _mark(r.dtype), r) for r in results]
    if any(result.size and result.dtype.kind in _MARKS for result in results):
        return outputs, ()
    return [*outputs, failed], tuple(scope.risks)


def error_for(name: str, risks: Sequence[Risk], failed: np.ndarray[Any, Any]) -> Exception:
    """`failed` has an element for each problem."""
    first = list(map(int, np.unravel_index(failed.argmax(), failed.shape)))
    which = f"{failed.sum()} of {failed.size} problems failed, first {first}" if first else "failed"
    causes = [f"{r.reason}{f', at {r.location}' if r.location else ''}" for r in risks[:_LISTED]]
    causes += ["the like on a later line"] * (len(risks) > _LISTED)
    error = risks[0].error if len({risk.error for risk in risks}) == 1 else ValueError
    return error(f"{name}: {which}: " + "\n  or ".join(causes))
