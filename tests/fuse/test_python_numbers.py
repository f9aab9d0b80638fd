"""Numbers that are arguments, and loops' counters, behave as Python's or fail the problem."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.support.running import FULL

from . import differential as d
from .support import run

_X = {"x": np.float32([[1, -2]]), "u": np.uint8([[5, 7]]), "w": np.uint64([[3, 2**63]])}


def test_ints_keep_their_value_where_they_meet_floats():
    cases = [
        *("x * 10**-n", "x * 10**n", "x / 2**(20 * n + 9) * 1e20", "x < 10**-n", "x * (-1)**-n"),
        *("x * (1 << 30 * n) / 2**90", "x * (n / 2**70)", "x * n**-1", "x * ((n > 0) + (n > 1))"),
        "soldx.loop(70, lambda i, s: s + x / 2**i, 0 * x)",
        "np.full_like(x, 10**-n)",
        "soldx.loop(3, lambda i, s: s / 2, 1) * x",
        *("np.where(x > 0, 10**-n, x)", "np.clip(x, 10**-n, 1)", "x[0] = 10**-n; x", "(x > 0)**2"),
        *("np.clip(u, 0, 253 + n)", "np.clip(u, 0, 256)", "u < 100 * n", "u > -n", "w > -n"),
        *(
            "w == 2**63",
            "u < 2**64",
            "u > -(2**80)",
            "w + 2**63",
            "x * (yes + yes)",
            "u * (n // 2)",
        ),
        *("-n // 2", "-n % 2", "divmod(7, -n)", "n >> 70", "u + n", "w > u.astype(int) - 6"),
    ]
    assert d.differences(cases, {**_X, "n": 3, "yes": True}) == ({}, {})


@pytest.mark.host
@pytest.mark.parametrize(
    "case",
    [
        *(
            "u + 100 * n",
            "u * -n",
            "x * (1 / (n - 3))",
            "x * (5 // (n - 3))",
            "x * (5.0 % (n - 3))",
        ),
        *("x * (1 << -n)", "x * (-1.0 * n)**0.5", "x * 10.0**(200 * n)", "u.astype(int)**-n"),
        *("x * (2**(30 * n) % 7)", "x * (2**(30 * n) + 1 - 2**(30 * n))", "u * 10**-n"),
        *("u[0] = 100 * n; u", "x * 0**-n", "soldx.loop(70, lambda i, s: 2 * s, 1) * x"),
        "soldx.loop(300, lambda i, s: s + i, u)",
    ],
)
def test_a_problem_fails_where_no_value_is_right(case):
    function = d._together([d._function_of(case)], [*_X, "n"])
    trace = d.recording.trace(function, [*_X, "n"], list(map(d._kind, [*_X.values(), 3])))
    with np.errstate(all="ignore"):
        assert np.isnan(d._interpreted(trace, {**_X, "n": 3})[-1]).all()


def test_a_call_raises_if_no_result_can_show_the_failure():
    def shifted(u, n):
        return u + n

    assert run(shifted, _X["u"], 200)[0].tolist() == [[205, 207]]
    with pytest.raises(OverflowError, match="out of bounds for uint8"):
        run(shifted, _X["u"], 256)


@pytest.mark.host
def test_a_counter_is_not_checked_where_it_cannot_overflow():
    case = "k = u.astype('i'); soldx.loop(u[0], lambda i, s: s + k * (8 * i + 1) // 2**(i % 4), k)"
    trace = d.recording.trace(d._together([d._function_of(case)], ["u"]), ["u"], [d._kind(_X["u"])])
    assert isinstance(trace.outputs[-1], d.graph.Constant)


_SYMBOLS = st.sampled_from(
    ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^", "<", "=="]
)
_LEAVES = st.sampled_from(["m", "n", "m", "n", "2", "-1", "10", "0.5", "True"])
_EXPRESSIONS = st.recursive(
    _LEAVES,
    lambda inner: (
        st.builds("(({}) {} ({}))".format, inner, _SYMBOLS, inner)
        | st.builds("{}({})".format, st.sampled_from(["-", "abs", "+"]), inner)
    ),
    max_leaves=4,
)
_NUMBERS = st.sampled_from(
    [3, -3, 0, 1, -1, 64, 70, True, 0.0, -2.5, 2**31, 2**62, -(2**63), 2**63 - 1]
)


def _is_quick(expression, m, n):
    """Python would spend for ever on a large power or shift."""
    growing = expression.count("**") + expression.count("<<")
    return not growing or (growing == 1 and max(abs(m), abs(n)) < 100)


def _check(expressions, x, m, n, compiled):
    assume(expressions := [each for each in expressions if _is_quick(each, m, n)])
    cases = [use.format(each) for each in expressions for use in ("x * ({})", "x == ({})")]
    # A failure is allowed wherever Python's value has no place in a kernel.
    d.compare(cases, {"x": x, "m": m, "n": n}, lambda case, error: True, compiled=compiled)


_EXAMPLE = (
    st.lists(_EXPRESSIONS, min_size=4, max_size=4),
    d.arrays(shape=st.just(())),
    _NUMBERS,
    _NUMBERS,
)


@pytest.mark.host
@settings(max_examples=2500 if FULL else 80)
@given(*_EXAMPLE)
def test_random_arithmetic_is_pythons_or_fails(expressions, x, m, n):
    _check(expressions, x, m, n, compiled=False)


@pytest.mark.skipif(not FULL, reason="each example compiles kernels")
@settings(max_examples=20)
@given(*_EXAMPLE)
def test_random_arithmetic_compiles(expressions, x, m, n):
    _check(expressions, x, m, n, compiled=True)


def test_at_takes_a_fraction_of_python_ints():
    (found,) = run(lambda x, n: x.at[0].set(10**-n).at[1].add(2**-n), _X["x"], 1)
    assert np.array_equal(found, np.float32([[0.1, -1.5]]))
