"""Holds fused code to the rule: for each problem it gives what NumPy gives, or the user is told.

A case is Python text whose last statement is its value, such as "y = x.T; y += 1; x". It sees `np`,
`soldx`, SciPy's `special` and the named arguments: numbers, and arrays with a batch axis first.
"""

import ast
import copy
import warnings

import numpy as np
import scipy.special
from hypothesis import strategies as st

import soldx
from soldx._arrays.trees import leaves
from soldx._fuse.ir import graph
from soldx._fuse.ir.ufuncs import TYPES
from soldx._fuse.trace import recording

from .interpreter import interpret
from .support import run

DTYPES = list(TYPES)
BATCH = 4
_CASES_IN_A_KERNEL = 40
_ERRORS = TypeError, ValueError, IndexError, ArithmeticError, AttributeError, RuntimeError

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
        names = {
            "np": np,
            "special": scipy.special,
            "soldx": soldx,
            "inf": np.inf,
            "nan": np.nan,
            **arguments,
        }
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
    if type(value) is bool:
        return recording.StaticKind(value)
    if isinstance(value, np.ndarray):
        return recording.ArrayKind(value.shape[1:], value.dtype, False)
    return recording.NumberKind(np.dtype(type(value)), type(value) in (int, float, complex))


def _together(functions, names):
    """Each gets its own copy of each array, so that one's updates do not reach the next.

    A last result is added, which is NaN if the problem fails.
    """

    def cases(*values):
        def own():
            return {n: copy.copy(x) for n, x in zip(names, values, strict=True)}

        return [*(result for function in functions for result in function(own())), np.float32(0)]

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


class FailedProblemError(Exception):
    """The refusal of a case whose kernel marks a problem that NumPy takes."""


def _interpreted(trace, arguments):
    traced = {name: x for name, x in arguments.items() if type(x) is not bool}  # which is static
    return _stacked(interpret(trace, list(problem.values())) for problem in _problems(traced))


def _may_fail(trace, arguments):
    if isinstance(trace.outputs[-1], graph.Constant):
        return False
    has_routine = any(isinstance(node, graph.Call) for node in trace.nodes)
    return has_routine or np.isnan(_interpreted(trace, arguments)[-1]).any()


def _compiled(accepted, arguments, team):
    """Each case's results. Those that fail no problem share kernels."""
    alone = [case for case, (_, trace) in accepted.items() if _may_fail(trace, arguments)]
    others = [case for case in accepted if case not in alone]
    groups = [
        others[at : at + _CASES_IN_A_KERNEL] for at in range(0, len(others), _CASES_IN_A_KERNEL)
    ]
    pending = [(group, team) for group in groups + [[case] for case in alone]]
    while pending:
        group, team = pending.pop()
        together = _together([accepted[case][0] for case in group], list(arguments))
        try:
            *results, failed = run(together, *arguments.values(), team=team)
        except LookupError:  # some case is too large for that team, and takes the planner's
            if team is None:
                raise
            pending += [(group[::2], team), (group[1::2], team)] if group[1:] else [(group, None)]
            continue
        for case in group:
            count = len(accepted[case][1].outputs) - 1
            yield case, [*results[:count], failed]
            results = results[count:]


def _verdict(found, expected, ulps, signed_zeros):
    """What is wrong, or a refusal, or None."""
    *found, failed = found
    refusal = None
    for at, wanted in enumerate(expected):
        own = [result[at] for result in found]
        if np.isnan(failed[at]):
            refusal = refusal if isinstance(wanted, Exception) else FailedProblemError(at)
        elif isinstance(wanted, Exception):
            return f"it is accepted, but for problem {at} NumPy raises {wanted!r}"
        elif len(own) != len(wanted) or not all(
            _agrees(x, np.asarray(y), ulps, signed_zeros) for x, y in zip(own, wanted, strict=True)
        ):
            return f"for problem {at} it gives {own!r}, but NumPy gives {wanted!r}"
    return refusal


def differences(cases, arguments, compiled=True, team=None, ulps=64, signed_zeros=False):
    """Gives what is wrong with each case that breaks the rule, and each refusal of a valid case.

    With compiled=False the graph is interpreted, which is far quicker but runs none of the C++.
    """
    names, kinds = list(arguments), list(map(_kind, arguments.values()))
    wrong, refused, accepted, expected = {}, {}, {}, {}
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for case in cases:
            function = _function_of(case)
            expected[case] = [_outcome(function, problem) for problem in _problems(arguments)]
            trace = _outcome(recording.trace, _together([function], names), names, kinds)
            if not isinstance(trace, Exception):
                accepted[case] = function, trace
            elif not any(isinstance(each, Exception) for each in expected[case]):
                refused[case] = trace
        if compiled:
            results = _compiled(accepted, arguments, team)
        else:
            results = ((case, _interpreted(each[1], arguments)) for case, each in accepted.items())
        for case, found in results:
            if verdict := _verdict(found, expected[case], ulps, signed_zeros):
                (wrong if isinstance(verdict, str) else refused)[case] = verdict
    return wrong, refused


def compare(cases, arguments, may_refuse=lambda case, error: False, **options):
    """Asserts the rule. A case that NumPy takes must be traced, unless `may_refuse` says so."""
    wrong, refused = differences(cases, arguments, **options)
    wrong |= {
        case: f"it is refused: {e!r}" for case, e in refused.items() if not may_refuse(case, e)
    }
    report = "\n".join(f"{case}: {fault}" for case, fault in wrong.items())
    assert not wrong, f"{report}\nwith {arguments!r}"
