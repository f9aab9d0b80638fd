"""Holds fused code to the rule: for each problem it gives what NumPy gives, or the user is told.

A case is Python text whose last statement is its value, such as "y = x.T; y += 1; x". It sees `np`,
`soldx` and the named arguments: arrays whose first axis is the batch, and numbers.
"""

import ast
import warnings

import numpy as np
from hypothesis import strategies as st

import soldx
from soldx._call.structure import leaves
from soldx._fuse import tracing
from soldx._fuse.ufuncs import TYPES

from .interpreter import interpret
from .support import run

DTYPES = list(TYPES)
BATCH = 4
_CASES_IN_A_KERNEL = 40
_ERRORS = TypeError, ValueError, IndexError, ArithmeticError, AttributeError

dtypes = st.sampled_from(DTYPES)
_WHOLE = [0, 1, 2, 3, -1, -3, 127, 128, 255, 256, -129, 2**31, 2**40, True, False]
python_numbers = st.sampled_from([*_WHOLE, 0.0, -0.0, 0.5, -2.5, 300.0, np.inf, -np.inf, np.nan])


def shapes(least=0, most=3, extents=(3, 2, 1, 4, 0)):
    """Of one problem, with `least` to `most` axes."""
    return st.lists(st.sampled_from(extents), min_size=least, max_size=most).map(tuple)


def sample(dtype, shape, seed=0):
    """A batch, full of ties. Its first two problems are tame, and the others have edge values."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(seed)
    if dtype.kind == "c":
        parts = (sample(np.finfo(dtype).dtype, shape, rng.integers(2**32)) for _ in "ri")
        return np.stack(list(parts), -1).view(dtype)[..., 0]
    if dtype.kind == "f":
        tame, edges = [1, -1, 0.5, -2.5, 1.5, 3, 7.25], [0.0, -0.0, np.inf, -np.inf, np.nan]
    elif dtype.kind == "b":
        tame = edges = [False, True]
    else:
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        tame, edges = [0, 1, 2, 3, 7, 100] + [-1, -5] * (least < 0), [least, most, most - 1]
    pools = [tame] * 2 + [tame + edges] * (BATCH - 2)
    return np.stack([rng.choice(np.array(pool, dtype), shape) for pool in pools])


def arrays(dtype=dtypes, shape=None):
    """Batches. `dtype` and `shape` are strategies."""
    return st.builds(sample, dtype, shapes() if shape is None else shape, st.integers(0, 255))


def _function_of(case):
    *statements, last = ast.parse(case).body
    before = compile(ast.Module(statements, []), "<case>", "exec")
    value = compile(ast.Expression(last.value), "<case>", "eval")

    def function(arguments):
        names = {"np": np, "soldx": soldx, "inf": np.inf, "nan": np.nan, **arguments}
        exec(before, names)
        return leaves(eval(value, names))

    return function


def _problems(arguments):
    count = max(len(x) for x in arguments.values() if isinstance(x, np.ndarray))
    for at in range(count):
        yield {n: x[at].copy() if isinstance(x, np.ndarray) else x for n, x in arguments.items()}


def _stacked(results):
    return [np.stack(parts) for parts in zip(*results, strict=True)]


def _kind(value):
    if isinstance(value, np.ndarray):
        return tracing.ArrayKind(value.shape[1:], value.dtype, False)
    return tracing.NumberKind(np.dtype(type(value)), type(value) in (int, float, complex))


def _together(functions, names):
    """Each gets its own copy of each array, so that one's updates do not reach the next."""

    def cases(*values):
        def own():
            return {n: x.copy() if x.ndim else x for n, x in zip(names, values, strict=True)}

        return [result for function in functions for result in function(own())]

    return cases


def _outcome(function, *arguments):
    try:
        return function(*arguments)
    except _ERRORS as error:
        return error


def _agrees(x, y, ulps, signed_zeros):
    if (x.shape, x.dtype) != (y.shape, y.dtype):
        return False
    if y.dtype.kind not in "fc":
        return np.array_equal(x, y)
    bound = ulps * np.finfo(y.dtype).eps
    same = np.isclose(x, y, bound, bound, equal_nan=True)
    if y.dtype.kind == "c":  # which parts are Inf and which NaN varies among NumPy's own builds
        same |= ~np.isfinite(x) & ~np.isfinite(y)
    elif signed_zeros:
        same &= (y != 0) | (np.signbit(x) == np.signbit(y))
    return same.all()


def differences(cases, arguments, compiled=True, team=None, ulps=64, signed_zeros=False):
    """Gives what is wrong with each case that breaks the rule, and each refusal of a valid case.

    With compiled=False the graph is interpreted, which is far quicker but runs none of the C++.
    """
    names, values = list(arguments), list(arguments.values())
    wrong, refused, accepted = {}, {}, []
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for case in cases:
            function = _function_of(case)
            expected = _outcome(_stacked, map(function, _problems(arguments)))
            kinds = list(map(_kind, values))
            trace = _outcome(tracing.trace, _together([function], names), names, kinds, len(names))
            if isinstance(trace, Exception):
                if not isinstance(expected, Exception):
                    refused[case] = trace
            elif isinstance(expected, Exception):
                wrong[case] = f"it is accepted, but NumPy raises {expected!r}"
            else:
                accepted.append((case, function, trace, expected))

        for start in range(0, len(accepted), _CASES_IN_A_KERNEL):
            group = accepted[start : start + _CASES_IN_A_KERNEL]
            if compiled:
                results = run(_together([each[1] for each in group], names), *values, team=team)
            for case, _, trace, expected in group:
                if compiled:
                    found, results = results[: len(trace.outputs)], results[len(trace.outputs) :]
                else:
                    each = (list(problem.values()) for problem in _problems(arguments))
                    found = _stacked(interpret(trace, problem) for problem in each)
                if len(found) != len(expected) or not all(
                    _agrees(x, y, ulps, signed_zeros) for x, y in zip(found, expected, strict=True)
                ):
                    wrong[case] = f"it gives {found!r}, but NumPy gives {expected!r}"
    return wrong, refused


def compare(cases, arguments, may_refuse=lambda case, error: False, **options):
    """Asserts the rule. A case that NumPy takes must be traced, unless `may_refuse` says so."""
    wrong, refused = differences(cases, arguments, **options)
    wrong |= {
        case: f"it is refused: {e!r}" for case, e in refused.items() if not may_refuse(case, e)
    }
    report = "\n".join(f"{case}: {fault}" for case, fault in wrong.items())
    assert not wrong, f"{report}\nwith {arguments!r}"
